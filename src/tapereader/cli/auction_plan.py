"""`tapereader auction plan`: a desk's orders as child orders, scored against the close."""

from dataclasses import dataclass
from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.auction_options import Days, Own
from tapereader.cli.output import check_outputs, show

_ORDERS = typer.Option(
    "--orders", metavar="FILE", help="Orders to finish by the close: symbol, side and shares."
)
MaxShare = Annotated[
    float,
    typer.Option(
        "--max-share", metavar="0.1", help="The most of a stock's cross that its orders should be."
    ),
]
Risk = Annotated[
    float,
    typer.Option("--risk", metavar="0.1", help="The greatest chance that they turn out more."),
]


@dataclass(frozen=True)
class Planning(options.Shared):
    """The orders that a live session plans."""

    orders: Annotated[str | None, _ORDERS] = None
    max_share: MaxShare = 0.1
    risk: Risk = 0.1


@options.command
def plan(
    data: options.Data,
    orders: Annotated[str, _ORDERS],
    models: Annotated[
        list[str],
        typer.Option(
            "--model", metavar="DIR", help="A close_size model. Add a mid model to time the trades."
        ),
    ],
    *,
    max_share: MaxShare = 0.1,
    risk: Risk = 0.1,
    fills: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="What the desk did, to score beside the plan."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the child orders: CSV or Parquet.")
    ] = None,
    json: options.Json = False,
    report: options.Report = None,
    days: Days,
    own: Own,
    running: options.Running,
) -> None:
    """Split orders between the cross and the quotes, and score that against the close."""
    check_outputs([*data, orders, fills, *models, *own.files], out, report)
    from tapereader.auction.plan import plan as planning
    from tapereader.execution.planner import Limits
    from tapereader.tables import write_table

    limits, loaded = Limits(max_share, risk), own.models(models)
    table = days.read_all(data, *loaded.values())
    chosen = days.chosen(table)
    result = planning.plan(table, chosen, orders, loaded, limits, fills, running.compute)
    if out:
        write_table(result.tables["children"], out)
    show(result, json, report)
