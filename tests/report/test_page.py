import re
import subprocess
import sys
from dataclasses import replace

import matplotlib
import polars as pl
import pytest

import tapereader as tr
from tapereader.report import page
from tests.report.samples import SAMPLES, html_of, sample


def drawn(name):
    return re.findall(r'role="img" aria-label="(.*?)"', html_of(name))


def test_the_auction_report_has_every_chart():
    assert drawn("auction_hostile") == [
        *("Error by time", "Gain by time", "Cumulative gain", "Error saved, day after day"),
        *("Gain by calendar (default)", "Gain by calendar (_&lt;i&gt;$y$)"),
        *("The mid&#39;s move beside the half-spread", "Probabilities beside outcomes"),
        *("Outcomes below each quantile (default)", "Interval coverage by time"),
        *("Interval coverage by day", "Gain by stock", "Feature importance (default), last fold"),
        "Feature importance (_&lt;i&gt;$y$), last fold",
        *("The split", "Gaps by day", "Empty values", "Index weights, last fold"),
    ]


def test_the_backtest_report_has_every_chart_and_says_what_it_leaves_out():
    assert drawn("backtest_hostile") == [
        *("Cumulative dollars, at best", "Result per order, by day", "Result per order, by time"),
        *("Orders by time", "Dollars by stock"),
    ]
    assert "market impact, queue position and the cost of borrowing" in html_of("backtest_hostile")


@pytest.mark.parametrize("name", ["auction_hostile", "backtest_hostile"])
def test_the_auctions_seconds_are_shown_as_clock_times_with_the_cutoff(name):
    for text in (">15:50<", ">16:00<", "15:55 cutoff for on-close orders"):
        assert text in html_of(name)


def test_the_identify_report_has_every_chart():
    assert drawn("identify_hostile") == [
        *("Confusion matrix", "Accuracy by stock", "Which stocks trade alike", "Calibration"),
        *("Accuracy over time", "Training curve (default)", "Training curve (published)"),
        *("Spread", "Order size", "Trade frequency", "Venues of events", "Venues of trades"),
    ]


def test_a_chart_that_needs_times_is_left_out_without_them():
    assert "Accuracy over time" not in html_of("identify_3_stocks_no_times")
    assert any("Accuracy over time" in drawn(name) for name in SAMPLES if "identify" in name)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_report_is_small_and_marks_simulated_data_and_no_other(name):
    html = html_of(name)
    assert len(html.encode()) < 5e6
    assert (">Simulated data<" in html) == (
        name not in ("profile_unlabelled_40_venues", "plan_with_fills")
    )
    assert not re.search(r">[-+]?nan\b|>None<", html)


def test_a_report_records_its_data_split_settings_and_version():
    record = dict(re.findall(r"<dt>(.*?)</dt>\s*<dd>(.*?)</dd>", html_of("auction_3_stocks")))
    assert (record["Split"], record["Days"], record["Stocks"]) == ("kfold", "9", "3")
    assert record["Data"] == "the frame"
    assert record["Version"] == f"tapereader {tr.__version__}"
    assert "<code>trees=4</code>" in record["Settings of default"]


def test_a_table_too_long_to_list_says_where_the_rest_is():
    table = pl.DataFrame({"n": range(page.MOST_ROWS + 1)})
    html = tr.Result("other", "Much.", {}, {"long": table}).to_html()
    assert html.count("<td") == 6000
    assert "The first 6,000 of 6,001 rows" in html


def test_a_page_neither_takes_nor_changes_the_callers_matplotlib_style():
    expected = html_of("auction_importance")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "axes.facecolor": "black"}):
        assert sample("auction_importance").to_html() == expected
        assert matplotlib.rcParams["font.size"] == 30


def test_save_report_writes_the_page_even_for_a_file_name_that_is_not_text(tmp_path):
    result = replace(sample("conversion"), record={"data": "caf\udce9.csv"})
    result.save_report(tmp_path / "new" / "report.html")
    assert "<dd>caf?.csv</dd>" in (tmp_path / "new" / "report.html").read_text(encoding="utf-8")


def test_a_failed_report_leaves_the_earlier_one(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(KeyError):
        tr.Result(
            "auction evaluation", "No tables.", {}, layout=lambda it: it["absent"]
        ).save_report(path)
    assert [(it, it.read_text()) for it in tmp_path.iterdir()] == [(path, "earlier")]


def test_a_report_never_replaces_a_table(tmp_path):
    path = tmp_path / "train.csv"
    path.write_text("data")
    with pytest.raises(tr.InputError, match=r"train\.csv must end in \.html"):
        sample("conversion").save_report(path)
    assert path.read_text() == "data"


def test_drawing_libraries_load_only_for_a_page_and_pyplot_never():
    code = """if True:
        import sys, tapereader
        result = tapereader.Result("other", "An answer.", {})
        repr(result)
        assert not {"matplotlib", "jinja2"} & set(sys.modules)
        result.to_html()
        assert not {"matplotlib.pyplot", "torch", "lightgbm", "numba"} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
