"""The result of an evaluation: its candidates' scores side by side, and a headline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tapereader.identify.evaluation.profiles import profile_tables
from tapereader.identify.evaluation.results import finished
from tapereader.identify.evaluation.scorecard import WindowScores
from tapereader.identify.predictions import key_columns
from tapereader.identify.profile import warn_of_drift
from tapereader.io.tabular.ids import typed_ids
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Windows


@dataclass(frozen=True)
class Trial:
    """Candidates' scores on the same windows. `scored` are those of the last fold."""

    scored: Windows
    cards: dict[str, WindowScores]
    subject: str  # the first candidate, as the headline calls it
    described: str  # the scored windows, likewise
    caveat: str | None  # what the headline must add
    about: dict[str, Any]  # further keys for each candidate's summary
    notes: list[str | None]
    record: dict[str, Any]


def verdict(trial: Trial, windows: Windows, by: Sequence[str], compute: Compute) -> Result:
    cards, notes = trial.cards, list(trial.notes)
    (name, first), *others = cards.items()
    own_tables = {name: card.tables for name, card in cards.items()}
    summary = {name: card.figures | trial.about for name, card in cards.items()}
    for candidate, card in cards.items() if by else ():
        groups = pl.concat(card.by_group(column) for column in by)
        own_tables[candidate] = card.tables | {"groups": groups}
        summary[candidate]["groups"] = groups.to_dicts()
    tables = {"scores": _scores(cards)} | _stacked(own_tables)
    gains = [(name, other, *first.gain_over(card)) for other, card in others]
    schema = {"recipe": str, "against": str, "gain": float, "low": float, "high": float}
    tables["comparison"] = pl.DataFrame(gains, schema, orient="row")
    unseen = first.figures["unseen_stock_windows"]
    if unseen:
        notes.append(f"{unseen:,} windows are of stocks never trained on; they count as wrong.")
    if "changes" in first.tables:
        changes = first.tables["changes"]
        if trial.record["split"] == "regime":
            # That split chose the thinnest books, so it made whatever change there is.
            changes = changes.with_columns(drifted=False)
            tables["changes"] = tables["changes"].with_columns(drifted=False)
        warn_of_drift(windows.name, changes, labelled=True)
        tables["drift"] = changes.filter("drifted").drop("drifted", "aspect")
    shown = ["scores", "comparison", "folds", "groups", "drift"]
    if not others:
        shown += ["per_stock", "over_time"]
    is_flat = not others and "left_out" in trial.about
    result = Result(
        kind="identify evaluation",
        headline=_headline(trial),
        summary=summary[name] if is_flat else summary,
        tables=tables | profile_tables(trial.scored, compute),
        shown=tuple(table for table in shown if len(tables.get(table, ()))),
        notes=tuple(filter(None, notes)),
        record=trial.record,
    )
    return finished(result, windows)


def answers_table(cards: dict[str, WindowScores]) -> pl.DataFrame:
    """Each scored window's true `label`, and the stock that each candidate named."""
    first = next(iter(cards.values()))
    table = key_columns(first.index).with_columns(
        label=first.index["stock"], fold=first.rows["fold"]
    )
    for name, card in cards.items():
        suffix = f"_{name}" if len(cards) > 1 else ""
        named = typed_ids(card.rows["named"]).alias(f"stock{suffix}")
        table = table.with_columns(named, card.rows["confidence"].alias(f"probability{suffix}"))
    return table


def _stacked(own_tables: dict[str, dict[str, pl.DataFrame]]) -> dict[str, pl.DataFrame]:
    """Each table of all the candidates that have it."""
    parts: dict[str, list[pl.DataFrame]] = {}
    for candidate, tables in own_tables.items():
        for name, table in tables.items():
            parts.setdefault(name, []).append(table.select(pl.lit(candidate).alias("recipe"), "*"))
    return {name: pl.concat(own, how="vertical_relaxed") for name, own in parts.items()}


def _scores(cards: dict[str, WindowScores]) -> pl.DataFrame:
    rows = []
    for name, card in cards.items():
        row = {"recipe": name, "windows": card.figures["windows"]}
        for figure in ("accuracy", "confidence", "top3_accuracy", "log_loss", "calibration_error"):
            row[figure] = card.figures[figure]
            if f"{figure}_interval" in card.figures:
                row[f"{figure}_low"], row[f"{figure}_high"] = card.figures[f"{figure}_interval"]
        rows.append(row)
    return pl.DataFrame(rows).cast({pl.Null: pl.Float64})


def _headline(trial: Trial) -> str:
    (_, first), *others = ((name, card.figures) for name, card in trial.cards.items())
    low, high = first["accuracy_interval"]
    interval = f" (95% interval {low:.1%} to {high:.1%})" if np.isfinite(low) else ""
    rivals = [f"{figures['accuracy']:.1%} for {other}" for other, figures in others]
    rivals.append(f"{first['commonest_stock_accuracy']:.1%} for always naming the commonest stock")
    headline = (
        f"{trial.subject} has an accuracy of {first['accuracy']:.1%} on {first['windows']:,} "
        f"{trial.described}{interval}, against {' and '.join(rivals)}."
    )
    return " ".join(filter(None, [headline, trial.caveat]))
