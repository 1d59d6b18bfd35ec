"""The table that `predict` gives: for each window or group, its likeliest stocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import softmax

from tapereader.errors import InputError, suggest
from tapereader.identify.matching import MOST_GROUPS, best_assignment
from tapereader.identify.model import MOST_AGEING, Model
from tapereader.identify.profile import Measurements
from tapereader.io.tabular.ids import typed_ids
from tapereader.runtime.compute import Compute
from tapereader.runtime.resources import require_memory
from tapereader.tables import Windows

UNKNOWN = "unknown"
# One stock's windows drift together, so n of them are worth n / (1 + (n - 1) * this) others.
SHARED_ERROR = 0.8
# A window is unknown when it is less familiar than all but this share of the held-out windows.
# The mean rank of many windows is steadier, so a group's threshold rises toward the second figure.
RAREST_WINDOW, RAREST_GROUP = 0.05, 0.15


@dataclass(frozen=True)
class OutputOptions:
    """What the caller wants to know of each window, or of each group of windows."""

    top: int = 1
    probabilities: bool = False
    group_by: str | None = None
    unknown: bool = False
    submission: bool = False
    match: bool = False

    def check(self, model: Model) -> None:
        if self.top < 1:
            raise InputError(f"top is {self.top}; it must be at least 1.")
        if self.submission and self != OutputOptions(submission=True):
            raise InputError(
                "a submission has only obs_id and eqt_code_cat, so it cannot also have top, "
                "probabilities, group-by, match or unknown."
            )
        if self.match and self.group_by is None:
            raise InputError("match gives each group a different stock, so it needs group-by.")
        if self.match and (self.unknown or self.top > 1):
            raise InputError(
                "match gives each group one known stock, so it takes no top or unknown."
            )
        if self.unknown and not len(model.familiarity):
            raise InputError(
                'this model held out no windows, so it cannot tell what is "unknown". '
                "Train one with hold_out above 0, as the default recipe has."
            )
        if self.unknown and UNKNOWN in model.stocks:
            raise InputError(f'this model has a stock named "{UNKNOWN}", so that answer is taken.')


@dataclass(frozen=True)
class Prediction:
    table: pl.DataFrame
    estimate: str | None  # a sentence on the accuracy to expect, unless windows were pooled


def predict(model: Model, windows: Windows, options: OutputOptions, compute: Compute) -> Prediction:
    options.check(model)
    if options.probabilities:
        require_memory(12 * len(windows) * len(model.stocks), "A table of every probability")
    if options.submission and windows.index["obs_id"].is_duplicated().any():
        raise InputError(f"{windows.name} repeats an obs_id, and a submission needs each once.")
    evidence = _evidence(model, windows, options, compute)
    if options.group_by is not None:
        return Prediction(_pooled(model, windows, options, evidence), None)
    places, parts = [], []
    confidence = np.empty((len(windows), 2))  # as it is, and were the windows long after training
    for positions, logs, familiarity in evidence:
        part = _columns(model, options, np.exp(logs), _ranks(model, familiarity) < RAREST_WINDOW)
        places.append(positions)
        aged = softmax(logs / MOST_AGEING, axis=1)
        confidence[positions] = np.column_stack([np.exp(logs.max(axis=1)), aged.max(axis=1)])
        parts.append(
            part.with_columns(novelty=_novelty(model, familiarity)) if options.unknown else part
        )
    named = pl.concat(parts)[np.argsort(np.concatenate(places))]
    table = key_columns(windows.index).hstack(named)
    if options.submission:
        table = table.select("obs_id", eqt_code_cat="stock")
    return Prediction(table, _estimate(model, windows, *confidence.mean(axis=0)))


def _estimate(model: Model, windows: Windows, confidence: float, if_aged: float) -> str:
    estimate = f"The mean confidence is {confidence:.1%}, which estimates the accuracy."
    if not model.recipe.hold_out:
        return f"The mean confidence is {confidence:.1%}, but this model was never calibrated."
    is_dated = "date" in windows.index.columns and model.span_with(windows) is not None
    if is_dated or model.history.adapted_to:
        return estimate
    return f"{estimate} If the windows are a month or more from training, expect {if_aged:.0%}."


def predicted_stocks(model: Model, windows: Windows, compute: Compute) -> pl.Series:
    return predict(model, windows, OutputOptions(), compute).table["stock"]


def key_columns(index: pl.DataFrame) -> pl.DataFrame:
    """The columns that join an answer back to its window, as separate files may repeat ids."""
    return index.select(name for name in ("obs_id", "date", "time") if name in index)


def groups_of(windows: Windows, column: str) -> tuple[pl.Series, np.ndarray]:
    """A column's distinct values in order of appearance, and each window's place among them."""
    if column not in windows.index.columns:
        choices = suggest(column, windows.index.columns)
        raise InputError(f'{windows.name} has no column "{column}" to group by. {choices}')
    values = windows.index[column]
    if values.has_nulls():
        window = windows.index.filter(values.is_null())["obs_id"][0]
        raise InputError(f"{windows.name}: window {window} has no {column}.")
    distinct = values.unique(maintain_order=True)
    return distinct, values.replace_strict(distinct, np.arange(len(distinct))).to_numpy()


Evidence = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]


def _evidence(model: Model, windows: Windows, options: OutputOptions, compute: Compute) -> Evidence:
    """Each block's positions, calibrated log probabilities, and familiarity if it is needed."""
    measured, ageing = Measurements(windows, model.units), model.ageing(windows)
    for positions, logits, embeddings in model.outputs(measured, compute):
        familiarity = np.zeros(len(positions))
        if options.unknown:
            familiarity = model.familiarity_of(logits, embeddings)
            familiarity = _within_range(model, familiarity, measured.summaries[positions])
        logs = model.log_probabilities(logits, windows.length, ageing[positions])
        yield positions, logs, familiarity


