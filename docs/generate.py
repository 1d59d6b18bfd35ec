"""Write the reference pages that the code determines. `make docs` runs this; a test checks it."""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import tapereader as tr
from tapereader.auction import recipes as auction_recipes
from tapereader.auction.features.default import GROUPS, present
from tapereader.auction.features.history import LONGEST_WINDOW, SUMMARIES
from tapereader.auction.features.published import published_features
from tapereader.cli.commands import app
from tapereader.identify import recipes as identify_recipes

NOTICE = "<!-- Made by `make docs`. Edit the code, not this page. -->"
INTERNAL = ("as_candidate", "as_served", "from_stored", "is_past", "keep_state", "take", "take_day")


def commands(command=None, name="tapereader"):
    if command is None:
        yield "# Commands\n"
        yield (
            "Results go to standard output, and notes and progress to standard"
            " error. The exit status"
        )
        yield "is 2 for bad input, 1 for a failure such as a full disk, and 130 after Ctrl-C."
        command = typer.main.get_command(app)
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from commands(inner, f"{name} {word}")
        return
    arguments = [
        it.metavar or it.name.upper() for it in command.params if it.param_type_name == "argument"
    ]
    yield (
        f"\n## `{' '.join([name, *arguments])}`\n\n{command.help}"
        "\n\n| option | meaning | default |\n|---|---|---|"
    )
    for option in command.params:
        if option.param_type_name == "option":
            usage = " ".join([*option.opts, *option.secondary_opts, option.metavar or ""]).strip()
            default = (
                "required"
                if option.required
                else ""
                if option.default is None or option.default is False
                else option.default
            )
            yield _row(f"`{usage}`", option.help, default)


def python():
    yield (
        "# Python\n\n`import tapereader as tr`. Data may be paths, or pandas,"
        " Polars or Arrow frames."
    )
    public = {name: getattr(tr, name) for name in tr.__all__ if name[0] != "_"}
    for name, item in public.items():
        made_by_us = name in ("Formula", "LiveSession", "Result", "Snapshots", "Windows")
        plain = made_by_us or name.endswith(("Error", "Warning"))
        yield f"\n## `{name}{'' if plain else _signature(item)}`\n\n{_about(item)}"
        members = inspect.getmembers(item) if inspect.isclass(item) else []
        lines = [
            " ".join([f"- `{member}{_signature(it) if callable(it) else ''}`", *_about(it).split()])
            for member, it in members
            if member[0] != "_"
            and member not in INTERNAL
            and (_about(it) or member in ("fit", "save", "get_params", "set_params"))
            and getattr(getattr(it, "fget", it), "__module__", "").startswith("tapereader")
        ]
        yield from ["", *lines] if lines else []


def features():
    yield "# Auction features\n"
    yield (
        "Each formula stands beside its name in"
        " `src/tapereader/auction/features/`. A number at the end of"
    )
    yield (
        "a name counts instants of 10 s. Lags go by the clock within a stock's"
        " day, and are empty where that"
    )
    yield (
        "instant is absent. Division by zero is empty. Arithmetic is float64,"
        " and results are float32."
    )
    yield (
        "\n## Default\n\nPrices are in basis points. The setting `groups`"
        " chooses among all but `present`.\n"
    )
    yield "| group | change sign when buying and selling swap | do not |\n|---|---|---|"
    for name, group in ({"present": present} | GROUPS).items():
        yield _row(name, *map(_names, group()))
    yield "\n## Summaries of earlier days\n"
    yield (
        "`tr.earlier(summary, days)` is a stock's median over that many days before today, up to"
        f" {LONGEST_WINDOW}. Prices are in basis points and sizes in dollars. Each summary's"
        f" definition is in `history.py`: {_names(SUMMARIES)}."
    )
    early = published_features(0)
    yield f"\n## Published\n\nIn every version: {_names(early)}."
    added = [name for name in published_features() if name not in early]
    yield f"\nAdded in versions 2 and 3: {_names(added)}."


def settings():
    yield "# Settings\n"
    yield (
        "Change one with `--set KEY=VALUE`, many with `--config FILE.toml` (a"
        " `key = value` on each line), or"
    )
    yield "pass `settings={...}` in Python. Lists are written with commas."
    for job, recipes in (
        ("Auction", auction_recipes.RECIPES),
        ("Identify", identify_recipes.RECIPES),
    ):
        yield f"\n## {job}\n"
        yield _row("setting", "meaning", *recipes)
        yield "|---" * (2 + len(recipes)) + "|"
        for field in dataclasses.fields(recipes["default"]):
            if field.metadata:
                values = [getattr(recipe, field.name) for recipe in recipes.values()]
                shown = [", ".join(it) if isinstance(it, tuple) else it for it in values]
                choices = f" ({', '.join(it)})" if (it := field.metadata["choices"]) else ""
                yield _row(f"`{field.name}`", field.metadata["about"] + choices, *shown)


def pages():
    return {
        Path(__file__).with_name(f"{page.__name__}.md"): "\n".join([NOTICE, *page(), ""])
        for page in (commands, python, features, settings)
    }


def _row(*cells):
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def _names(names):
    return ", ".join(f"`{name}`" for name in names)


def _about(item):
    text = inspect.cleandoc(item.__doc__ or "")
    return re.sub(r"^(>>> .*)", r"```pycon\n\1\n```", text, flags=re.DOTALL | re.MULTILINE)


def _signature(function):
    signature = inspect.signature(function)
    bare = [
        it.replace(annotation=it.empty) for it in signature.parameters.values() if it.name != "self"
    ]
    return str(inspect.Signature(bare))


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
