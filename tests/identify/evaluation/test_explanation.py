import json

import polars as pl
import pytest

import tapereader as tr

pytestmark = pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")


def twins(first_day, **shift):
    """One simulated stock as 0, and the same stock with a shift as 1."""
    shifted = tr.simulate_events(1, 4, first_day=first_day, shift=shift)
    both = [tr.simulate_events(1, 4, first_day=first_day), shifted]
    return pl.concat(
        it.with_columns(pl.col("obs_id") * 2 + n, stock=n) for n, it in enumerate(both)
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
    assert f"differ most in their {aspect}" in result.headline
    later = tr.simulate_events(4, 2, first_day=8, shift=shift)
    assert (
        tr.explain_identify(later, classifier, since_training=True)["aspects"][0]["aspect"]
        == aspect
    )


def test_the_network_is_found_to_rely_on_what_it_learnt(quick):
    classifier = tr.StockClassifier(settings=quick | {"members": 1}).fit(twins(0, venues=6))
    later = twins(4, venues=6)
    result = tr.explain_identify(later, classifier)
    assert result.tables["aspects"].sort("reliance")["aspect"][-1] == "venues"
    by_events = result.tables["by_events"]
    assert by_events["events"].to_list() == [1, 3, 6, 12, 25, 50, 100]
    assert by_events["accuracy"][0] < 0.8 < by_events["accuracy"][-1] == classifier.score(later)
    assert "Accuracy against events" in result.to_html()
    for windows in (later, later.filter(obs_id=201)):
        one = tr.explain_identify(windows.drop("stock"), classifier, window=201)
        assert one.headline.startswith("Window 201 is named 1")
        assert "mostly for its venues" in one.headline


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
