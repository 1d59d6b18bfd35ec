"""What gives a stock away, in the terms of CFM's challenge: spread, order sizes, trades and so on.

Two measures answer that. A difference compares the windows' own summaries. A reliance asks the
network: it is the log odds lost when one aspect of a window is taken from another stock's window.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from tapereader.errors import InputError, suggest
from tapereader.identify.evaluation.results import finished
from tapereader.identify.features.summaries import ASPECTS, amount_text
from tapereader.identify.labels import known_stocks, numbered_stocks, places_among
from tapereader.identify.model import Model, finite_outputs
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.profile import Measurements, TrainingProfile, change_text
from tapereader.identify.training.encoded import shortened
from tapereader.io.tabular.ids import id_text
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Windows, read_windows

if TYPE_CHECKING:
    from tapereader.identify.classifier import StockClassifier

# Events of the windows that the network is run on again, for each aspect and each length.
SAMPLED_EVENTS = 100_000
DONORS, FEWEST_WINDOWS = 100, 5
Id = str | int

_DIFFERENCE = "A difference is in standard deviations of one stock's windows."
_RELIANCE = "A reliance is the log odds lost when that aspect is taken from another stock's window."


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
        classifier: A fitted `StockClassifier`.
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
    position = None if window is None else _position(windows, window)
    study = _Study.of(model, windows, compute, needs_predictions=position is not None)
    if position is not None:
        return _one_window(study, position)
    return _since_training(study) if since_training else _apart(study, between)


@dataclass(frozen=True)
class _Study:
    """Measured windows. Without labels, they carry their predicted stocks."""

    model: Model
    windows: Windows
    compute: Compute
    measured: Measurements
    predicted: np.ndarray | None
    is_labelled: bool

    @classmethod
    def of(
        cls, model: Model, windows: Windows, compute: Compute, needs_predictions: bool
    ) -> _Study:
        is_labelled = "stock" in windows.index.columns
        if is_labelled and not needs_predictions:
            return cls(model, windows, compute, model.measurements(windows, compute), None, True)
        measured, predicted = Measurements(windows, model.units), np.empty(len(windows), np.int64)
        for positions, logits, _ in model.measured_outputs(measured, compute):
            predicted[positions] = logits.argmax(axis=1)
        if not is_labelled:
            windows = read_windows(windows, np.array(model.stocks)[predicted])
        return cls(model, windows, compute, measured, predicted, is_labelled)

    def inputs(self, positions: np.ndarray, lengths: Sequence[int] = ()) -> list[np.ndarray]:
        """Those of whole windows come last."""
        chosen, model = self.windows.take(positions), self.model
        return shortened(chosen, [*lengths, chosen.length], model.units, model.recipe)

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.model.config, self.model.members, self.compute)

    def log_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        logits, _ = finite_outputs(self.ensemble, inputs, self.windows.name)
        return self.model.log_probabilities(logits, inputs.shape[1])

    def log_odds(self, inputs: np.ndarray, donors: np.ndarray, stocks: np.ndarray) -> np.ndarray:
        """For each aspect, the mean log odds of `stocks` once that aspect is the donors'."""
        means = []
        for aspect in ASPECTS:
            columns, swapped = self.model.recipe.encoding.aspects[aspect], inputs.copy()
            swapped[..., columns] = donors[..., columns]
            logs = self.log_probabilities(swapped)
            is_own = np.arange(logs.shape[1]) == stocks[:, None]
            means.append(np.mean(logs[is_own] - logsumexp(logs, axis=1, b=~is_own)))
        return np.array(means)

    def result(self, headline: str, tables: dict[str, pl.DataFrame], *notes: str) -> Result:
        if not self.is_labelled:
            notes = *notes, "Without labels, each window counts as the stock that the model names."
        result = Result(
            kind="identify explanation",
            headline=headline,
            summary={"windows": len(self.windows)} | {k: it.to_dicts() for k, it in tables.items()},
            tables=tables,
            shown=tuple(tables),
            notes=notes,
            record={"recipe": self.model.recipe_name, "trained_on": self.model.history.data},
        )
        return finished(result, self.windows)


