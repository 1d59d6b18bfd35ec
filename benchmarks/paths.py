"""Every everyday path beside the plain way to do the same: python -m benchmarks.paths [PART...]

Ours is the default recipe, but for features, which are the published ones. The plain ways are in
`benchmarks/plain/`. Their auction model has 400 trees a fold, about where the published folds stop
on 300 real days of 13 stocks.
"""

import compileall
import itertools
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
import polars as pl

import tapereader as tr
from benchmarks.harness import amount, best_of, in_shell
from benchmarks.inputs import SEED, auction_file, events_file, feed_folder
from benchmarks.plain import auction, feeds, identify, report
from benchmarks.plain.polars_features import polars_features

WAYS = ("shell", "shell, first run", "Python, pandas", "Python, Polars")
HISTORY_DAYS = 10


@dataclass
class Work:
    """One row of the table. Each way is a plain function and ours; a number is a known time."""

    name: str
    shell: tuple[list | float, list] | None = None
    pandas: tuple[Callable | float, Callable] | None = None
    polars: tuple[Callable | float, Callable] | None = None
    stdin: Path | None = None


@dataclass
class Bench:
    folder: Path
    quick: bool
    names: itertools.count = field(default_factory=itertools.count)

    def sizes(self, *sizes):
        return sizes[:1] if self.quick else sizes

    def out(self, suffix=""):
        return self.folder / f"out{next(self.names)}{suffix}"

    @cached_property
    def forecaster(self):
        tr.AuctionForecaster().fit(auction_file(HISTORY_DAYS)).save(self.folder / "forecaster")
        return self.folder / "forecaster"

    @cached_property
    def boosters(self):
        rows = pd.read_parquet(auction_file(HISTORY_DAYS)).dropna(subset="target")
        trees = 5 if self.quick else auction.TREES_A_FOLD
        booster = auction.shaped_booster(auction.features(rows), rows["target"], trees)
        for fold in range(auction.FOLDS):
            booster.save_model(self.folder / f"fold{fold}.txt")
        return self.folder

    @cached_property
    def classifier(self):
        """How long a network was trained for does not change the time of its answers."""
        model = tr.StockClassifier(settings={"batches": 20}).fit(events_file(20, 3))
        model.save(self.folder / "classifier")
        return self.folder / "classifier"

    @cached_property
    def gru(self):
        import torch

        from benchmarks.plain.gru import PlainGRU

        torch.save(PlainGRU(6, 24).state_dict(), self.folder / "gru.pt")
        return self.folder / "gru.pt"

    def auction_work(self, job, days, options, plain, ours):
        data = _rows(days)
        shell = (
            ["auction", job, data, self.boosters, self.out()],
            ["auction", job, data, *options],
        )
        return _on_frames(f"auction {job}, {_days(days)}", data, shell, plain, ours)

    def identify_work(self, job, days, options, plain, ours):
        data = _windows(days)
        shell = (["identify", job, data, self.gru, self.out()], ["identify", job, data, *options])
        return _on_frames(f"identify {job}, {480 * days:,} windows", data, shell, plain, ours)


def reading(bench):
    for days in bench.sizes(1, 120):
        yield from _reads(f"{_days(days)} of snapshots", partial(_rows, days), tr.read_snapshots)
    for days in bench.sizes(1, 40):
        yield from _reads(f"{480 * days:,} windows", partial(_windows, days), tr.read_windows)


def converting(bench):
    for kind, task, convert, sizes in [
        ("itch", "auction", tr.convert_auction, [(24, 5_000), (500, 30_000)]),
        ("dbn", "auction", tr.convert_auction, [(24, 5_000), (200, 10_000)]),
        ("lobster", "events", tr.convert_events, [(1, 120_000), (4, 1_000_000)]),
    ]:
        for stocks, events in bench.sizes(*sizes):
            folder, out = feed_folder(kind, stocks, events), bench.out(".parquet")
            yield Work(
                f"convert {kind}, {stocks * events:,} events",
                (["feeds", kind, folder, out], ["convert", task, folder, "--out", out]),
                (partial(feeds.READERS[kind], folder, out), partial(convert, folder, out)),
            )


def features(bench):
    ours = tr.AuctionFeatures("published").fit_transform
    for days in bench.sizes(1, 120):
        options = ["--recipe", "published", "--fit-until", "999", "--out", bench.out(".parquet")]
        work = bench.auction_work("features", days, options, auction.features, ours)
        rows = pl.read_csv(_rows(days), infer_schema_length=None)
        weights = rows.select(pl.col("stock_id").unique(), weight=1 / 200)
        work.polars = partial(polars_features, rows, weights), partial(ours, rows)
        yield work


def training(bench):
    """The plain times are extrapolated: from 15 trees to 5 × 400, and from 5 batches."""
    from benchmarks.identify import plain_batch_seconds

    for days in bench.sizes(3, 20):
        data = _rows(days)
        plain = auction.training_seconds(data, 15, auction.TREES_A_FOLD)[0]
        shell = plain, ["auction", "train", data, "--model", bench.out()]
        name = f"auction train, {_days(days)}"
        yield _on_frames(name, data, shell, plain, tr.AuctionForecaster().fit)
    for days, batches in bench.sizes((1, 300), (20, 2500)):
        data = _windows(days)
        plain = batches * plain_batch_seconds(pd.read_csv(data), 5)
        shell = plain, ["identify", "train", data, "--model", bench.out()]
        name = f"identify train, {480 * days:,} windows, against {batches:,} batches"
        yield _on_frames(name, data, shell, plain, tr.StockClassifier().fit)


