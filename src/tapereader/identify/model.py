"""A trained stock classifier as plain data, and its outputs for windows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import polars as pl
from scipy.special import log_softmax

from tapereader.errors import CHECKS, InputError, require_choice
from tapereader.identify.checks import WindowChecker, check_order
from tapereader.identify.features.fingerprints import known_windows
from tapereader.identify.features.units import Units
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.profile import Measurements, TrainingProfile, warn_of_drift
from tapereader.identify.recipes import Recipe
from tapereader.identify.references import References
from tapereader.io.checkpoints import Arrays
from tapereader.io.model_folder import Revision
from tapereader.runtime.compute import Compute
from tapereader.runtime.resources import require_memory
from tapereader.tables import WindowBlock, Windows, map_blocks
from tapereader.tables.origin import Origin

CurveRow = tuple[str, int, int, float | None, float | None, float | None]
_CURVE = {
    "stage": pl.String,
    **dict.fromkeys(["member", "batch"], pl.Int64),
    **dict.fromkeys(["loss", "held_out_loss", "held_out_accuracy"], pl.Float64),
}
# Some windows' positions, their logits before calibration, and their embeddings.
Outputs = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]
_BLOCKS_SENT_TO_A_CLUSTER = 256
# Held-out windows vouch for about a week. Beyond it stocks wander as a random walk does, so the
# temperature grows as the root of time. After four weeks it has doubled, and grows no more.
FRESH_SECONDS, MOST_AGEING = 7 * 86_400, 2.0


@dataclass(frozen=True)
class TrainingHistory:
    """What a model learned from. `curve` rows are as `_CURVE` names them."""

    data: str
    windows: int
    length: int
    seed: int
    split: str | None  # how windows were held out, if any were
    last_time: float | None
    clock: list[str]  # the kinds of column that `last_time` came from
    adapted_to: str | None
    curve: list[CurveRow]
    updated_with: list[str]


@dataclass(frozen=True)
class Model:
    """A model of the first release has no `profile` and no `references`."""

    recipe_name: str
    recipe: Recipe
    stocks: list[str]
    units: Units
    origin: Origin
    history: TrainingHistory
    members: list[Arrays]
    temperature: float
    familiarity: np.ndarray  # percentiles of `familiarity_of` the held-out windows
    stock_windows: np.ndarray  # how many each stock had in training
    centres: np.ndarray  # each stock's mean embedding in training
    centre_noise: np.ndarray  # the squared error to expect in each of those
    fingerprints: np.ndarray
    profile: TrainingProfile | None
    references: References | None
    # Lengths of window up to training's, and how much each multiplies the temperature.
    softening: list[tuple[int, float]]
    # The first and last times of the windows that it learnt from or adapted to, if they had any.
    calibrated_span: tuple[float, float] | None
    revision: Revision | None = None  # of the folder that it was read from
    checks: str = "refuse"  # what it does with windows in other units; never saved

    @property
    def version(self) -> int:
        return 1 + len(self.history.updated_with)

    @property
    def config(self) -> NetworkConfig:
        return self.recipe.config(len(self.units.venues), len(self.stocks))

    @property
    def embedding_names(self) -> list[str]:
        return [f"e{place}" for place in range(self.centres.shape[1])]

    @property
    def curve(self) -> pl.DataFrame:
        return pl.DataFrame(self.history.curve, _CURVE, orient="row")

    def outputs(self, measured: Measurements, compute: Compute) -> Outputs:
        """Block by block. At the end, windows unlike training's are refused or warned of."""
        windows, predicted = measured.windows, np.empty(len(measured.windows), np.int64)
        for positions, logits, embeddings in self.measured_outputs(measured, compute):
            predicted[positions] = logits.argmax(axis=1)
            yield positions, logits, embeddings
        if self.profile and self.is_comparable(windows):
            changes = self.profile.changes(
                measured.summaries, predicted, measured.columns, labelled=False
            )
            warn_of_drift(windows.name, changes, labelled=False)

    def measured_outputs(self, measured: Measurements, compute: Compute) -> Outputs:
        """As `outputs`, but the caller judges drift. `measured` is filled in on the way."""
        windows, ensemble = measured.windows, Ensemble(self.config, self.members, compute)
        self.origin.warn_if_other(windows.origin)

        def encoded(block: WindowBlock) -> tuple[np.ndarray, np.ndarray]:
            measured.add(block)
            return block.positions, self.recipe.encoding(block, self.units)

        def predicted(
            positions: np.ndarray, inputs: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return positions, *finite_outputs(ensemble, inputs, windows.name)

        if compute.cluster is None:
            yield from map_blocks(
                windows, lambda block: predicted(*encoded(block)), compute, "Predicting"
            )
        else:
            blocks = map_blocks(windows, encoded, compute, "Predicting")
            while some := list(islice(blocks, _BLOCKS_SENT_TO_A_CLUSTER)):
                yield predicted(*map(np.concatenate, zip(*some, strict=True)))
        self.check(measured, compute)

    def measurements(self, windows: Windows, compute: Compute) -> Measurements:
        """What `measured_outputs` fills in and checks, without running the networks."""
        self.origin.warn_if_other(windows.origin)
        measured = Measurements(windows, self.units)
        list(map_blocks(windows, measured.add, compute, "Measuring"))
        self.check(measured, compute)
        return measured

    def with_checks(self, checks: str) -> Self:
        require_choice("checks", checks, CHECKS)
        return replace(self, checks=checks)

    def check(self, measured: Measurements, compute: Compute) -> None:
        """Refuse windows that cannot mean what training's did, and warn of doubtful ones."""
        if self.profile is None:
            check_order(measured)
            return
        learnt = partial(self.has_learnt, compute=compute)
        checker = WindowChecker(self.stocks, self.stock_windows, self.profile, learnt, self.checks)
        checker.check(measured)

    def has_learnt(self, windows: Windows, compute: Compute) -> np.ndarray:
        """Which of the windows share events with training."""
        return known_windows(windows, self.fingerprints, self.history.length, compute)

    def is_comparable(self, windows: Windows) -> bool:
        """Whether summaries compare with training's. Orders' lives depend on a window's length."""
        return 0.8 <= windows.length / self.history.length <= 1.25

    def log_probabilities(
        self, logits: np.ndarray, length: int, ageing: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Calibrated for windows of `length` events, given their `ageing`."""
        lengths, factors = np.log(self.softening or [(length, 1)]).T
        temperature = self.temperature * np.exp(np.interp(np.log(length), lengths, factors))
        return log_softmax(logits / (temperature * np.reshape(ageing, (-1, 1))), axis=1)

    def ageing(self, windows: Windows) -> np.ndarray:
        """For each window, what its distance in time from training multiplies the temperature by.

        A drifted stock looks just like some other stock, so a window's events cannot show this.
        """
        times = self.times_of(windows)
        if times is None or self.calibrated_span is None:
            return np.ones(len(windows))
        away = np.abs(times - times.clip(*self.calibrated_span))
        return np.sqrt(away / FRESH_SECONDS).clip(1, MOST_AGEING)

    def times_of(self, windows: Windows) -> np.ndarray | None:
        """The windows' times, if they keep training's clock."""
        return None if time_since_training(self.history, windows) is None else windows.times

    def span_with(self, windows: Windows) -> tuple[float, float] | None:
        """`calibrated_span`, once the model has learnt from these windows too."""
        times = self.times_of(windows)
        if times is None or self.calibrated_span is None:
            return None
        every = np.append(times, self.calibrated_span)
        return float(every.min()), float(every.max())

    def familiarity_of(self, logits: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """Higher for a window that is more like those of the trained stocks."""
        return self.references.familiarity(embeddings) if self.references else logits.max(axis=1)

    def probabilities(self, windows: Windows, compute: Compute) -> np.ndarray:
        result = _room_for(len(windows), len(self.stocks), np.float64)
        ageing = self.ageing(windows)
        for positions, logits, _ in self.outputs(Measurements(windows, self.units), compute):
            logs = self.log_probabilities(logits, windows.length, ageing[positions])
            result[positions] = np.exp(logs)
        return result

    def embeddings(self, windows: Windows, compute: Compute) -> np.ndarray:
        result = _room_for(len(windows), self.centres.shape[1], np.float32)
        for positions, _, embeddings in self.outputs(Measurements(windows, self.units), compute):
            result[positions] = embeddings
        return result


def finite_outputs(
    ensemble: Ensemble, inputs: np.ndarray, source: str
) -> tuple[np.ndarray, np.ndarray]:
    logits, embeddings = ensemble(inputs)
    if not (np.isfinite(logits).all() and np.isfinite(embeddings).all()):
        raise InputError(f"the model's weights overflow on {source}. Train it anew.")
    return logits, embeddings


def _room_for(windows: int, columns: int, dtype: type) -> np.ndarray:
    size = windows * columns * np.dtype(dtype).itemsize
    require_memory(size, f"The result for {windows:,} windows")
    return np.empty((windows, columns), dtype)


def clock_of(windows: Windows) -> list[str]:
    """The columns that give the windows their times, with their types."""
    schema = windows.index.schema
    return [f"{name}: {schema[name]}" for name in ("date", "time") if name in schema]


def time_since_training(history: TrainingHistory, windows: Windows) -> np.ndarray | None:
    """Seconds from the last training window to each of these, if both keep the same clock."""
    last, times = history.last_time, windows.times
    # Dates and day numbers differ, but seconds are seconds in any type.
    clocks = {
        tuple("time" if column.startswith("time") else column for column in clock)
        for clock in (clock_of(windows), history.clock)
    }
    if last is None or times is None or len(clocks) > 1:
        return None
    return times - last