def _apart(study: _Study, between: str | Sequence[Id] | None) -> Result:
    names, stocks = numbered_stocks(study.windows)
    profile, counts = (
        TrainingProfile.of(study.measured, stocks, np.ones(len(stocks))),
        np.bincount(stocks),
    )
    chosen = np.flatnonzero(counts >= FEWEST_WINDOWS)
    if between is not None:
        chosen = _pair(study.windows, between, names, counts)
    elif len(chosen) < 2:
        raise InputError(
            f"{study.windows.name} needs {FEWEST_WINDOWS} windows of each of two stocks."
        )
    means = profile.means[chosen]
    # The typical gap between two of these stocks, which for a pair is the gap itself.
    gaps = np.sqrt(2) * means.std(axis=0, ddof=1) / profile.deviations
    sides = {"lowest": means.min(axis=0), "highest": means.max(axis=0)}
    if between is not None:
        sides = {f"stock_{names[stock]}": own for stock, own in zip(chosen, means, strict=True)}
    inputs = _described(study, sides).with_columns(difference=gaps)
    inputs = inputs.sort("difference", descending=True, maintain_order=True)
    aspects = inputs.group_by("aspect", maintain_order=True).agg(pl.first("input", "difference"))
    tables = {"aspects": aspects, "inputs": inputs} | _as_the_network_sees(
        study, np.isin(stocks, chosen), aspects
    )
    lead = inputs.row(0, named=True)
    low, high = (amount_text(lead[side], lead["unit"]) for side in sides)
    who, values = f"These {len(chosen):,} stocks", f"runs from {low} to {high}"
    if between is not None:
        who, values = (
            f"Stocks {names[chosen[0]]} and {names[chosen[1]]}",
            f"is {low} against {high}",
        )
    headline = f"{who} differ most in their {lead['aspect']}: the {lead['input']} {values}."
    return study.result(headline, tables, _DIFFERENCE, _RELIANCE)


