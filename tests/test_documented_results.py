"""docs/results.md names every key, table and column that a real result has."""

import copy
import json
import re
from pathlib import Path

import pytest

import tapereader as tr
from tapereader.feeds.convert.summary import WARNINGS
from tapereader.feeds.updates import COUNTS
from tests.live.driving import instants, served

PAGE = Path(__file__).resolve().parents[1] / "docs/results.md"
# The keys inside these are the user's own: reasons, and venues.
OPEN_ENDED = ("left_out", "venue_shares")


def keys_in(value):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item)}
    if not isinstance(value, dict):
        return set()
    return set(value) | keys_in([it for key, it in value.items() if key not in OPEN_ENDED])


def names_in(*results):
    names = keys_in([result.summary for result in results])
    for name, table in (item for result in results for item in result.tables.items()):
        names |= {name, *(() if name in OPEN_ENDED else table.columns)}
    return {re.sub(r"^stock_\d+$", "stock_NAME", name) for name in names}


def undocumented(names, *headings):
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", PAGE.read_text(), re.MULTILINE))
    return {name for name in names if not any(f"`{name}`" in sections[it] for it in headings)}


def test_conversions(tmp_path):
    tr.simulate_feed(raw := tmp_path / "raw", stocks=3, days=1, events=300, halts=1)
    snapshots = tr.convert_auction(raw, tmp_path / "snapshots", index="none")
    windows = tr.convert_events(raw, tmp_path / "windows", per_day=9)
    assert not undocumented({*names_in(snapshots, windows), *WARNINGS, *COUNTS}, "Convert")


def test_evaluations_and_backtests(default, later):
    evaluation = tr.evaluate_auction(later, model=default, by="spread")
    sections = "Auction evaluate", "Auction scores", "Auction backtest"
    assert not undocumented(names_in(evaluation), *sections)
    backtest = tr.backtest_auction(later, default, policy="timing")
    assert not undocumented(names_in(backtest), "Auction backtest")


def test_a_models_description_update_and_status(default, later, run, tmp_path):
    copy.copy(default).save(model := tmp_path / "model")
    later.filter(date_id=13).write_parquet(day := tmp_path / "day.parquet")
    update = json.loads(run("auction", "update", day, "--model", model, "--json").out)
    assert not undocumented(keys_in(update) | names_in(default.describe()), "Auction model")
    assert not undocumented(names_in(tr.load(model).status()), "Auction status")


def test_auction_explanations(default, later):
    one_forecast = default.explain(later, stock=1, day=13, second=0)
    assert not undocumented(names_in(default.explain(), one_forecast), "Auction explain")


def test_forecasts_in_batch_and_live(default, later):
    first = later.filter(date_id=13, seconds_in_bucket=0).with_columns(stale=False, opening_wap=9.5)
    assert not undocumented(default.predict_frame(first, 0.8).columns, "Output tables")
    messages = [{"rows": instants(first)[0].to_dicts()}, {"targets": first.to_dicts()}, {}]
    answers = served(default.live(), map(json.dumps, messages))
    assert ["error" in answer for answer in answers] == [False, False, True]
    assert not undocumented(keys_in(answers), "Live answers")


@pytest.mark.filterwarnings("ignore::tapereader.DataWarning")
def test_identify():
    windows = tr.read_windows(tr.simulate_events(stocks=3, days=4, per_day=10))
    quick = {"batches": 8, "width": 8}
    classifier = tr.StockClassifier(settings=quick).fit(windows.between(0, 1))
    walk = tr.evaluate_identify(windows, folds=2, settings=quick)
    names = names_in(walk, tr.evaluate_identify(windows, model=classifier)) - {"default"}
    assert not undocumented(names, "Identify evaluate", "Identify profile")
    assert not undocumented(names_in(tr.profile_stocks(windows)), "Identify profile")
    assert not undocumented(names_in(tr.similar_stocks(windows, classifier)), "Identify similar")
    for question in ({}, {"between": "0,1"}, {"window": 0}, {"since_training": True}):
        explanation = tr.explain_identify(windows, classifier, **question)
        assert not undocumented(names_in(explanation), "Identify explain")
