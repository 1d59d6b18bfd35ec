"""From labelled windows to a model: encode, train, calibrate on held-out windows, catch up."""

from dataclasses import dataclass, replace

import numpy as np

from tapereader.errors import InputError
from tapereader.identify.features.encoding import LAYOUTS, encode
from tapereader.identify.features.fingerprints import fingerprints
from tapereader.identify.features.units import Units, find_units
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.model import CurveRow, History, Model, clock_of
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.recipes import Blueprint, Recipe
from tapereader.identify.scores import best_temperature
from tapereader.identify.training import splits
from tapereader.identify.training.loop import Course, Member, teach
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import require_memory
from tapereader.tables.windows import Windows

MOST_STOCKS = 20_000
# Windows drawn in training, for each unit of the cube root of windows × stocks.
DRAWS = 1100
# However few the windows, about this many of each stock count as the most recent.
FEWEST_RECENT = 50
CALIBRATING = 5000
MOST_PER_CENTRE = 200
# PyTorch, a block of events and the index; and the GRU's gates and states for one event.
BASE_BYTES, ACTIVATION_BYTES = 0.8e9, 3000


@dataclass(frozen=True)
class Encoded:
    """Windows as a network reads them, with what else one pass over their events gives."""

    inputs: np.ndarray
    thickness: np.ndarray
    fingerprints: np.ndarray


def fit_model(
    windows: Windows, recipe: Recipe, seed: int, compute: Compute, checkpoint: Checkpoint
) -> Model:
    names, stocks = numbered_stocks(windows)
    if not 2 <= len(names) <= MOST_STOCKS:
        raise InputError(
            f"{windows.name} gives {len(names):,} stock(s) to train on; a classifier needs from 2 "
            f"to {MOST_STOCKS:,}."
        )
    require_room(len(windows), windows.length, recipe)
    compute.torch_device()  # which refuses an absent device before any work
    units = find_units(windows, stocks)
    encoded = encode_all(windows, units, recipe)
    split = splits.choose_split(windows)
    held = _held_out(windows, encoded, stocks, split, recipe.hold_out)
    # A stock that only the held-out windows have says nothing about calibration.
    checked = np.flatnonzero(held & np.isin(stocks, stocks[~held]))
    blueprint = Blueprint(recipe, len(units.venues), len(names))
    batches = planned_batches(recipe, len(windows), len(names))
    chances = np.zeros(len(windows))
    chances[~held] = recency_chances(windows.take(~held), stocks[~held], recipe)
    course = Course("Training", blueprint, encoded.inputs, stocks, chances, batches, seed)
    course = replace(course, checked=checked)
    members = teach(course, None, compute, checkpoint)
    weights, curve = [member.weights for member in members], curve_rows("training", members)

    temperature, familiarity = 1.0, np.empty(0)
    if len(checked):
        checked = _calibrating(windows, checked)
        logits = Ensemble(blueprint, weights, compute)(encoded.inputs[checked])[0]
        temperature = best_temperature(logits, stocks[checked])
        familiarity = np.quantile(logits.max(axis=1), np.linspace(0, 1, 101))

    if more := round(recipe.catch_up * batches):
        chances = recency_chances(windows, stocks, recipe)
        course = replace(
            course, name="Catching up", chances=chances, batches=more, seed=seed + 2**32, rate=0.5
        )
        members = teach(replace(course, checked=checked[:0]), weights, compute, checkpoint)
        weights = [member.weights for member in members]
        curve += curve_rows("catching up", members)

    history = History(
        data=windows.name,
        windows=len(windows),
        length=windows.length,
        seed=int(seed),
        split=split if len(checked) else None,
        last_time=None if windows.times is None else float(windows.times.max()),
        clock=clock_of(windows),
        adapted_to=None,
        curve=curve,
    )
    centres, noise = stock_centres(Ensemble(blueprint, weights, compute), encoded.inputs, stocks)
    return Model(
        recipe=recipe,
        stocks=names,
        units=units,
        origin=windows.origin,
        history=history,
        members=weights,
        temperature=temperature,
        familiarity=familiarity,
        stock_windows=np.bincount(stocks),
        centres=centres,
        centre_noise=noise,
        fingerprints=encoded.fingerprints,
    )


