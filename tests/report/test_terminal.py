import polars as pl
import pytest

from tapereader.report.terminal import as_text
from tests.report.samples import SAMPLES, sample


def lines(name, **columns):
    return as_text("", {name: pl.DataFrame(columns)}, []).splitlines()[1:]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_result_is_plain_text_within_80_columns(name):
    result = sample(name)
    # A path is never broken, so that it can be copied.
    printed = [line for line in str(result).splitlines() if " " in line]
    assert all(len(line) <= 80 and line.isprintable() for line in printed)
    assert " ".join(str(result).split()).startswith(result.headline)


def test_a_few_rows_of_many_figures_are_turned_on_their_side():
    figures = {"days": [1200] * 2, "mae": [6.25, 6.5], "gain": [0.0123, -1e-9]}
    figures |= {"gain_low": [0.01, None], "gain_high": [0.02, None], "hit_rate": [0.5, 0.25]}
    assert lines("scores", recipe=["a", "b"], **figures, after_spread=[-7.0, float("nan")]) == [
        "recipe                      a       b",
        "-------------------------------------",
        "days                    1,200   1,200",
        "mae                    6.2500  6.5000",
        "gain                    1.23%   0.00%",
        "gain_interval  1.00% to 2.00%       -",
        "hit_rate               50.00%  25.00%",
        "after_spread          -7.0000       -",
    ]


def test_an_interval_has_the_unit_of_its_figure():
    assert lines("comparison", gain=[0.5], low=[0.25], high=[1.0])[-1].endswith("25.00% to 100.00%")
    assert lines("comparison", mae=[0.5], low=[0.25], high=[1.0])[-1].endswith("0.2500 to 1.0000")


def test_ids_take_no_separator_and_small_figures_keep_their_digits():
    printed = lines("t", stock=[7203, 6758], value=[1234567.8, 0.0000123])
    assert printed[2:] == ["7203   1,234,568", "6758     1.2e-05"]


def test_wide_letters_line_up_and_control_codes_are_disarmed():
    printed = lines("t", stock=["トヨタ", "\x1b[2J"], rows=[1, 2])
    assert printed[2:] == ["トヨタ     1", "?[2J       2"]
    assert as_text("Stock \x1b[31m.", {}, ["\x07"]) == "Stock ?[31m.\n\nNote: ?"


def test_a_wide_table_continues_under_its_first_column_and_a_long_one_is_cut():
    printed = lines("venue_shares", stock=range(40), **{str(n): [0.125] * 40 for n in range(12)})
    assert [line.split() for line in printed if line.startswith("stock")] == [
        ["stock", *"012345678"],
        ["stock", "9", "10", "11"],
    ]
    assert printed[-2:] == ["29     12.50%  12.50%  12.50%", "... and 10 more"]


def test_a_wide_table_repeats_two_columns_where_the_first_does_not_name_its_rows():
    figures = {f"figure_{n}": [1000] * 6 for n in range(9)}
    printed = lines("inputs", aspect=["venues"] * 6, input=list("abcdef"), **figures)
    headings = [line.split()[:2] for line in printed if line.startswith("aspect")]
    assert headings == [["aspect", "input"]] * 2
