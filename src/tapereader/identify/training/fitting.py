"""From labelled windows to a model: encode, train, calibrate on held-out windows, fine-tune."""

from dataclasses import dataclass, replace

import numpy as np

from tapereader.errors import InputError
from tapereader.identify.features.fingerprints import fingerprints
from tapereader.identify.features.units import Units, find_units
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.model import History, Model, clock_of
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.recipes import Recipe
from tapereader.identify.scores import best_temperature
from tapereader.identify.training import splits
from tapereader.identify.training.loop import TrainingPlan, train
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
    top_depth: np.ndarray
    fingerprints: np.ndarray


def fit_model(
    windows: Windows, name: str, recipe: Recipe, seed: int, compute: Compute, checkpoint: Checkpoint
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
    held = splits.held_out(windows, stocks, split, recipe.hold_out, depths=encoded.top_depth)
    # A stock that only the held-out windows have says nothing about calibration.
    validation = np.flatnonzero(held & np.isin(stocks, stocks[~held]))
    config = recipe.config(len(units.venues), len(names))
    batches = planned_batches(recipe, len(windows), len(names))
    weights = np.zeros(len(windows))
    weights[~held] = recency_weights(windows.take(~held), stocks[~held], recipe)
    plan = TrainingPlan("training", recipe, config, encoded.inputs, stocks, weights, batches, seed)
    members, curve = train(replace(plan, validation=validation), None, compute, checkpoint)

    temperature, familiarity, times = 1.0, np.empty(0), windows.times
    if len(validation):
        # The latest have drifted most. Without times, any will do.
        times = np.random.default_rng(0).random(len(held)) if times is None else times
        validation = validation[np.argsort(times[validation], kind="stable")[-CALIBRATING:]]
        logits = Ensemble(config, members, compute)(encoded.inputs[validation])[0]
        temperature = best_temperature(logits, stocks[validation])
        familiarity = np.quantile(logits.max(axis=1), np.linspace(0, 1, 101))

    if more := round(recipe.catch_up * batches):
        plan = replace(plan, stage="fine-tuning", batches=more, seed=seed + 2**32, rate_share=0.5)
        plan = replace(plan, sample_weights=recency_weights(windows, stocks, recipe))
        members, further = train(plan, members, compute, checkpoint)
        curve += further

    history = History(
        data=windows.name,
        windows=len(windows),
        length=windows.length,
        seed=int(seed),
        split=split if len(validation) else None,
        last_time=None if windows.times is None else float(windows.times.max()),
        clock=clock_of(windows),
        adapted_to=None,
        curve=curve,
    )
    centres, noise = stock_centres(Ensemble(config, members, compute), encoded.inputs, stocks)
    return Model(
        recipe_name=name,
        recipe=recipe,
        stocks=names,
        units=units,
        origin=windows.origin,
        history=history,
        members=members,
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
    per_window = (
        length * (recipe.encoding.columns * np.dtype(recipe.encoding.dtype).itemsize + 1) + 200
    )
    batch = recipe.batch_size * length * ACTIVATION_BYTES
    require_memory(BASE_BYTES + windows * per_window + batch, f"Training on {windows:,} windows")


def encode_all(windows: Windows, units: Units, recipe: Recipe) -> Encoded:
    encoding = recipe.encoding
    inputs: np.ndarray = np.empty((len(windows), windows.length, encoding.columns), encoding.dtype)
    top_depth, prints = np.empty(len(windows)), []
    with bar("Encoding", len(windows)) as advance:
        for block in windows.blocks():
            inputs[block.positions] = encoding(block, units)
            top_depth[block.positions] = splits.top_depth(block)
            prints.append(fingerprints(block))
            advance(len(block.positions))
    return Encoded(inputs, top_depth, np.sort(np.concatenate(prints)))


def recency_weights(windows: Windows, stocks: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Weights in inverse proportion to age, or equal ones where time is unknown.

    A stock's latest behaviour says most about its next, and its long past says what lasts.
    """
    if (times := windows.times) is None or recipe.recency == 1:
        return np.ones(len(windows))
    age = 1 - np.searchsorted(np.sort(times), times, side="right") / len(times)
    counts = np.bincount(stocks)
    recent = FEWEST_RECENT * np.count_nonzero(counts) / len(times)
    weights = 1 / (age + max(1 / (recipe.recency - 1), recent))
    # Each stock keeps its share of the draws, however old its windows are.
    return weights * counts[stocks] / np.bincount(stocks, weights)[stocks]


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
