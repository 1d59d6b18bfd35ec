"""Arguments and options that several commands share. Paths are text, as they may be URLs."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import takewhile
from typing import Annotated, Any, get_type_hints

import typer
from typer.core import TyperGroup, TyperOption

from tapereader.cli.output import begin
from tapereader.errors import InputError
from tapereader.runtime.compute import Compute


class _Group(TyperGroup):
    """Refuses an option that is given twice, of which the parser would keep only the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not isinstance(command, TyperGroup):
            _refuse_repeats(command.params, rest)
        return name, command, rest


def _refuse_repeats(parameters: list[Any], arguments: list[str]) -> None:
    with_values = {
        spelling: parameter
        for parameter in parameters
        if isinstance(parameter, TyperOption) and not parameter.is_flag
        for spelling in parameter.opts
    }
    values: dict[str, str] = {}
    words = takewhile(lambda word: word != "--", arguments)
    for word in words:
        spelling, equals, value = word.partition("=")
        option = with_values.get(spelling)
        if option:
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
Checks = Annotated[
    str,
    typer.Option(
        "--checks",
        metavar="refuse|warn",
        help="What to do about data in another unit, or a column that leaks.",
    ),
]


class Shared:
    """The base of a dataclass whose fields are options. A command takes it as one parameter."""


def command(function: Callable[..., None]) -> Callable[..., None]:
    """The function as Typer needs it, with each `Shared` parameter spread into its options."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[type, list[str]]] = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        kind = parameter.annotation
        if inspect.isclass(kind) and issubclass(kind, Shared):
            hints = get_type_hints(kind, include_extras=True)
            fields = inspect.signature(kind).parameters
            groups[name] = kind, list(fields)
            parameters += [field.replace(annotation=hints[field.name]) for field in fields.values()]
        else:
            parameters.append(parameter)

    @wraps(function)
    def run(**values: Any) -> None:
        for name, (kind, fields) in groups.items():
            values[name] = kind(**{field: values.pop(field) for field in fields})
        function(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return run


@dataclass(frozen=True)
class Local(Shared):
    """For work on this machine's cores. It takes effect at once, before any library is loaded."""

    threads: Threads = None
    quiet: Quiet = False

    def __post_init__(self) -> None:
        begin(self.threads, self.quiet)

    @property
    def params(self) -> dict[str, Any]:
        """As the library's keywords."""
        return {name: value for name, value in vars(self).items() if name != "quiet"}

    @property
    def compute(self) -> Compute:
        return Compute(**self.params)


@dataclass(frozen=True)
class OnDevice(Local):
    device: Device = "auto"


@dataclass(frozen=True)
class Running(OnDevice):
    cluster: Cluster = None
