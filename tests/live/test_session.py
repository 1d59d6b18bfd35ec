import copy
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tapereader as tr
from tapereader.auction import updating
from tapereader.io.versions import rollback
from tapereader.live import json_lines
from tapereader.live.days import DAYS_AWAITED
from tapereader.live.json_lines import answer_to, replay
from tapereader.live.messages import decode
from tests.live.driving import KEY, assert_as_batch, forecasts_in, instants, served, through
from tests.test_model_format import MODELS


@pytest.fixture(scope="module", params=["default", "ensemble", "published"])
def real_model(request, shared):
    quick = {"trees": 8, "epochs": 0.5, "width": 12, "validation": "latest", "leaves": 31}
    if request.param == "ensemble":
        quick |= {"row_networks": 2, "networks": 1}
    table = tr.read_snapshots(shared / "optiver/whole_days.csv.gz").between(0, 450)
    return tr.AuctionForecaster(request.param, quick).fit(table)


def test_real_days_live_equal_batch(real_model, shared):
    frame = tr.read_snapshots(shared / "optiver/whole_days.csv.gz").to_frame()
    session, features, forecasts = real_model.live(), [], []
    for instant in instants(frame):
        forecasts.append(session.update(instant))
        features.append(session.features)
    assert_as_batch(np.concatenate(forecasts), real_model, frame)
    table = tr.read_snapshots(frame)
    batch = real_model.model_.seeing(table, real_model.compute).space.matrix(table.block())
    np.testing.assert_array_equal(np.concatenate(features), batch.T)


def test_the_contest_loop_equals_batch(real_model, shared):
    folder = shared / "optiver/example_test_files"
    env = tr.LocalEnvironment(folder)
    tr.run_contest(real_model, env)
    test = pd.read_csv(folder / "test.csv")
    assert env.submission["row_id"].tolist() == test["row_id"].tolist()
    assert_as_batch(env.submission["target"], real_model, test)


def test_the_contest_loop_refits_on_revealed_targets(default, shared):
    session = tr.run_contest(default, tr.LocalEnvironment(shared / "optiver/example_test_files"), 1)
    assert session.version == 3


def test_the_environment_takes_exactly_one_whole_answer_an_instant(shared):
    env = tr.LocalEnvironment(shared / "optiver/example_test_files")
    loop = env.iter_test()
    test, revealed, sample = next(loop)
    assert (len(test), len(revealed), list(sample)) == (200, 11000, ["row_id", "target"])
    with pytest.raises(tr.InputError, match="each of this instant's row_ids"):
        env.predict(sample.head(199))
    env.predict(sample)
    with pytest.raises(tr.InputError, match="exactly one"):
        env.predict(sample)
    assert next(loop)[1]["revealed_target"].isna().tolist() == [True]
    with pytest.raises(tr.InputError, match="before taking the next"):
        next(loop)


