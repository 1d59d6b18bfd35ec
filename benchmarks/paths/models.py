"""The paths that train or use a model."""

import copy
import shutil
from functools import partial

import pandas as pd

import tapereader as tr
from benchmarks.harness import baseline, baseline_seconds
from benchmarks.inputs import SEED
from benchmarks.paths.bench import days_text, rows_file, windows_file, windows_text
from benchmarks.paths.work import Work
from benchmarks.plain import auction, identify, report
from tapereader.live.json_lines import replay
from tapereader.market.target import OUTCOMES

# The plain model takes over a second for each day, and is run five times on these.
_MANY_DAYS = 10


def training(bench):
    """The plain times are extrapolated: from 15 trees to 5 × 400, and from 5 batches.

    Start-up is a small part of a long training, so that is timed only from the shell.
    """
    for days, estimator in bench.sizes((3, tr.AuctionForecaster()), (20, None)):
        data = rows_file(days)
        plain = baseline(auction.training_seconds, data, 15, auction.TREES_A_FOLD)
        yield _training(bench, "auction", days_text(days), data, plain, estimator)
    batch = baseline(identify.batch_seconds, windows_file(1), 5)
    for days, batches, estimator in bench.sizes((1, 300, tr.StockClassifier()), (20, 2500, None)):
        size, data = f"{windows_text(days)}, against {batches:,} batches", windows_file(days)
        yield _training(bench, "identify", size, data, batches * batch, estimator)


def prediction(bench):
    plain, ours = partial(auction.predict, boosters=bench.boosters), tr.load(bench.forecaster)
    options = ["--model", bench.forecaster, "--submission", "--out", bench.out(".csv")]
    for days in bench.sizes(1, _MANY_DAYS):
        yield bench.auction_work("predict", days, options, plain, ours.predict)
    plain, ours = partial(identify.predict, network=bench.network), tr.load(bench.classifier)
    options = ["--model", bench.classifier, "--out", bench.out(".csv")]
    for days in bench.sizes(1, 40):
        yield bench.identify_work("predict", days, options, plain, ours.predict_proba)


def evaluation(bench):
    plain = partial(auction.evaluate, boosters=bench.boosters)
    ours = partial(tr.evaluate_auction, model=tr.load(bench.forecaster))
    for days in bench.sizes(1, _MANY_DAYS):
        yield bench.auction_work("evaluate", days, ["--model", bench.forecaster], plain, ours)
    plain = partial(identify.evaluate, network=bench.network)
    ours = partial(tr.evaluate_identify, model=tr.load(bench.classifier))
    for days in bench.sizes(1, 40):
        yield bench.identify_work("evaluate", days, ["--model", bench.classifier], plain, ours)


def explain(bench):
    plain, ours = partial(auction.explain, boosters=bench.boosters), tr.load(bench.forecaster)
    for days in bench.sizes(1, 5):
        yield bench.auction_work(
            "explain", days, ["--model", bench.forecaster], plain, ours.explain
        )
    plain = partial(identify.explain, network=bench.network)
    ours = partial(tr.explain_identify, classifier=tr.load(bench.classifier))
    for days in bench.sizes(1, 40):
        yield bench.identify_work("explain", days, ["--model", bench.classifier], plain, ours)


def update(bench):
    plain = partial(auction.update, boosters=bench.boosters)
    for days in bench.sizes(1, 5):
        yield _updating(bench, bench.auction_work, days, plain, bench.forecaster)
    plain = partial(identify.update, network=bench.network)
    for days in bench.sizes(1, 5):
        yield _updating(bench, bench.identify_work, days, plain, bench.classifier)


def live(bench):
    model = tr.load(bench.forecaster)
    for stocks in bench.sizes(200, 2000):
        day, lines = tr.simulate_auction(stocks, 1, SEED).drop(OUTCOMES), bench.out()
        lines.write_text("\n".join(replay(day)))
        instants = day.partition_by("time_id")
        frames = [instant.to_pandas() for instant in instants]
        plain = baseline_seconds(auction.live_day, frames, bench.boosters)
        yield Work(
            "live",
            f"a day of {stocks:,} stocks",
            (
                ["auction", "live", lines, bench.fold, bench.out()],
                ["auction", "live", "--model", bench.forecaster],
            ),
            *(
                (plain, lambda rows=rows: list(map(model.live().update, rows)))
                for rows in (frames, instants)
            ),
            stdin=lines,
        )


def reports(bench):
    """From the shell, with the evaluation. In Python, the page alone, from the same tables."""
    for days in bench.sizes(1, _MANY_DAYS):
        models = bench.fold, bench.forecaster
        yield _report(
            bench, "auction", days_text(days), rows_file(days), *models, report.auction_page
        )
    for days in bench.sizes(1, 40):
        models = bench.gru, bench.classifier
        yield _report(
            bench, "identify", windows_text(days), windows_file(days), *models, report.identify_page
        )


PARTS = (training, prediction, evaluation, explain, update, live, reports)


def _training(bench, job, size, data, plain, estimator):
    shell = plain, [job, "train", data, "--model", bench.out()]
    python = estimator and (plain, partial(estimator.fit, pd.read_csv(data)))
    return Work(f"{job} train", size, shell, python)


def _updating(bench, work_of, days, plain, trained):
    """A model learns a day only once, so each run starts from a copy."""
    folder, model = bench.out(), tr.load(trained)

    def reset():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(trained, folder)

    work = work_of(
        "update", days, ["--model", folder], plain, lambda it: copy.copy(model).update(it)
    )
    work.reset = reset
    return work


def _report(bench, job, size, data, plain_model, model, plain):
    result = getattr(tr, f"evaluate_{job}")(data, model=tr.load(model))
    tables = {name: table.to_pandas() for name, table in result.tables.items()}
    ours = [job, "evaluate", data, "--model", model, "--report", bench.out(".html")]
    shell = [job, "report", data, plain_model, bench.out()], ours
    return Work(f"{job} report", size, shell, (baseline_seconds(plain, tables), result.to_html))