def _within_range(model: Model, familiarity: np.ndarray, summaries: np.ndarray) -> np.ndarray:
    """A network is sure that the deepest book of all is its deepest stock's, however deep it is.

    So queues one deviation beyond every stock's are at most typical, and two beyond are unknown.
    """
    if model.profile is None:
        return familiarity
    limit, typical = np.quantile(model.familiarity, [RAREST_WINDOW, 0.5])
    excess = model.profile.queues_beyond(summaries) - 1
    ceiling = np.where(excess > 0, typical - excess * (typical - limit), np.inf)
    return np.minimum(familiarity, ceiling)


def _ranks(model: Model, familiarity: np.ndarray) -> np.ndarray:
    """Among the held-out windows, from 0 to 1."""
    return np.searchsorted(model.familiarity, familiarity) / max(1, len(model.familiarity))


def _novelty(model: Model, familiarity: np.ndarray) -> np.ndarray:
    """0 for a typical held-out window, and 1 where "unknown" begins."""
    limit, typical = np.quantile(model.familiarity, [RAREST_WINDOW, 0.5])
    return (typical - familiarity) / max(typical - limit, 1e-9)


def _pooled(
    model: Model, windows: Windows, options: OutputOptions, evidence: Evidence
) -> pl.DataFrame:
    names, groups = groups_of(windows, str(options.group_by))
    counts = np.bincount(groups)
    if options.match and len(names) > min(len(model.stocks), MOST_GROUPS):
        raise InputError(
            f"{windows.name} has {len(names):,} values of {names.name}. Each can have a different "
            f"stock only if there are at most {min(len(model.stocks), MOST_GROUPS):,}."
        )
    logs, ranks = np.zeros((len(names), len(model.stocks))), np.zeros(len(names))
    for positions, block_logs, familiarity in evidence:
        np.add.at(logs, groups[positions], block_logs)
        np.add.at(ranks, groups[positions], _ranks(model, familiarity))
    # Every window's probabilities already hold the training mix, which should count only once.
    prior = np.log(model.stock_windows)
    logs = prior + (logs - counts[:, None] * prior) / (1 + (counts[:, None] - 1) * SHARED_ERROR)
    threshold = RAREST_GROUP - (RAREST_GROUP - RAREST_WINDOW) / np.sqrt(counts)
    table = _columns(model, options, softmax(logs, axis=1), ranks / counts < threshold)
    if options.match:
        # Each stock is given at most once, so its share of training says nothing here.
        stocks, margins = best_assignment(logs - prior)
        table = table.with_columns(
            stock=typed_ids(model.stocks).gather(stocks),
            probability=softmax(logs, axis=1)[np.arange(len(stocks)), stocks],
        ).insert_column(2, pl.Series("margin", margins))
    key = "group" if names.name in (*table.columns, "windows") else names.name
    return pl.DataFrame({key: names, "windows": counts}).hstack(table)


def _columns(
    model: Model, options: OutputOptions, probabilities: np.ndarray, unfamiliar: np.ndarray
) -> pl.DataFrame:
    names = typed_ids(model.stocks)
    ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, : options.top]
    columns = {}
    for place, stocks in enumerate(ranked.T):
        suffix = f"_{place + 1}" if place else ""
        columns[f"stock{suffix}"] = names.gather(stocks)
        columns[f"probability{suffix}"] = pl.Series(probabilities[np.arange(len(stocks)), stocks])
    if options.probabilities:
        for name, column in zip(model.stocks, probabilities.T, strict=True):
            columns[f"p_{name}"] = pl.Series(column)
    table = pl.DataFrame(columns)
    if not options.unknown:
        return table
    known = pl.when(pl.Series(~unfamiliar))
    return table.with_columns(
        stock=known.then(pl.col("stock").cast(pl.String)).otherwise(pl.lit(UNKNOWN)),
        probability=known.then("probability"),
    )
