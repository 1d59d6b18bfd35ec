"""What all of identify's results have in common."""

from dataclasses import replace

from tapereader.report.layout import Layout
from tapereader.result import Result
from tapereader.tables import Windows
from tapereader.version import __version__


def finished(result: Result, windows: Windows) -> Result:
    """`result` with its report page, and a record of the `windows` that it is about."""
    simulated = windows.origin.simulated
    record = {"data": windows.name, "windows": len(windows), "length": windows.length}
    record |= {"simulated": simulated, "version": __version__} | result.record
    notes = (*result.notes, "The data is simulated.") if simulated else result.notes
    return replace(result, layout=_layout, record=record, notes=notes)


def _layout(result: Result) -> Layout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.identify.evaluation.pages import LAYOUTS

    return LAYOUTS[result.kind](result)