def prediction(bench):
    plain = partial(auction.predict, boosters=auction.load(bench.boosters))
    options = ["--model", bench.forecaster, "--submission", "--out", bench.out(".csv")]
    for days in bench.sizes(1, 20):
        yield bench.auction_work("predict", days, options, plain, tr.load(bench.forecaster).predict)
    plain = partial(identify.predict, network=identify.load(bench.gru))
    options = ["--model", bench.classifier, "--out", bench.out(".csv")]
    for days in bench.sizes(1, 40):
        ours = tr.load(bench.classifier).predict_proba
        yield bench.identify_work("predict", days, options, plain, ours)


def evaluation(bench):
    plain = partial(auction.evaluate, boosters=auction.load(bench.boosters))
    ours = partial(tr.evaluate_auction, model=tr.load(bench.forecaster))
    for days in bench.sizes(1, 20):
        yield bench.auction_work("evaluate", days, ["--model", bench.forecaster], plain, ours)
    plain = partial(identify.evaluate, network=identify.load(bench.gru))
    ours = partial(tr.evaluate_identify, model=tr.load(bench.classifier))
    for days in bench.sizes(1, 40):
        yield bench.identify_work("evaluate", days, ["--model", bench.classifier], plain, ours)
    for days in bench.sizes(1, 40):
        yield bench.identify_work("profile", days, [], identify.profile, tr.profile_stocks)


def live(bench):
    from tapereader.live.json_lines import replay

    boosters, model = auction.load(bench.boosters), tr.load(bench.forecaster)
    for stocks in bench.sizes(200, 2000):
        day, lines = tr.simulate_auction(stocks, 1, SEED).drop("target"), bench.out()
        lines.write_text("\n".join(replay(day)))
        instants = day.partition_by("time_id")
        frames = [instant.to_pandas() for instant in instants]
        plain = _best(lambda frames=frames: list(map(auction.live(boosters), frames)))
        yield Work(
            f"live, a day of {stocks:,} stocks",
            (
                ["auction", "live", lines, bench.boosters, bench.out()],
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
    jobs = [
        ("auction", bench.forecaster, bench.boosters, _rows, (1, 20), report.auction_page),
        ("identify", bench.classifier, bench.gru, _windows, (1, 40), report.identify_page),
    ]
    for job, model, plain_model, data, sizes, plain in jobs:
        for days in bench.sizes(*sizes):
            result = getattr(tr, f"evaluate_{job}")(data(days), model=tr.load(model))
            tables = {name: table.to_pandas() for name, table in result.tables.items()}
            ours = [job, "evaluate", data(days), "--model", model, "--report", bench.out(".html")]
            yield Work(
                f"{job} report, {_days(days) if job == 'auction' else f'{480 * days:,} windows'}",
                ([job, "report", data(days), plain_model, bench.out()], ours),
                (partial(plain, tables), result.to_html),
            )


PARTS = (reading, converting, features, training, prediction, evaluation, live, reports)


def run(quick, parts=()):
    # As pip leaves an installed package, and as every baseline's libraries are.
    for package in (Path(tr.__file__).parent, Path(__file__).parent):
        compileall.compile_dir(package, quiet=1)
    print("| work |", " | ".join(WAYS), "|\n|---|" + "--:|" * len(WAYS))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), quick)
        for part in PARTS:
            for work in part(bench) if not parts or part.__name__ in parts else ():
                print(f"| {work.name} |", " | ".join(_cells(work, bench)), "|", flush=True)


def _cells(work, bench):
    """For each way, our time and how many times as fast as the plain way that is."""
    times = [None, None]
    if work.shell:
        plain, ours = work.shell
        if isinstance(plain, list):
            module = f"benchmarks.plain.{plain[0]}"
            plain = _best(partial(in_shell, "-m", module, *plain[1:], stdin=work.stdin))
        command = partial(in_shell, "-m", "tapereader", *ours, "--quiet", stdin=work.stdin)
        cache = {"NUMBA_CACHE_DIR": str(bench.out())}
        first, _ = command(env=cache)
        times = [(plain, _best(partial(command, env=cache))), (plain, first)]
    times += [pair and tuple(map(_best, pair)) for pair in (work.pandas, work.polars)]
    return [_cell(*pair) if pair else "" for pair in times]


def _cell(plain, ours):
    ratio = f"{plain / ours:.1f}" if plain / ours >= 0.05 else "under 0.1"
    return f"{amount(ours, 's')}, {ratio}×"


def _best(way):
    """The seconds of a function, unless they are already known."""
    return way if isinstance(way, float) else best_of(way, repeats=7, seconds=4)


def _on_frames(name, data, shell, plain, ours):
    """Given a Polars frame, the plain way is still pandas', and is spared the conversion."""
    rows = pd.read_csv(data)
    plain = plain if isinstance(plain, float) else _best(partial(plain, rows))
    return Work(name, shell, *((plain, partial(ours, it)) for it in (rows, pl.from_pandas(rows))))


def _reads(name, file, ours):
    """Ours checks every cell and key. The plain ways check nothing."""
    for kind, plain in (
        ("CSV", (pd.read_csv, pl.read_csv)),
        ("Parquet", (pd.read_parquet, pl.read_parquet)),
    ):
        path = file(f".{kind.lower()}")
        seconds = _best(partial(ours, path))
        yield Work(f"read {name}, {kind}", None, *((partial(it, path), seconds) for it in plain))


def _rows(days, suffix=".csv"):
    return auction_file(days, suffix, first_day=HISTORY_DAYS)


def _windows(days, suffix=".csv"):
    return events_file(20, days, suffix, first_day=3)


def _days(days):
    return f"{days} day{'s' * (days > 1)}"


if __name__ == "__main__":
    run(quick="--quick" in sys.argv, parts=[it for it in sys.argv[1:] if it != "--quick"])
