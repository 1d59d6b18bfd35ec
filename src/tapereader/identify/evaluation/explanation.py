"""What gives a stock away, in the terms of CFM's challenge: spread, order sizes, trades and so on.

Two measures answer that. A difference compares the windows' own summaries. A reliance asks the
network: it is the log odds lost when one aspect of a window is taken from another stock's window.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from tapereader.errors import InputError, suggest
from tapereader.identify.evaluation import noise
from tapereader.identify.evaluation.noise import FEWEST_WINDOWS
from tapereader.identify.evaluation.results import listed
from tapereader.identify.evaluation.study import Study
from tapereader.identify.features.summaries import ASPECTS, amount_text
from tapereader.identify.labels import known_stocks, numbered_stocks, places_among
from tapereader.identify.model import Model
from tapereader.identify.profile import TrainingProfile, change_text
from tapereader.io.tabular.ids import id_text
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Windows, read_windows

if TYPE_CHECKING:
    from tapereader.identify.classifier import StockClassifier

DONORS = 100
Id = str | int

_DIFFERENCE = "A difference is in standard deviations of one stock's windows."
_RELIANCE = "A reliance is the log odds lost when that aspect is taken from another stock's window."
_DEVIATIONS = "Deviations are standard deviations of one stock's windows."
_ALL_LEARNT = "The model trained on all of these windows."


def explain_identify(
    data: Data | Windows,
    classifier: StockClassifier,
    labels: Data | ArrayLike | None = None,
    *,
    window: Id | None = None,
    between: str | Sequence[Id] | None = None,
    since_training: bool = False,
) -> Result:
    """What tells the stocks in `data` apart, and how accuracy grows with the number of events.

    Give at most one of `window`, `between` and `since_training` to ask another question.

    Args:
        data: The windows.
        classifier: A fitted `StockClassifier`. Windows that it trained on are left out.
        labels: Each window's stock, as `read_windows` takes it. None uses a `stock` column. Without
            either, each window counts as its predicted stock.
        window: An `obs_id`. Explain why that window got its answer.
        between: Two stocks. Explain what tells just those two apart.
        since_training: Show how the windows have changed since the classifier was trained.
    """
    windows = read_windows(data, labels)
    return explain(classifier._model, windows, classifier._here, window, between, since_training)


def explain(
    model: Model,
    windows: Windows,
    compute: Compute,
    window: Id | None,
    between: str | Sequence[Id] | None,
    since_training: bool,
) -> Result:
    if (window is not None) + (between is not None) + since_training > 1:
        raise InputError("give only one of window, between and since_training.")
    if window is not None:
        position = _position(windows, window)
        return _one_window(Study.of(model, windows, compute, 0, predict=True), position)
    is_learnt = model.has_learnt(windows, compute)
    is_all_learnt = bool(is_learnt.all())
    if not is_all_learnt:
        windows = windows.take(~is_learnt)
    study = Study.of(model, windows, compute, len(is_learnt) - len(windows))
    if since_training:
        return _since_training(study, is_all_learnt)
    return _apart(study, between, is_all_learnt)


def _apart(study: Study, between: str | Sequence[Id] | None, is_learnt: bool) -> Result:
    names, stocks = numbered_stocks(study.windows)
    chosen = _chosen(study, between, names, np.bincount(stocks))
    means, is_chosen = study.stock_means[:, chosen], np.isin(stocks, chosen)
    deviations = TrainingProfile.of(study.measured, stocks, np.ones(len(stocks))).deviations
    # The typical gap between two of these stocks, which for a pair is the gap itself.
    gaps = np.sqrt(2) * means.std(axis=1, ddof=1) / deviations
    sides = {"lowest": means[0].min(axis=0), "highest": means[0].max(axis=0)}
    who, extent = f"These {len(chosen):,} stocks", "runs from {} to {}"
    if between is not None:
        sides = {f"stock_{names[stock]}": own for stock, own in zip(chosen, means[0], strict=True)}
        who, extent = f"Stocks {names[chosen[0]]} and {names[chosen[1]]}", "is {} against {}"
    differences, differ = noise.with_interval("difference", gaps, least=0), noise.differ(means)
    # A gap is never below zero, so its own spread cannot show that it is only noise.
    differences["difference_low"] = np.where(differ, differences["difference_low"], 0.0)
    varies = np.ptp(study.measured.summaries[is_chosen], axis=0) > 0
    inputs = _described(study, sides).with_columns(**differences, varies=varies)
    ranked = inputs.sort("difference", "varies", descending=True, maintain_order=True)
    aspects = _by_aspect(ranked, *differences)
    tables = {"aspects": aspects, "inputs": ranked}
    notes = [_DIFFERENCE, f"{_ALL_LEARNT} So its reliances and accuracy are not given."]
    if not is_learnt:
        tables |= study.as_the_network_sees(is_chosen)
        notes = [_DIFFERENCE]
    if "by_events" in tables:
        tables["aspects"] = aspects.join(tables["aspects"], "aspect", maintain_order="left")
        notes.append(_RELIANCE)
    leading = _leading(inputs, gaps, differ)
    headline = f"{who} show no difference that is beyond the noise in these windows."
    if leading:
        lead = leading[0]
        ends = (amount_text(lead[side], lead["unit"]) for side in sides)
        example = f"the {lead['input']} {extent.format(*ends)}"
        headline = f"{who} differ most in their {_aspects_text(leading)}: {example}."
    return study.result(headline, tables | {"values": study.values()}, *notes)


def _one_window(study: Study, position: int) -> Result:
    model, random = study.model, np.random.default_rng(0)
    (own,) = study.inputs(np.array([position]))
    logs = study.log_probabilities(own)[0]
    stated = np.exp(study.log_probabilities(own, model.ageing(study.windows)[position])[0])
    best, second = np.argsort(-logs, kind="stable")[:2]
    sides = {"window": study.measured.summaries[position]}
    if model.profile:
        means = model.profile.means
        sides |= {f"stock_{model.stocks[stock]}": means[stock] for stock in (best, second)}
    # `evidence` is documented, but it came from the summaries alone and could contradict the model.
    evidence = pl.lit(None, pl.Float64)
    varies = np.ptp(np.vstack([*sides.values(), study.measured.summaries]), axis=0) > 1e-6
    inputs = _described(study, sides).with_columns(evidence=evidence, varies=varies)
    aspects = _by_aspect(inputs, "evidence").drop("input")
    headline = (
        f"Window {study.windows.index['obs_id'][position]} is named {model.stocks[best]} with "
        f"probability {stated[best]:.1%}, ahead of {model.stocks[second]} with "
        f"{stated[second]:.1%}"
    )
    notes = []
    if model.has_learnt(study.windows.take([position]), study.compute).any():
        notes.append("The model trained on this window, which flatters its probability.")
    others = np.flatnonzero(study.predicted != best)
    if len(others) < FEWEST_WINDOWS:
        notes.append("To learn which aspects the answer rests on, give other stocks' windows too.")
        return study.result(f"{headline}.", {"aspects": aspects, "inputs": inputs}, *notes)
    drawn = random.choice(others, DONORS)
    (donors,) = study.inputs(drawn)
    swapped = study.log_odds(own.repeat(DONORS, axis=0), donors, np.full(DONORS, best))
    lost = logs[best] - logsumexp(np.delete(logs, best)) - swapped
    reliances = study.reliances(lost, study.stretches[drawn], np.append(drawn, position))
    table = pl.DataFrame({"aspect": ASPECTS} | noise.with_interval("reliance", reliances))
    leading = _leading(table, reliances, table["reliance_low"].to_numpy() > 0)
    if leading:
        lead = inputs.filter("varies", aspect=leading[0]["aspect"]).head(1).to_dicts()
        headline += f", mostly for its {_aspects_text(leading)}"
        headline += "".join(
            f": the {row['input']} is {amount_text(row['window'], row['unit'])}" for row in lead
        )
    aspects = aspects.join(table, "aspect").sort("reliance", "aspect", descending=True)
    return study.result(f"{headline}.", {"aspects": aspects, "inputs": inputs}, *notes, _RELIANCE)


def _since_training(study: Study, is_learnt: bool) -> Result:
    model, windows, profile = study.model, study.windows, study.model.profile
    if profile is None:
        raise InputError("this model keeps no profile of its training. Train it anew to have one.")
    if not model.is_comparable(windows):
        raise InputError(
            f"{windows.name} needs windows of about {model.history.length} events, as in training."
        )
    stocks = known_stocks(model.stocks, windows)
    known, summaries, columns = stocks >= 0, study.measured.summaries, study.measured.columns
    if not known.any():
        raise InputError(f"the model knows none of the stocks in {windows.name}.")
    residuals = profile.residuals(summaries[known], stocks[known])
    moves = noise.overall_means(study.stretches[known], residuals)
    low, high = noise.interval(moves)
    varies = np.abs(residuals).max(axis=0) > 1e-4
    ends = _described(study, {}).with_columns(
        deviations_low=low, deviations_high=high, varies=varies
    )
    changes = profile.changes(summaries, stocks, columns, study.is_labelled)
    keys = ["aspect", "input", "unit"]
    inputs = ends.select(keys).join(changes.join(ends, keys), keys, maintain_order="left")
    leading = _leading(inputs, np.abs(moves), inputs["drifted"].to_numpy() & (low * high > 0))
    headline = "No input has drifted across the market since training."
    if leading:
        headline = (
            f"Since training, the market has changed most in its {_aspects_text(leading)}: "
            f"{change_text(leading[0])}."
        )
    ranked = inputs.sort(pl.col("deviations").abs(), "varies", descending=True, maintain_order=True)
    aspects = _by_aspect(ranked, "deviations", "deviations_low", "deviations_high", "drifted")
    tables = {"aspects": aspects, "inputs": ranked}
    rows = []
    for own in np.split(np.argsort(stocks, kind="stable"), np.bincount(stocks + 1).cumsum())[1:]:
        if len(own) >= FEWEST_WINDOWS:
            most = profile.changes(summaries[own], stocks[own], columns).drop("aspect", "drifted")
            about = {"stock": windows.index["stock"][int(own[0])], "windows": len(own)}
            rows.append(about | most.row(0, named=True))
    if rows:
        tables["stocks"] = pl.DataFrame(rows)
    notes = [_DEVIATIONS, _ALL_LEARNT] if is_learnt else [_DEVIATIONS]
    return study.result(headline, tables | {"values": study.values()}, *notes)


def _leading(table: pl.DataFrame, estimates: np.ndarray, is_real: np.ndarray) -> list[dict]:
    """The best row of the leading aspect, and of each aspect within noise of it.

    `estimates` has a column for each row of `table`, and only rows that are `is_real` can lead.
    """
    rows = table.to_dicts()
    best: dict[str, int] = {}
    for place in np.argsort(-estimates[0], kind="stable"):
        if is_real[place]:
            best.setdefault(rows[place]["aspect"], place)
    places = list(best.values())
    return [rows[places[rank]] for rank in noise.leaders(estimates[:, places])] if places else []


def _aspects_text(leading: list[dict]) -> str:
    names = listed([row["aspect"] for row in leading])
    return names if len(leading) == 1 else f"{names}, which are too close to rank"


def _by_aspect(inputs: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Each aspect's first input."""
    firsts = pl.first("input", *columns)
    return inputs.group_by("aspect", maintain_order=True).agg(firsts, pl.any("varies"))


