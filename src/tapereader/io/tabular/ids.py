"""Stock and window ids match by their text: 7, "7" and 7.0 are one id, and "0700" is another."""

from collections.abc import Iterable

import polars as pl

_INTEGER = r"^(0|-?[1-9]\d{0,17})$"


def id_text(ids: pl.Series) -> pl.Series:
    """Each id's canonical text, or null where it is empty.

    >>> id_text(pl.Series(["7.0", "1.2e+01", "1.25e+01", " 0700", "NA", ""])).to_list()
    ['7', '12', '1.25e+01', '0700', 'NA', None]
    """
    if ids.dtype.is_integer():
        return ids.cast(pl.String)
    if ids.dtype.is_float():
        ids = ids.cast(pl.Float64).fill_nan(None)
    text = ids.cast(pl.String).str.strip_chars().replace("", None)
    # As NumPy's savetxt and spreadsheets write a whole number. A code such as 1234E5 has no sign.
    is_scientific = text.str.contains(r"^\d(\.\d+)?[eE]\+\d\d$")
    if is_scientific.any():
        numbers = text.cast(pl.Float64, strict=False)
        is_whole = is_scientific & (numbers < 1e15) & (numbers == numbers.round())
        text = numbers.cast(pl.Int64, strict=False).cast(pl.String).zip_with(is_whole, text)
    # The apostrophe is the one that our CSV writer adds to keep a spreadsheet from calculating.
    return text.str.replace(r"^(0|-?[1-9]\d*)\.0+$", "$1").str.replace(r"^'([=+@-])", "$1")


def typed_ids(texts: pl.Series | Iterable[str]) -> pl.Series:
    """Canonical texts as integers if they all are, and otherwise as they stand."""
    series = texts if isinstance(texts, pl.Series) else pl.Series(list(texts), dtype=pl.String)
    if series.dtype == pl.Int64 and series.is_between(1 - 10**18, 10**18 - 1).all():
        return series
    series = series.cast(pl.String)
    return series.cast(pl.Int64) if series.str.contains(_INTEGER).all() else series


def compact_ids(ids: pl.Series) -> pl.Series:
    """`typed_ids(id_text(ids))`, working through each distinct id only once.

    >>> [compact_ids(pl.Series(["7", x])).to_list() for x in ("0", "07", "+7", "-7", "7.0")]
    [[7, 0], ['7', '07'], ['7', '+7'], [7, -7], [7, 7]]
    """
    if ids.dtype.is_integer():
        return ids
    if not ids.dtype.is_float():
        ids = ids.cast(pl.String)
        numbers = _plain_integers(ids)
        if numbers is not None:
            return numbers
    distinct = ids.unique()
    canonical = typed_ids(id_text(distinct))
    is_unchanged = canonical.equals(distinct, check_dtypes=True)
    return ids if is_unchanged else ids.replace_strict(distinct, canonical)


def _plain_integers(texts: pl.Series) -> pl.Series | None:
    """The texts as integers, if none has a sign or a leading zero. Both sort before "1"."""
    if not (len(texts) and (texts[0] or "").isdecimal()):
        return None
    numbers = texts.cast(pl.Int64, strict=False)
    if numbers.has_nulls() or (numbers >= 10**18).any():
        return None
    return numbers if (texts < "1").sum() == (texts == "0").sum() else None


def id_order(text: str) -> tuple[int, str]:
    """A sort key: numbers in numeric order, then names alphabetically."""
    return (len(text), text) if text.isdigit() else (1 << 30, text)


def case_twins(ids: Iterable[str]) -> tuple[str, str] | None:
    """Two ids that differ only in letter case, if there are any.

    >>> case_twins(["aapl", "MSFT", "AAPL"])
    ('AAPL', 'aapl')
    """
    spellings: dict[str, str] = {}
    for text in sorted(ids):
        twin = spellings.setdefault(text.casefold(), text)
        if twin != text:
            return twin, text
    return None
