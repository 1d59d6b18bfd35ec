"""Numbers as people write them: decimal commas, thousands marks, clock times and NA."""

import polars as pl

_EMPTY = ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>"]
# What a spreadsheet shows where its formula has no answer.
_EMPTY += ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"]
# In a table of amounts, so are a dash, and a data vendor's "#N/A Field Not Applicable".
_NO_AMOUNT = r"^(\p{Sc}?\s*[-–—]+|#N/A .*)$"
# A mark is a decimal one unless it has one to three digits before it, and three after.
_DECIMALS = (
    r"^[\s<(\p{{Sc}}+−-]*"
    r"((0?|\d{{4,}}|[\d{other}\s]+[{other}\s]\d{{3}})[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}}))"
    r"[\s%)\p{{Sc}}KMBT]*$"
)
_DECIMAL_COMMA = _DECIMALS.format(mark=",", other=".")
_DECIMAL_POINT = _DECIMALS.format(mark=".", other=",")
_SAMPLED = 2000
_SCALES = {"%": -2, "K": 3, "M": 6, "B": 9, "T": 12}
# A leading zero or plus, or more digits than a float holds, marks a code and not a number.
PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?$"


def unnamed(cells: pl.Series) -> pl.Series:
    """Polars takes a name such as ^a.*$ for a pattern, even in a series' own methods."""
    return cells.alias("") if cells.name.startswith("^") or cells.name == "*" else cells


def parsed(text: pl.Series, comma: bool) -> pl.Series:
    """Numbers from text. Those with no more than a decimal mark are read the quick way."""
    other_mark = text.str.contains("." if comma else ",", literal=True)
    bare = text.str.replace(",", ".", literal=True) if comma else text
    numbers = bare.cast(pl.Float64, strict=False).set(other_mark.fill_null(False), None)
    rest = (numbers.is_null() & text.is_not_null()).arg_true()
    if len(rest):
        numbers = numbers.scatter(rest, _ungrouped(text.gather(rest), comma))
    return numbers


def _ungrouped(text: pl.Series, comma: bool) -> pl.Series:
    """Numbers with thousands marks, where the decimal mark leaves no doubt."""
    group, point = (r"\.", ",") if comma else (",", r"\.")
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+({point}\d*)?$"
    # An apostrophe keeps a spreadsheet from taking text for a formula.
    cell = pl.col(text.name).str.replace("^'?[−-]", "-")
    is_spaced = cell.str.contains(r"^[-+]?[1-9]\d{0,2}(\p{Zs}\d{3})+([.,]\d*)?$")
    cell = pl.when(is_spaced).then(cell.str.replace_all(r"\p{Zs}", "")).otherwise(cell)
    plain = (
        pl.when(cell.str.contains(grouped))
        .then(cell.str.replace_all(group, ""))
        .when(~cell.str.contains(group))
        .then(cell)
    )
    number = plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return text.to_frame().select(number).to_series()


def amounts(text: pl.Series, comma: bool) -> pl.Series:
    """Numbers from text that may have a currency's sign, a scale, or an accountant's brackets.

    >>> amounts(pl.Series(["$1,200.50", "($3)", "-1.25%", "$1.2B", "7 apples"]), False).to_list()
    [1200.5, -3.0, -0.0125, 1200000000.0, None]
    """
    # A long column of a few words would go through every pattern, row by row.
    if len(text) > _SAMPLED and 2 * text.head(_SAMPLED).n_unique() < _SAMPLED:
        distinct = text.unique()
        return text.replace_strict(distinct, _amounts(distinct, comma), return_dtype=pl.Float64)
    return _amounts(text, comma)


def _amounts(text: pl.Series, comma: bool) -> pl.Series:
    numbers = parsed(text, comma)
    rest = (numbers.is_null() & text.is_not_null()).arg_true()
    if not len(rest):
        return numbers
    written = text.gather(rest)
    bare = written.str.replace(r"\s*\p{Sc}\s*", "").str.replace(
        r"^\((.*)\)(%?)$|^([\d.,]+)-$", "-$1$2$3"
    )
    # Beside no price or fraction, 3M is more likely a name or a term than three million.
    scales = "%KMBT" if written.str.contains(r"\p{Sc}|\d[.,]\d").any() else "%"
    powers = bare.str.extract(f"([{scales}])$").replace_strict(_SCALES, default=0)
    values = parsed(bare.str.replace(rf"\s*[{scales}]$", ""), comma)
    # Dividing by 100 rounds as the written fraction does, where multiplying by 0.01 does not.
    scaled = values * 10.0 ** powers.clip(0, None) / 10.0 ** (-powers).clip(0, None)
    return numbers.scatter(rest, scaled)


def unread_amounts(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """`unread`, for what `amounts` gave."""
    return (unread(text, numbers) & ~text.str.contains(_NO_AMOUNT)).fill_null(False)


def numbers_if_all(cells: pl.Series) -> pl.Series:
    """A CSV file's column as numbers if every cell is one, and otherwise as it stands.

    >>> [numbers_if_all(pl.Series(["7", x])).to_list() for x in ("-1", "-0.5", "NA", "0700")]
    [[7, -1], [7.0, -0.5], [7, None], ['7', '0700']]
    """
    if cells.dtype != pl.String:
        return cells
    text = unnamed(cells)
    is_number = text.str.contains(PLAIN_NUMBER)
    if not is_number.any() or not (is_number | text.str.to_lowercase().is_in(_EMPTY)).all():
        return cells
    text = text.set(~is_number.fill_null(False), None)
    return text.cast(pl.Float64 if text.str.contains("[.eE]").any() else pl.Int64).alias(cells.name)


def clock_seconds(text: pl.Series) -> pl.Series:
    clock = text.str.replace(r"^(\d\d?:\d\d)$", "$1:00").str.to_time("%H:%M:%S%.f", strict=False)
    return clock.cast(pl.Int64) / 1e9


def unread(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Which cells gave no number, though they are not empty."""
    return numbers.is_null() & ~text.str.to_lowercase().is_in(_EMPTY)


def has_decimal_comma(text: pl.Series) -> bool:
    """Whether some cell has a comma that cannot be a thousands mark, as in 0,5 or 1,25."""
    return unnamed(text).str.contains(_DECIMAL_COMMA).any()


def has_decimal_point(text: pl.Series) -> bool:
    """The same for a point, as in 0.5 or 1.25."""
    return text.str.contains(_DECIMAL_POINT).any()
