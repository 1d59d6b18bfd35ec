"""Arguments and options that several commands share. Paths are text, as they may be URLs."""

from itertools import takewhile
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from tapereader.errors import InputError


class _Group(TyperGroup):
    """Refuses an option that is given twice, of which the parser would keep only the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not isinstance(command, TyperGroup):
            _refuse_repeats(command.params, rest)
        return name, command, rest


def _refuse_repeats(parameters: list[Any], arguments: list[str]) -> None:
    options = (it for it in parameters if isinstance(it, TyperOption) and not it.is_flag)
    with_values = {spelling: option for option in options for spelling in option.opts}
    values: dict[str, str] = {}
    words = takewhile(lambda word: word != "--", arguments)
    for word in words:
        spelling, equals, value = word.partition("=")
        if option := with_values.get(spelling):
            value = value if equals else next(words, "")
            if values.setdefault(option.opts[0], value) != value and not option.multiple:
                first = values[option.opts[0]]
                raise InputError(
                    f'{spelling} takes one value, and was given "{first}" and "{value}".'
                )


def group(about: str) -> typer.Typer:
    """A group of commands, with plain help: drawing it with Rich would double its time."""
    return typer.Typer(
        cls=_Group,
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
    str, typer.Option("--device", metavar="auto|cpu|cuda|mps", help="Where PyTorch networks run.")
]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="Share work over a Dask cluster.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress or notes.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one of the recipe's settings."),
]
Config = Annotated[
    str | None,
    typer.Option("--config", metavar="FILE.toml", help="Read settings from a TOML file."),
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
OutModel = Annotated[
    str | None, typer.Option(metavar="DIR", help="Save here, and leave --model as it is.")
]
