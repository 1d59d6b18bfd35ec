"""Scoring and explaining forecasts, and the report pages that show the results."""

from tapereader.report.layout import PageLayout
from tapereader.result import Result


def report_layout(result: Result) -> PageLayout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.auction.evaluation.pages import LAYOUTS

    return LAYOUTS[result.kind](result)
