"""Scoring a classifier and comparing stocks, and the report pages that show the results."""

from tapereader.report.layout import Layout
from tapereader.result import Result


def report_layout(result: Result) -> Layout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.identify.evaluation.pages import LAYOUTS

    return LAYOUTS[result.kind](result)
