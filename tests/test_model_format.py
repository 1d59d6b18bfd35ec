"""Models saved by each release must always open and give the same answers.

`python tests/test_model_format.py` adds those that the present format lacks, from simulated data.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.io import model_folder
from tapereader.market.named_targets import AnyTarget

MODELS = Path(__file__).with_name("models")
TREES = {"trees": 6, "leaves": 6, "learning_rate": 0.3, "width": 9}
RECIPES = {
    "auction-default": TREES,
    "auction-ensemble": TREES | {"row_networks": 2, "epochs": 2},
    "auction-published": TREES | {"validation": "kfold", "folds": 2},
    "identify-default": {"batches": 30, "width": 16},
    "identify-published": {"batches": 5},
}
# The default recipe with each other target, and with features that are stored as data.
QUESTIONS = {
    "auction-mid": {"target": "mid", "horizon": 30},
    "auction-close_price": {"target": "close_price"},
    "auction-close_size": {"target": "close_size"},
    "auction-column": {"target": "later_spread"},
    "auction-chance": {"target": "spread_widens"},
    "auction-formulas": {
        "formulas": {"my_idea": tr.column("wap").change(30)},
        "daily": {"stock_id": [0, 1, 2, 3], "beta": [0.5, 1.0, 1.5, 2.0]},
    },
}
SAVED = sorted(path.parent for path in MODELS.glob("*/*/manifest.json"))


def answers(folder):
    model, job = tr.load(folder), folder.name.partition("-")[0]
    data = folder.with_name(f"{job}.parquet")
    return model.predict_interval(data) if job == "auction" else model.predict_proba(data)


def test_the_present_format_has_a_model_of_each_recipe_and_target():
    kept = [it for it in SAVED if it.parent.name == f"format-{model_folder.FORMAT_VERSION}"]
    assert {it.name for it in kept} == {*RECIPES, *QUESTIONS}
    targets = {type(tr.load(it).model_.task.target) for it in kept if it.name.startswith("auction")}
    assert targets == set(get_args(AnyTarget))


@pytest.mark.parametrize("folder", SAVED, ids=lambda it: f"{it.parent.name}-{it.name}")
def test_a_saved_model_gives_the_answers_that_it_gave(folder):
    expected = json.loads(folder.with_suffix(".json").read_text())
    np.testing.assert_allclose(answers(folder), expected, rtol=1e-6, atol=1e-4)


def test_a_live_session_of_the_first_release_continues_with_its_forecasts(tmp_path):
    """That session refitted on day 7, and was stopped after second 90 of day 8."""
    home = MODELS / "format-1"
    state = shutil.copytree(home / "live-state", tmp_path / "state")
    rows = tr.read_snapshots(home / "auction.parquet").to_frame().with_columns(date_id=8)
    with tr.load(home / "auction-default").live(refit_every=1, state=state) as session:
        forecasts = session.update(rows.filter(seconds_in_bucket=100))
        assert (session.version, session.incomplete.any()) == (3, False)
    assert forecasts.tolist() == json.loads((home / "live-state.json").read_text())


def test_a_live_session_of_the_second_release_continues_with_its_forecasts(tmp_path):
    """Its two models refitted on day 7, and it was stopped after second 30 of day 8."""
    home = MODELS / "format-2"
    state = shutil.copytree(home / "live-state", tmp_path / "state")
    rows = tr.read_snapshots(home / "auction.parquet").to_frame().with_columns(date_id=8)
    models = {
        "wap": tr.load(home / "auction-default"),
        "size": tr.load(home / "auction-close_size"),
    }
    with tr.LiveSession(models, refit_every=1, state=state) as session:
        forecasts = session.update(rows.filter(seconds_in_bucket=40))
        assert (session["wap"].version, session["size"].version) == (3, 3)
    expected = json.loads((home / "live-state.json").read_text())
    np.testing.assert_allclose(forecasts, expected, rtol=1e-6)


def desk_session(home, state):
    models = {name: tr.load(home / f"auction-{name}") for name in ("mid", "close_size")}
    return tr.LiveSession(models, refit_every=1, state=state)


def at_the_cutoff(home, state):
    """What a stopped session answers at the instant that sends orders to the cross."""
    rows = tr.read_snapshots(home / "auction.parquet").to_frame().with_columns(date_id=8)
    with desk_session(home, state) as session:
        forecasts = session.update(rows.filter(seconds_in_bucket=290))
        return {
            "versions": [model.version for model in session.models.values()],
            "forecasts": forecasts.tolist(),
            "children": session.orders.children,
            "left": session.orders.progress()["left"].to_list(),
        }


def test_a_live_session_of_the_third_release_continues_with_its_forecasts_and_orders(tmp_path):
    home = MODELS / "format-3"
    found = at_the_cutoff(home, shutil.copytree(home / "live-state", tmp_path / "state"))
    expected = json.loads((home / "live-state.json").read_text())
    np.testing.assert_allclose(found.pop("forecasts"), expected.pop("forecasts"), rtol=1e-6)
    assert found == expected
    assert "moc" in {child["kind"] for child in found["children"]}


@pytest.mark.parametrize(
    ("part", "name", "value", "cause"),
    [
        ("units", "ticks", [0.01] * 200, "no ticks, or too many"),
        ("units", "lot", 0, "not above zero"),
        ("settings", "width", 10**9, '"width" is 1000000000'),
        ("settings", "width", 24, "do not match the settings"),
        ("history", "windows", "many", "Expected `int`"),
    ],
)
def test_a_folder_with_right_checksums_and_wrong_values_is_refused(
    tmp_path, part, name, value, cause
):
    stored = model_folder.read_model(MODELS / "format-1" / "identify-default")
    metadata = stored.metadata | {part: stored.metadata[part] | {name: value}}
    model_folder.write_model(tmp_path / "model", "identify", metadata, stored.files)
    with pytest.raises(tr.InputError, match=f"model does not hold a valid identify model.*{cause}"):
        tr.load(tmp_path / "model")


def trained(name, tables):
    job, recipe = name.split("-")
    if job == "identify":
        return tr.StockClassifier(recipe, RECIPES[name]).fit(tables[job])
    table = tr.read_snapshots(tables[job])
    if name in QUESTIONS:
        model = tr.AuctionForecaster("default", TREES, **QUESTIONS[name])
    else:
        model = tr.AuctionForecaster(recipe, RECIPES[name])
    return model.fit(table.between(0, 5)).update(table.between(6, 6))


def keep_state(home):
    """Two models refit on day 7. On day 8 they have orders and a fill, and stop at second 280."""
    rows = tr.read_snapshots(home / "auction.parquet").to_frame()
    orders = {"symbol": [0, 1], "side": ["buy", "sell"], "shares": [900_000, 700], "date": [8, 8]}
    fill = {"fill_id": "a", "order_id": 1, "seconds_in_bucket": 5, "kind": "market", "price": 50}
    with desk_session(home, home / "live-state") as session:
        session.catch_up(rows)
        session.reveal(rows)
        session.wait()
        session.orders.add(pl.DataFrame(orders))
        early = rows.filter(pl.col("seconds_in_bucket") < 290).with_columns(date_id=8)
        for instant in early.partition_by("seconds_in_bucket"):
            session.update(instant)
        session.orders.fill(pl.DataFrame(fill | {"shares": 300}))
    with tempfile.TemporaryDirectory() as scratch:
        answer = at_the_cutoff(home, shutil.copytree(home / "live-state", Path(scratch, "state")))
    (home / "live-state.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    home = MODELS / f"format-{model_folder.FORMAT_VERSION}"
    spread = 1e4 * (pl.col("ask_price") - pl.col("bid_price"))
    tables = {
        "auction": tr.simulate_auction(4, 8, signal=3).with_columns(
            later_spread=spread.shift(-6).over("stock_id", "date_id"),
            spread_widens=(spread.shift(-6) > spread).over("stock_id", "date_id"),
        ),
        "identify": tr.simulate_events(3, 4, 10, length=20),
    }
    if not home.exists():
        home.mkdir(parents=True)
        tr.write_table(tables["auction"].tail(220), home / "auction.parquet")
        tr.write_table(tables["identify"].tail(200), home / "identify.parquet")
    for name in (it for it in (*RECIPES, *QUESTIONS) if not (home / it).exists()):
        trained(name, tables).save(home / name)
        (home / f"{name}.json").write_text(json.dumps(answers(home / name).round(6).tolist()))
    if not (home / "live-state").exists():
        keep_state(home)
