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
from tapereader.market.spec import AuctionSpec

NOTICE = "<!-- Made by `make docs`. Edit the code, not this page. -->"
INTERNAL = ("as_candidate", "as_served", "from_stored", "is_past", "keep_state", "take", "take_day")
_ARGS = r"Args:(\n    .*)+"
NOT_CALLED_BY_USERS = ("DataWarning", "Formula", "InputError", "Result", "Snapshots", "Windows")

COMMANDS = """\
This page lists every command and option. [Results](results.md) lists the keys that `--json` prints,
and the columns of the files that the commands write.

`DATA` is one or more [files or folders](tables.md#files), and `SOURCE` is a vendor's
[raw files](feeds.md). A `DAY` is a date or a day number, as the data has them.

Results go to standard output. Notes and progress go to standard error.

| exit status | meaning |
|---|---|
| 0 | The command succeeded. |
| 1 | Something failed, such as a write to a full disk. |
| 2 | The input or an option was refused. |
| 3 | `auction status` found that the model has decayed. |
| 130 | You pressed Ctrl-C. |"""

PYTHON = """\
This page lists everything that `import tapereader as tr` gives you. Wherever a function takes data,
you may give paths, or a pandas, Polars or Arrow frame. A frame comes back in the library that
yours came in.

[Tables](tables.md) describes the inputs, [Settings](settings.md) the values that `settings` can
change, and [Results](results.md) the keys and tables of each `Result`."""

FEATURES = """\
This page names the features that each auction recipe computes. To add your own, see
[the walkthrough](walkthrough-features.md).

- A number at the end of a name counts steps of 10 s, so `wap_change_6` is the wap's change over
  60 s.
- A lag goes by the clock, within one stock's day. It is empty if the stock had no row at that time.
- Division by zero gives an empty value.
- Arithmetic is in float64, and the results are float32.

## Default

Prices are in basis points. The group `present` is always used, and the setting `groups` chooses
among the others. A directional feature changes sign when buying and selling swap places, and a
symmetric one does not. Each formula stands beside its name in
`src/tapereader/auction/features/default.py`.
"""

SUMMARY_MEANINGS = {
    "spread": "the mean spread, in basis points",
    "tick": "the smallest change of the bid or the ask, in basis points",
    "volatility": "the mean absolute change of the wap over 10 s, in basis points",
    "quoted_size": "the mean of the bid size plus the ask size, in dollars",
    "imbalance_size": "the mean size of the imbalance, in dollars",
    "opening_size": "the matched size at second 0, in dollars",
    "closing_size": "the last matched size up to second 540, in dollars",
    "growth": "`closing_size` divided by `opening_size`",
    "late_growth": "`closing_size` divided by the matched size at second 290",
    "closing_price": "the last wap up to second 540, in dollars; empty without `opening_wap`",
}

SETTINGS = """\
A recipe is a named set of settings. This page gives each setting's meaning, and its value in each
recipe. There are three ways to change one:

- On the command line, give `--set KEY=VALUE`. Separate the items of a list with commas.
- Give `--config FILE.toml`, where the file has a `key = value` on each line.
- In Python, pass `settings={"key": value}`."""


def commands(command=None, name="tapereader"):
    if command is None:
        yield "# Commands\n"
        yield COMMANDS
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
    yield "# Python\n"
    yield PYTHON
    public = {name: getattr(tr, name) for name in tr.__all__ if name[0] != "_"}
    for name, item in public.items():
        yield f"\n## `{name}`\n"
        if name not in NOT_CALLED_BY_USERS:
            yield f"`tr.{name}{_signature(item)}`\n"
        yield _about(item)
        members = inspect.getmembers(item) if inspect.isclass(item) else []
        lines = [
            _member(name, member)
            for name, member in members
            if name[0] != "_"
            and name not in INTERNAL
            and member.__doc__
            and getattr(getattr(member, "fget", member), "__module__", "").startswith("tapereader")
        ]
        yield from ["", *lines] if lines else []


def features():
    yield "# Auction features\n"
    yield FEATURES
    yield "| group | directional | symmetric |\n|---|---|---|"
    for name, group in ({"present": present} | GROUPS).items():
        yield _row(name, *map(_names, group(AuctionSpec())))
    yield "\n## Summaries of earlier days\n"
    yield (
        "Each finished day is reduced to these summaries. In a formula, `tr.earlier(summary, days)`"
        f"\nis a stock's median over that many days before today, up to {LONGEST_WINDOW}."
    )
    yield "\n| summary | for one stock's day |\n|---|---|"
    yield from (_row(f"`{name}`", SUMMARY_MEANINGS[name]) for name in SUMMARIES)
    early = published_features(0)
    yield "\n## Published\n"
    yield "These are the features of [the published recipe](recipes.md#auction). Their formulas are"
    yield "in `src/tapereader/auction/features/published.py`."
    yield f"\nIn every version: {_names(early)}."
    added = [name for name in published_features() if name not in early]
    yield f"\nAdded in versions 2 and 3: {_names(added)}."


def settings():
    yield "# Settings\n"
    yield SETTINGS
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


def parameter_meanings(item):
    """What the `Args:` section of a docstring says of each parameter."""
    section = re.search(_ARGS, inspect.cleandoc(item.__doc__ or ""))
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section[0] if section else "", re.M)
    return {name: " ".join(meaning.split()) for name, meaning in entries}


def _parameter_table(item):
    meanings, rows = parameter_meanings(item), ["| parameter | default | meaning |\n|---|---|---|"]
    for name, it in inspect.signature(item).parameters.items():
        default = "required" if it.default is it.empty else f"`{it.default!r}`"
        if it.kind is it.VAR_KEYWORD:
            rows.append(_row(f"`**{name}`", "", meanings[name]))
        else:
            rows.append(_row(f"`{name}`", default, meanings[name]))
    return "\n".join(rows)


def _about(item):
    text = re.sub(_ARGS, lambda _: _parameter_table(item), inspect.cleandoc(item.__doc__ or ""))
    return re.sub(r"^(>>> .*)", r"```pycon\n\1\n```", text, flags=re.DOTALL | re.MULTILINE)


def _member(name, member):
    """An item of a list, with one under it for each parameter that is described."""
    about = " ".join(re.sub(_ARGS, "", inspect.cleandoc(member.__doc__)).split())
    meanings = (f"\n  - `{name}`: {text}" for name, text in parameter_meanings(member).items())
    return f"- `{name}{_signature(member) if callable(member) else ''}`: {about}{''.join(meanings)}"


def _signature(function):
    signature = inspect.signature(function)
    bare = [
        it.replace(annotation=it.empty) for it in signature.parameters.values() if it.name != "self"
    ]
    return str(inspect.Signature(bare))


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