def _described(study: Study, sides: dict[str, np.ndarray]) -> pl.DataFrame:
    """A row for each summary, with its plain value on each side."""
    return pl.DataFrame(
        {"aspect": column.aspect, "input": column.name, "unit": column.unit}
        | {side: column.plain(values[place]) for side, values in sides.items()}
        for place, column in enumerate(study.measured.columns)
    )


def _position(windows: Windows, window: Id) -> int:
    found = (id_text(windows.index["obs_id"]) == id_text(pl.Series([window]))[0]).arg_true()
    if len(found) != 1:
        advice = " Give one file or day." if len(found) else ""
        raise InputError(f"{windows.name} has {len(found)} windows with obs_id {window}.{advice}")
    return found[0]


def _chosen(
    study: Study, between: str | Sequence[Id] | None, names: list[str], counts: np.ndarray
) -> np.ndarray:
    """The places of the stocks to compare."""
    data = study.windows.name + (", less its trained windows," if study.left_out else "")
    if between is None:
        if np.count_nonzero(counts >= FEWEST_WINDOWS) < 2:
            raise InputError(f"{data} needs {FEWEST_WINDOWS} windows of each of two stocks.")
        return np.flatnonzero(counts >= FEWEST_WINDOWS)
    given = between.split(",") if isinstance(between, str) else [str(name) for name in between]
    places = places_among(names, pl.Series(given, dtype=pl.String))
    for name, place in zip(given, places, strict=True):
        if place < 0:
            raise InputError(f'{data} has no stock "{name}". {suggest(name, names[:50])}')
        if counts[place] < FEWEST_WINDOWS:
            raise InputError(f"{data} has fewer than {FEWEST_WINDOWS} windows of {name}.")
    if len(set(places)) != 2 or len(places) != 2:
        raise InputError(f'between is "{between}". Give two stocks, such as AAPL,MSFT.')
    return places
