"""Arguments and options that several commands share. Paths are text, as they may be URLs."""

from typing import Annotated

import typer


def group(about: str) -> typer.Typer:
    """A group of commands, with plain help: drawing it with Rich would double its time."""
    return typer.Typer(
        help=about,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


Data = Annotated[
    list[str], typer.Argument(metavar="DATA...", help="Files or folders of CSV or Parquet.")
]
Model = Annotated[str, typer.Option("--model", metavar="DIR", help="The model folder.")]
SavedModel = Annotated[
    str | None, typer.Option("--model", metavar="DIR", help="Score this saved model.")
]
Out = Annotated[
    str, typer.Option("--out", metavar="FILE", help="The table to write: CSV or Parquet.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Report = Annotated[
    str | None, typer.Option("--report", metavar="FILE.html", help="Also write an HTML report.")
]
Seed = Annotated[
    int, typer.Option("--seed", min=0, max=2**31 - 1, metavar="N", help="The random seed.")
]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, metavar="N", help="Use at most N cores.")
]
Device = Annotated[
    str, typer.Option("--device", metavar="auto|cpu|cuda|mps", help="Where networks run.")
]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="Share work over a Dask cluster.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress or notes.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
]
Config = Annotated[
    str | None, typer.Option("--config", metavar="FILE.toml", help="Change many settings.")
]
FromDay = Annotated[str | None, typer.Option("--from", metavar="DAY", help="The first day to use.")]
UntilDay = Annotated[
    str | None, typer.Option("--until", metavar="DAY", help="The last day to use, inclusive.")
]
Checkpoints = Annotated[
    str | None,
    typer.Option(
        "--checkpoints",
        metavar="DIR",
        help="Keep unfinished work here, to resume after a kill. By default, the user's cache.",
    ),
]