def _as_the_network_sees(
    study: _Study, is_chosen: np.ndarray, aspects: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """Reliances and accuracy by length, if the model knows at least two of the chosen stocks."""
    random, length = np.random.default_rng(0), study.windows.length
    truth = known_stocks(study.model.stocks, study.windows)
    sample = random.permutation(np.flatnonzero(is_chosen & (truth >= 0)))
    sample = sample[: max(DONORS, SAMPLED_EVENTS // length)]
    sample = sample[np.argsort(truth[sample], kind="stable")]
    stocks = truth[sample]
    if len(np.unique(stocks)) < 2:
        return {}
    lengths = [length >> n for n in range(length.bit_length() - 1, 0, -1)]
    *short, inputs = study.inputs(sample, lengths)
    # Any swap costs something, so a swap within the stock is the control.
    first = np.searchsorted(stocks, stocks)
    own = np.searchsorted(stocks, stocks, side="right") - first
    same = first + random.integers(own)
    other = (first + own + random.integers(len(stocks) - own)) % len(stocks)
    kept, lost = (study.log_odds(inputs, inputs[it], stocks) for it in (same, other))
    reliance = pl.col("aspect").replace_strict(ASPECTS, (kept - lost).round(4).tolist())
    scores = []
    for part in (*short, inputs):
        logs = study.log_probabilities(part)
        scores.append(
            (part.shape[1], np.mean(logs.argmax(axis=1) == stocks), np.exp(logs.max(axis=1)).mean())
        )
    columns = ["events", "accuracy" if study.is_labelled else "agreement", "confidence"]
    return {
        "aspects": aspects.with_columns(reliance=reliance),
        "by_events": pl.DataFrame(scores, columns, orient="row"),
    }


def _one_window(study: _Study, position: int) -> Result:
    model, random = study.model, np.random.default_rng(0)
    (own,) = study.inputs(np.array([position]))
    logs = study.log_probabilities(own)[0]
    best, second = np.argsort(-logs, kind="stable")[:2]
    sides = {"window": study.measured.summaries[position]}
    aspects, notes = pl.DataFrame({"aspect": ASPECTS}), []
    if profile := model.profile:
        sides |= {f"stock_{model.stocks[it]}": profile.means[it] for it in (best, second)}
    inputs = _described(study, sides)
    if profile:
        near, far = (profile.residuals(sides["window"], it) ** 2 for it in (best, second))
        inputs = inputs.with_columns(evidence=(far - near) / 2).sort("evidence", descending=True)
        aspects = inputs.group_by("aspect", maintain_order=True).agg(pl.sum("evidence"))
        notes.append("Evidence is the log odds of the stock named against the next, by summaries.")
    assert study.predicted is not None
    others = np.flatnonzero(study.predicted != best)
    if len(others) >= FEWEST_WINDOWS:
        (donors,) = study.inputs(random.choice(others, DONORS))
        kept = logs[best] - logsumexp(np.delete(logs, best))
        lost = study.log_odds(own.repeat(DONORS, axis=0), donors, np.full(DONORS, best))
        aspects = aspects.with_columns(
            reliance=pl.col("aspect").replace_strict(ASPECTS, (kept - lost).round(4).tolist())
        )
        notes.append(_RELIANCE)
    elif not profile:
        raise InputError(
            f"this model needs other stocks' windows in {study.windows.name} to compare with."
        )
    aspects = aspects.sort(aspects.columns[-1], descending=True)
    lead = inputs.filter(aspect=aspects["aspect"][0]).row(0, named=True)
    headline = (
        f"Window {study.windows.index['obs_id'][position]} is named {model.stocks[best]} with "
        f"probability {np.exp(logs[best]):.1%}, ahead of {model.stocks[second]} with "
        f"{np.exp(logs[second]):.1%}, mostly for its {lead['aspect']}: the {lead['input']} is "
        f"{amount_text(lead['window'], lead['unit'])}."
    )
    return study.result(headline, {"aspects": aspects, "inputs": inputs}, *notes)


def _since_training(study: _Study) -> Result:
    model, windows = study.model, study.windows
    if model.profile is None:
        raise InputError("this model keeps no profile of its training. Train it anew to have one.")
    if not model.is_comparable(windows):
        raise InputError(
            f"{windows.name} needs windows of about {model.history.length} events, as in training."
        )
    stocks = known_stocks(model.stocks, windows)
    if (stocks < 0).all():
        raise InputError(f"the model knows none of the stocks in {windows.name}.")
    changes = model.profile.changes(
        study.measured.summaries, stocks, study.measured.columns, study.is_labelled
    )
    aspects = changes.group_by("aspect", maintain_order=True).agg(
        pl.first("input", "deviations", "drifted")
    )
    rows = []
    for own in np.split(np.argsort(stocks, kind="stable"), np.bincount(stocks + 1).cumsum()[:-1])[
        1:
    ]:
        if len(own) >= FEWEST_WINDOWS:
            most = model.profile.changes(
                study.measured.summaries[own], stocks[own], study.measured.columns
            )
            rows.append(
                {"stock": windows.index["stock"][int(own[0])], "windows": len(own)}
                | most.drop("aspect", "drifted").row(0, named=True)
            )
    lead = changes.row(0, named=True)
    headline = (
        f"Since training, the market has changed most in its {lead['aspect']}: {change_text(lead)}."
    )
    if not lead["drifted"]:
        headline = "No input has drifted across the market since training."
    tables = {"aspects": aspects, "inputs": changes} | (
        {"stocks": pl.DataFrame(rows)} if rows else {}
    )
    return study.result(
        headline, tables, "Deviations are standard deviations of one stock's windows."
    )


def _described(study: _Study, sides: dict[str, np.ndarray]) -> pl.DataFrame:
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


def _pair(
    windows: Windows, between: str | Sequence[Id], names: list[str], counts: np.ndarray
) -> np.ndarray:
    given = between.split(",") if isinstance(between, str) else [str(it) for it in between]
    places = places_among(names, pl.Series(given, dtype=pl.String))
    for name, place in zip(given, places, strict=True):
        if place < 0:
            raise InputError(f'{windows.name} has no stock "{name}". {suggest(name, names[:50])}')
        if counts[place] < FEWEST_WINDOWS:
            raise InputError(f"{windows.name} has fewer than {FEWEST_WINDOWS} windows of {name}.")
    if len(set(places)) != 2 or len(places) != 2:
        raise InputError(f'between is "{between}". Give two stocks, such as AAPL,MSFT.')
    return places