def planned_batches(recipe: Recipe, windows: int, stocks: int) -> int:
    """Many passes over few windows, and few over many."""
    drawn = DRAWS * np.cbrt(windows * stocks)
    return recipe.batches or max(50, round(drawn / recipe.batch_size))


def require_room(windows: int, length: int, recipe: Recipe) -> None:
    columns, kind = LAYOUTS[recipe.network]
    per_window = length * (columns * np.dtype(kind).itemsize + 1) + 200
    batch = recipe.batch_size * length * ACTIVATION_BYTES
    require_memory(BASE_BYTES + windows * per_window + batch, f"Training on {windows:,} windows")


def encode_all(windows: Windows, units: Units, recipe: Recipe) -> Encoded:
    columns, kind = LAYOUTS[recipe.network]
    inputs: np.ndarray = np.empty((len(windows), windows.length, columns), kind)
    thickness, prints = np.empty(len(windows)), []
    with bar("Encoding", len(windows)) as advance:
        for block in windows.blocks():
            inputs[block.positions] = encode(block, units, recipe.network)
            thickness[block.positions] = splits.thickness(block)
            prints.append(fingerprints(block))
            advance(len(block.positions))
    return Encoded(inputs, thickness, np.sort(np.concatenate(prints)))


def recency_chances(windows: Windows, stocks: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Chances in inverse proportion to age, or equal ones where time is unknown.

    A stock's latest habits say most about its next, and its long past says which of them last.
    """
    if (times := windows.times) is None or recipe.recency == 1:
        return np.ones(len(windows))
    age = 1 - np.searchsorted(np.sort(times), times, side="right") / len(times)
    counts = np.bincount(stocks)
    recent = FEWEST_RECENT * np.count_nonzero(counts) / len(times)
    chances = 1 / (age + max(1 / (recipe.recency - 1), recent))
    # Each stock keeps its share of the draws, however old its windows are.
    return chances * counts[stocks] / np.bincount(stocks, chances)[stocks]


def curve_rows(stage: str, members: list[Member]) -> list[CurveRow]:
    def known(value: float) -> float | None:
        return None if np.isnan(value) else value

    return [
        (stage, number, int(batch), loss, known(held_out_loss), known(accuracy))
        for number, member in enumerate(members)
        for batch, loss, held_out_loss, accuracy in member.curve.tolist()
    ]


def stock_centres(
    ensemble: Ensemble, inputs: np.ndarray, stocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each stock's mean embedding over an even sample, and the squared error to expect in it."""
    centres, noise = [], []
    for own in np.split(np.argsort(stocks, kind="stable"), np.bincount(stocks).cumsum()[:-1]):
        embeddings = ensemble(inputs[own[:: 1 + len(own) // MOST_PER_CENTRE]])[1]
        centres.append(embeddings.mean(axis=0))
        noise.append(embeddings.var(axis=0).sum() / max(len(embeddings) - 1, 1))
    return np.array(centres), np.array(noise)


def _calibrating(windows: Windows, held: np.ndarray) -> np.ndarray:
    """Enough held-out windows to calibrate on: the latest, as they have drifted most."""
    if windows.times is None:
        return held[:: 1 + len(held) // CALIBRATING]
    return held[np.argsort(windows.times[held], kind="stable")[-CALIBRATING:]]


def _held_out(
    windows: Windows, encoded: Encoded, stocks: np.ndarray, split: str, share: float
) -> np.ndarray:
    if share and split == "time":
        return splits.latest(windows, share)
    return splits.lowest_of_each(encoded.thickness, stocks, share)
