import json

import numpy as np
import polars as pl
import pytest

import tapereader as tr

pytestmark = pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")


def twins(first_day, **shift):
    """One simulated stock as 0, and the same stock with a shift as 1."""
    both = [tr.simulate_events(1, 4, first_day=first_day, shift=own) for own in ({}, shift)]
    return pl.concat(
        events.with_columns(pl.col("obs_id") * 2 + n, stock=n) for n, events in enumerate(both)
    )


@pytest.mark.parametrize(
    ("shift", "aspect"),
    [
        ({"spread": 2}, "spread"),
        ({"sizes": 2}, "order sizes"),
        ({"trades": 4}, "trade frequency"),
        ({"venues": 2}, "venues"),
        ({"queues": 8}, "queue sizes"),
        ({"lives": 2}, "orders' lives"),
    ],
)
def test_the_one_way_in_which_stocks_differ_is_named_first(classifier, shift, aspect):
    result = tr.explain_identify(twins(8, **shift), classifier, between="0,1")
    assert result["aspects"][0]["aspect"] == aspect
    # This stock's spread swings so far by itself that four days cannot prove a doubling.
    verdict = "beyond the noise" if aspect == "spread" else f"differ most in their {aspect}"
    assert verdict in result.headline
    later = tr.simulate_events(4, 2, first_day=8, shift=shift)
    assert (
        tr.explain_identify(later, classifier, since_training=True)["aspects"][0]["aspect"]
        == aspect
    )


def test_the_network_is_found_to_rely_on_what_it_learnt(quick):
    classifier = tr.StockClassifier(settings=quick).fit(twins(0, venues=6))
    later = twins(4, venues=6)
    result = tr.explain_identify(later, classifier)
    assert result.tables["aspects"].sort("reliance")["aspect"][-1] == "venues"
    by_events = result.tables["by_events"]
    assert by_events["events"].to_list() == [1, 3, 6, 12, 25, 50, 100]
    assert by_events["accuracy"][0] < 0.8 < by_events["accuracy"][-1] == classifier.score(later)
    assert "Accuracy against events" in result.to_html()
    one = tr.explain_identify(later.drop("stock"), classifier, window=201)
    assert one.headline.startswith("Window 201 is named 1")
    assert "mostly for its venues" in one.headline
    alone = tr.explain_identify(later.filter(obs_id=201), classifier, window=201)
    assert "mostly" not in alone.headline and "other stocks' windows" in alone.notes[0]
    assert alone["inputs"][0]["evidence"] is None
    assert "evidence" not in (str(one) + one.to_html() + alone.to_html()).lower()


def test_an_aspect_that_does_not_vary_has_no_reliance_and_is_not_shown(classifier, later):
    result = tr.explain_identify(later.with_columns(venue=0), classifier)
    venues = result.tables["aspects"].filter(aspect="venues")
    assert venues.select("difference", "reliance").row(0) == (0, 0)
    assert "venue" not in str(result)


def test_random_halves_of_one_stock_are_seldom_said_to_differ(classifier, later):
    one, random = tr.read_windows(later.filter(stock=1)), np.random.default_rng(0)
    halves = [tr.read_windows(one, 7 + random.permutation(60) % 2) for _ in range(20)]
    headlines = [tr.explain_identify(windows, classifier).headline for windows in halves]
    assert sum("differ most" in headline for headline in headlines) <= 3


def test_each_stocks_values_are_given_with_intervals(classifier, later):
    values = tr.explain_identify(later, classifier).tables["values"].filter(input="share of trades")
    shares = later.to_pandas().groupby(["stock", "obs_id"])["trade"].mean().groupby("stock")
    assert np.allclose(values["value"], shares.mean())
    reach = (values["value_high"] - values["value"]).to_numpy() / shares.sem()
    assert 1.5 < reach.mean() < 3.5


def test_trained_windows_are_left_out_of_what_the_network_is_asked(classifier, earlier, later):
    trained, new = earlier.head(8000), later.filter(date=8)
    both = tr.explain_identify(pl.concat([trained, new]), classifier)
    assert (both["windows"], both["left_out"]) == (80, 80)
    assert both.tables["by_events"]["accuracy"][-1] == classifier.score(new)
    alone = tr.explain_identify(trained, classifier)
    assert "by_events" not in alone.tables and "trained on all" in alone.notes[1]


def test_labels_that_differ_in_depth_are_named_in_the_headline(classifier, later):
    events = later.filter(date=8).with_columns(depth=pl.when(stock=0).then(5).otherwise(1))
    for result in (
        tr.explain_identify(events, classifier, between="0,1"),
        tr.evaluate_identify(events, model=classifier),
        tr.profile_stocks(events),
    ):
        assert "differ in depth (0 has 5, 1 has 1)" in result.headline
    assert "depth" not in tr.profile_stocks(events.with_columns(depth=5)).headline


def test_venues_are_named_where_a_feed_numbered_them(classifier, later):
    def inputs(events):
        return tr.explain_identify(events, classifier, since_training=True).tables["inputs"][
            "input"
        ]

    assert "share of venue 0" in inputs(later)
    assert "share of XNAS" in inputs(later.with_columns(source=pl.lit("itch")))


def test_the_command_prints_json_and_writes_a_report(classifier, later, run, tmp_path):
    classifier.save(tmp_path / "model")
    later.write_parquet(data := tmp_path / "later.parquet")
    report = tmp_path / "report.html"
    options = "--model", tmp_path / "model", "--since-training", "--json", "--report", report
    printed = json.loads(run("identify", "explain", data, *options).out)
    assert not any(row["drifted"] for row in printed["inputs"])
    assert "No input has drifted" in report.read_text()


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"window": 5}, "0 windows with obs_id 5"),
        ({"between": "0,9"}, 'no stock "9"'),
        ({"between": "1"}, "Give two stocks"),
        ({"between": "0,1", "since_training": True}, "only one of"),
    ],
)
def test_bad_requests_are_named(classifier, later, request_, cause):
    with pytest.raises(tr.InputError, match=cause):
        tr.explain_identify(later, classifier, **request_)