@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_live_equals_batch_with_gaps_row_orders_and_restarts(model, later, tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    frame = later.filter(
        pl.col("date_id") < 15,
        random.random(len(later)) < 0.8,
        pl.col("time_id").is_in(random.choice(later["time_id"].unique(), 90)),
        (pl.col("stock_id") != 2) | (pl.col("seconds_in_bucket") > 200),
        (pl.col("stock_id") != 7) | (pl.col("seconds_in_bucket") < 100),
    )
    frame = frame.with_columns(pl.when(pl.Series(random.random(len(frame)) < 0.9)).then("bid_size"))
    frame = frame.sample(fraction=1, shuffle=True, seed=seed).sort("time_id", maintain_order=True)
    lines = [json.dumps({"rows": instant.to_dicts()}) for instant in instants(frame)]
    state, answers = tmp_path_factory.mktemp("state"), []
    for part in np.split(lines, np.sort(random.choice(len(lines), 2))):
        answers += served(model.live(state=state), part)
    assert_as_batch(forecasts_in(answers), model, frame)


def test_sessions_share_no_state(model, later):
    one, other = model.live(), model.live()
    day, next_day = later.filter(date_id=13), later.filter(date_id=14)
    pairs = [
        (one.update(a), other.update(b))
        for a, b in zip(instants(day), instants(next_day), strict=True)
    ]
    assert_as_batch(np.concatenate([a for a, _ in pairs]), model, day)
    assert_as_batch(np.concatenate([b for _, b in pairs]), model, next_day)
    assert_as_batch(through(one, next_day), model, pl.concat([day, next_day]))


def test_repeats_and_refusals_leave_the_session_unharmed(model, later):
    day, session = later.filter(date_id=13), model.live()
    parts = instants(day)
    answers = [session.update(part) for part in parts[:5]]
    np.testing.assert_array_equal(session.update(parts[4].reverse().to_pandas()), answers[4][::-1])
    for bad, message in (
        (parts[2], "second 20 came late, after day 13, second 40"),
        (parts[4].with_columns(wap=1.02), "came again with other values"),
        (parts[4].head(3), "came again with other values"),
        (pl.concat(parts[5:7]), "more than one instant"),
        (pl.concat([parts[5], parts[5][3]]), r"two rows for stock 3 \(rows 3 and 12\)"),
        (parts[5].with_columns(seconds_in_bucket=pl.lit("x")), 'row 0: seconds_in_bucket is "x"'),
        (parts[5].with_columns(seconds_in_bucket=700, date_id=99), "outside"),
        (parts[5].drop("wap"), "no column wap"),
        (parts[5].clear(), "no rows"),
    ):
        with pytest.raises(tr.InputError, match=message):
            session.update(bad)
    assert_as_batch(np.concatenate(answers + [session.update(it) for it in parts[5:]]), model, day)


def test_a_mid_day_start_is_flagged_until_it_catches_up(model, later):
    day, session = later.filter(date_id=13), model.live()
    parts = instants(day)
    session.update(parts[20])
    assert session.incomplete.all()
    caught_up = session.catch_up(pl.concat(parts[:21]).reverse())[::-1]
    rest = [session.update(part) for part in parts[21:]]
    assert not session.incomplete.any()
    assert_as_batch(np.concatenate([caught_up, *rest]), model, day)


def test_live_intervals_equal_batch_intervals(default, later):
    session, first = default.live(), instants(later)[0].reverse()
    session.update(first)
    np.testing.assert_array_equal(session.interval(0.9), default.predict_interval(first, 0.9))


def test_a_refit_never_delays_a_forecast_and_takes_over_only_between_days(
    default, later, monkeypatch
):
    update, release = updating.update, threading.Event()
    monkeypatch.setattr(updating, "update", lambda *it: release.wait(30) and update(*it))
    first, second, third = later.partition_by("date_id")
    session = default.live(refit_every=1)
    through(session, first)
    session.reveal(first.select(*KEY, "target"))
    morning = through(session, second.head(120))
    release.set()
    session.wait()
    assert_as_batch(
        [*morning, *through(session, second[120:])], default, pl.concat([first, second])
    )
    assert session.version == 1
    assert_as_batch(through(session, third), copy.copy(default).update(first), later)
    assert (session.version, default.version_) == (2, 1)


def test_days_whose_targets_never_come_are_forgotten(default, later):
    session = default.live(refit_every=1)
    for day in range(20, 40):
        session.update(instants(later)[0].with_columns(date_id=day))
    targets = later.head(12).select(*KEY, target=None)
    matched = [session.reveal(targets.with_columns(date_id=day)) for day in range(20, 40)]
    assert matched == [0] * (19 - DAYS_AWAITED) + [12] * (DAYS_AWAITED + 1)


@pytest.mark.parametrize("cuts", [[56, 112], [55, 56, 70, 112]])
def test_restarts_keep_the_forecasts_and_model_versions(default, later, tmp_path, cuts):
    lines, answers = list(replay(later)), []
    for part in np.split(lines, cuts):
        answers += served(default.live(refit_every=1, state=tmp_path), part)
        with max(tmp_path.glob("day_*")).open("ab") as file:
            file.write(b'{"rows": [{"half a li')
    tr.evaluate_auction(later, model=default, refit_every=1, out=tmp_path / "backtest.csv")
    assert forecasts_in(answers) == pl.read_csv(tmp_path / "backtest.csv")["forecast"].to_list()
    assert [it["model_version"] for it in answers if it.get("seconds_in_bucket") == 540] == [
        1,
        2,
        3,
    ]


def test_a_state_folder_belongs_to_one_model_and_one_process(models, tmp_path):
    session = models["default"].live(state=tmp_path / "state")
    with pytest.raises(tr.InputError, match="in use by another live session"):
        models["default"].live(state=tmp_path / "state")
    session.close()
    with pytest.raises(tr.InputError, match="state of another model"):
        models["published"].live(state=tmp_path / "state")
    with pytest.raises(tr.InputError, match="not empty"):
        models["default"].live(state=tmp_path)


def test_each_bad_line_gets_an_error_and_the_session_goes_on(default, later, monkeypatch):
    monkeypatch.setattr(json_lines, "LONGEST_LINE", 200_000)
    good = list(replay(later.head(24), reveal=False))
    bad = ["{", "7", "{}", '{"rows": 3}', '{"rows": []}', '{"rows": [{"a": 1}]}', "[" * 100_000]
    bad += [
        "\udcff",
        "x" * 500_000,
        '{"targets": [{"stock_id": 1}]}',
        '{"rows": {"a": [1], "b": []}}',
    ]
    answers = served(default.live(), [good[0], *bad, "", good[1]])
    assert [it["line"] for it in answers if "error" in it] == list(range(2, 2 + len(bad)))
    assert_as_batch(forecasts_in(answers), default, later.head(24))


def test_a_session_fed_with_frames_continues_from_its_state(model, later, tmp_path):
    day = later.filter(date_id=13)
    with model.live(state=tmp_path) as session:
        morning = through(session, day.head(240))
    with model.live(state=tmp_path) as session:
        assert_as_batch([*morning, *through(session, day[240:])], model, day)
        assert not session.incomplete.any()


@pytest.mark.parametrize("taken", [0, 20, 55])
def test_the_true_day_goes_on_after_an_instant_with_a_wrong_date(default, later, tmp_path, taken):
    parts = instants(later.filter(pl.col("date_id") < 15))[: taken + 3]
    with default.live(state=tmp_path) as session:
        before = [session.update(part) for part in parts[:taken]]
        session.update(parts[taken].with_columns(date_id=9999))
    with default.live(state=tmp_path) as session, pytest.warns(match="day 9999 is forgotten"):
        before.append(session.update(parts[taken]))
    with default.live(state=tmp_path) as session:
        after = [session.update(part) for part in parts[taken + 1 :]]
        assert not session.incomplete.any()
    assert_as_batch(np.concatenate(before + after), default, pl.concat(parts))


def test_a_late_instant_does_not_undo_a_true_day(default, later):
    session, parts = default.live(), instants(later)
    for part in (parts[10], parts[55]):
        session.update(part)
    for late in (parts[10], parts[11], parts[11].with_columns(date_id=-50)):
        with pytest.raises(tr.InputError, match="came late, after day 14, second 0"):
            session.update(late)


def test_a_state_continues_with_a_model_that_was_updated_overnight(default, later, tmp_path):
    first, second, third = later.partition_by("date_id")
    served(default.live(refit_every=1, state=tmp_path), replay(pl.concat([first, second[:120]])))
    nightly = copy.copy(default).update(pl.concat([first, second]))
    for rows in (third[:240], third[240:]):
        with nightly.live(refit_every=1, state=tmp_path) as session:
            live = through(session, rows)
    np.testing.assert_array_equal(live, nightly.predict(third)[240:])
    assert tr.load(tmp_path / "superseded_model").version_ == 3


def test_a_state_continues_after_a_rollback_and_after_updating_again(default, later, tmp_path):
    first, second, _ = later.partition_by("date_id")
    folder, state = tmp_path / "model", tmp_path / "state"
    copy.copy(default).save(folder)
    tr.load(folder).update(first).save(folder)
    with tr.load(folder).live(state=state) as session:
        through(session, second[:24])
    rollback(folder)
    with tr.load(folder).live(state=state) as session:
        assert_as_batch(through(session, second[24:48]), default, second[:48])
        assert session.version == 1
    # Twice, to the same day and version, and with other rows the second time.
    for rows in (first, first[:600]):
        with copy.copy(default).update(rows).live(state=state) as session:
            assert session.version == 2


def test_a_session_takes_up_the_nights_model_on_its_next_day(default, later, tmp_path):
    first, second, _ = later.partition_by("date_id")
    nightly = copy.copy(default).update(first)
    with default.live(state=tmp_path) as session:
        through(session, first[:600])
        session.take_up(nightly)
        assert_as_batch(through(session, first[600:]), default, first)
        assert_as_batch(through(session, second[:24]), nightly, second[:24])
        again = [forecasts[""].values for _, forecasts in session.day_so_far()]
        assert_as_batch(np.concatenate(again), nightly, second[:24])
        with pytest.raises(tr.InputError, match="names and targets of the session's"):
            session.take_up({"other": nightly})
    with nightly.live(state=tmp_path) as session:
        assert_as_batch(through(session, second[24:48]), nightly, second[:48])


@pytest.mark.parametrize("failing", [0, 2, 4, 5])
def test_nothing_advances_until_it_is_recorded(default, later, tmp_path, monkeypatch, failing):
    """Half of one message is written: the first, a later one, the outcomes, or the next day's."""
    rows = later.filter(pl.col("seconds_in_bucket") <= 30, pl.col("date_id") < 15)
    lines, path_open = list(replay(rows)), Path.open

    def full_disk(path, mode="r", *more, **options):
        if mode == "ab":
            with path_open(path, mode) as file:
                file.write(b'{"rows": [{"half a li')
            raise OSError("No space left on device")
        return path_open(path, mode, *more, **options)

    with default.live(state=tmp_path) as session:
        answers = [answer_to(session, *decode(line)) for line in lines[:failing]]
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(Path, "open", full_disk)
            answer_to(session, *decode(lines[failing]))
        answers += [answer_to(session, *decode(line)) for line in lines[failing:7]]
    answers += served(default.live(state=tmp_path), lines[7:])
    assert_as_batch(forecasts_in(answers), default, rows)
    recorded = [path.read_text().splitlines() for path in sorted(tmp_path.glob("day_*"))]
    assert [len(day) for day in recorded] == [5, 5]


def test_a_state_of_the_first_release_continues_with_an_updated_model(tmp_path):
    home = MODELS / "format-1"
    state = shutil.copytree(home / "live-state", tmp_path / "state")
    with pytest.raises(tr.InputError, match="state of another model"):
        tr.load(home / "auction-published").live(state=state)
    day = tr.read_snapshots(home / "auction.parquet").to_frame().with_columns(date_id=8)
    nightly = tr.load(home / "auction-default").update(day)
    with nightly.live(state=state) as session:
        tomorrow = day.with_columns(date_id=9)
        assert_as_batch(through(session, tomorrow), nightly, tomorrow)


def test_earlier_days_are_remembered_beyond_their_messages(default, later, tmp_path):
    first = later.filter(date_id=13).filter(pl.col("seconds_in_bucket").is_in([0, 10, 540]))
    sizes = pl.col("matched_size", "imbalance_size")
    days = [first.with_columns(sizes * (1 + day / 8), date_id=20 + day) for day in range(9)]
    for day in days:
        with default.live(state=tmp_path) as session:
            session.catch_up(day.head(24))
        with default.live(state=tmp_path) as session:
            live = session.update(day.tail(12))
    np.testing.assert_array_equal(live, default.predict(pl.concat(days))[-12:])
    assert not np.array_equal(live, default.predict(pl.concat(days[-7:]))[-12:])
