"""The windows that an explanation is about, and the ways of asking a network about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import logsumexp

from tapereader.identify.evaluation import noise
from tapereader.identify.evaluation.results import finished
from tapereader.identify.features.summaries import ASPECTS
from tapereader.identify.labels import known_stocks, numbered_stocks
from tapereader.identify.model import Model, finite_outputs
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.profile import Measurements
from tapereader.identify.training.encoded import shortened
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Windows, read_windows

# Events of the windows that the network is run on again, for each aspect and each length.
SAMPLED_EVENTS = 100_000
FEWEST_SAMPLED = 100


@dataclass(frozen=True)
class Study:
    """Measured windows. Without labels, they carry their predicted stocks."""

    model: Model
    windows: Windows
    compute: Compute
    measured: Measurements
    predicted: np.ndarray | None
    is_labelled: bool
    left_out: int

    @classmethod
    def of(
        cls, model: Model, windows: Windows, compute: Compute, left_out: int, predict: bool = False
    ) -> Study:
        is_labelled, predicted = "stock" in windows.index.columns, None
        if is_labelled and not predict:
            measured = model.measurements(windows, compute)
        else:
            measured = Measurements(windows, model.units)
            predicted = np.empty(len(windows), np.int64)
            for positions, logits, _ in model.measured_outputs(measured, compute):
                predicted[positions] = logits.argmax(axis=1)
        if not is_labelled:
            windows = read_windows(windows, np.array(model.stocks)[predicted])
        return cls(model, windows, compute, measured, predicted, is_labelled, left_out)

    @cached_property
    def stretches(self) -> np.ndarray:
        return noise.stretches_of(self.windows, numbered_stocks(self.windows)[1])

    @cached_property
    def stock_means(self) -> np.ndarray:
        """Estimates of each stock's mean summaries."""
        stocks = numbered_stocks(self.windows)[1]
        return noise.group_means(stocks, self.stretches, self.measured.summaries)

    def values(self) -> pl.DataFrame:
        names, stocks = numbered_stocks(self.windows)
        counts = np.bincount(stocks)
        return noise.values_table(names, counts, self.stock_means, self.measured.columns)

    def inputs(self, positions: np.ndarray, lengths: Sequence[int] = ()) -> list[np.ndarray]:
        """Those of whole windows come last."""
        chosen, model = self.windows.take(positions), self.model
        return shortened(chosen, [*lengths, chosen.length], model.units, model.recipe)

    def log_probabilities(self, inputs: np.ndarray, ageing: np.ndarray | float = 1.0) -> np.ndarray:
        logits, _ = finite_outputs(self._ensemble, inputs, self.windows.name)
        return self.model.log_probabilities(logits, inputs.shape[1], ageing)

    def log_odds(self, inputs: np.ndarray, donors: np.ndarray, stocks: np.ndarray) -> np.ndarray:
        """For each window and aspect, the log odds of `stocks` once that aspect is the donor's."""
        columns = []
        for aspect in ASPECTS:
            swapped = self.model.recipe.encoding.swapped(inputs, donors, aspect)
            logs = self.log_probabilities(swapped)
            is_own = np.arange(logs.shape[1]) == stocks[:, None]
            columns.append(logs[is_own] - logsumexp(logs, axis=1, b=~is_own))
        return np.column_stack(columns)

    def reliances(self, lost: np.ndarray, stretches: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Estimates for each aspect. One that is the same in the windows `among` has none."""
        summaries, columns = self.measured.summaries[among], self.measured.columns
        varying = {columns[place].aspect for place in np.flatnonzero(np.ptp(summaries, axis=0))}
        varies = [aspect in varying for aspect in ASPECTS]
        return np.where(varies, noise.overall_means(stretches, lost), 0.0)

    def as_the_network_sees(self, is_chosen: np.ndarray) -> dict[str, pl.DataFrame]:
        """Reliances and accuracy by length, if the model knows two of the chosen stocks."""
        random, length = np.random.default_rng(0), self.windows.length
        truth = known_stocks(self.model.stocks, self.windows)
        sample = random.permutation(np.flatnonzero(is_chosen & (truth >= 0)))
        sample = sample[: max(FEWEST_SAMPLED, SAMPLED_EVENTS // length)]
        sample = sample[np.argsort(truth[sample], kind="stable")]
        stocks, stretches = truth[sample], self.stretches[sample]
        if len(np.unique(stocks)) < 2:
            return {}
        lengths = [length >> n for n in range(length.bit_length() - 1, 0, -1)]
        parts = self.inputs(sample, lengths)
        # Any swap costs something, so a swap within the stock is the control.
        first = np.searchsorted(stocks, stocks)
        own = np.searchsorted(stocks, stocks, side="right") - first
        same = first + random.integers(own)
        other = (first + own + random.integers(len(stocks) - own)) % len(stocks)
        whole = parts[-1]
        lost = self.log_odds(whole, whole[same], stocks) - self.log_odds(
            whole, whole[other], stocks
        )
        ageing = self.model.ageing(self.windows)[sample]
        logs = np.stack([self.log_probabilities(part, ageing) for part in parts], axis=1)
        right = noise.overall_means(stretches, logs.argmax(axis=2) == stocks[:, None])
        by_events = {
            "events": [*lengths, length],
            **noise.with_interval("accuracy" if self.is_labelled else "agreement", right, 0, 1),
            "confidence": np.exp(logs.max(axis=2)).mean(axis=0),
        }
        reliances = noise.with_interval("reliance", self.reliances(lost, stretches, sample))
        return {
            "aspects": pl.DataFrame({"aspect": ASPECTS} | reliances),
            "by_events": pl.DataFrame(by_events),
        }

    def result(self, headline: str, tables: dict[str, pl.DataFrame], *notes: str) -> Result:
        if not self.is_labelled:
            notes = *notes, "Without labels, each window counts as the stock that the model names."
        if self.left_out:
            notes = f"Left out {self.left_out:,} windows whose events the model trained on.", *notes
        summary = {"windows": len(self.windows), "left_out": self.left_out}
        result = Result(
            kind="identify explanation",
            headline=headline,
            summary=summary | {name: table.to_dicts() for name, table in tables.items()},
            tables=tables,
            shown=tuple(name for name in tables if name != "values"),
            notes=notes,
            record={"recipe": self.model.recipe_name, "trained_on": self.model.history.data},
        )
        return finished(result, self.windows)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.model.config, self.model.members, self.compute)
