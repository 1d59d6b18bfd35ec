"""What all of identify's results have in common."""

from collections.abc import Sequence
from dataclasses import fields, replace

import polars as pl

from tapereader.identify.labels import origin_warning
from tapereader.report.layout import PageLayout
from tapereader.result import Result
from tapereader.tables import Windows
from tapereader.version import __version__

MOST_LISTED = 3


class TrimmedResult(Result):
    """Its text and report leave out what says nothing, though its tables keep that for programs."""

    def __repr__(self) -> str:
        return repr(self._trimmed())

    def _repr_html_(self) -> str:
        return self._trimmed()._repr_html_()

    def to_html(self) -> str:
        return self._trimmed().to_html()

    def _trimmed(self) -> Result:
        tables = {name: _telling_part(table) for name, table in self.tables.items()}
        return replace(Result(**_parts(self)), tables=tables)


def finished(result: Result, windows: Windows) -> Result:
    """`result` with its report page, and a record of the `windows` that it is about."""
    simulated = windows.origin.simulated
    record = {"data": windows.name, "windows": len(windows), "length": windows.length}
    record |= {"simulated": simulated, "version": __version__} | result.record
    notes = (*result.notes, "The data is simulated.") if simulated else result.notes
    headline = " ".join(filter(None, [result.headline, origin_warning(windows)]))
    whole = replace(result, headline=headline, layout=_layout, record=record, notes=notes)
    return TrimmedResult(**_parts(whole))


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a", "b"]), listed(list("abcde"))
    ('a and b', 'a, b, c and 2 more')
    """
    if len(names) > MOST_LISTED:
        names = [*names[:MOST_LISTED], f"{len(names) - MOST_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _parts(result: Result) -> dict:
    return {field.name: getattr(result, field.name) for field in fields(result)}


def _telling_part(table: pl.DataFrame) -> pl.DataFrame:
    if "varies" in table:
        table = table.filter("varies").drop("varies")
    optional = [name for name in ("evidence", "top3_accuracy") if name in table]
    return table.drop(name for name in optional if table[name].is_null().all())


def _layout(result: Result) -> PageLayout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.identify.evaluation.pages import LAYOUTS

    return LAYOUTS[result.kind](result)
