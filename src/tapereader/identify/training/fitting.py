"""From labelled windows to a model: encode, train, calibrate on held-out windows, fine-tune."""

import warnings
from dataclasses import replace

import numpy as np

from tapereader.errors import DataWarning, InputError
from tapereader.identify import references
from tapereader.identify.checks import check_order
from tapereader.identify.features.units import Units, find_units
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.model import Model, TrainingHistory, clock_of
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.profile import TrainingProfile
from tapereader.identify.recipes import Recipe
from tapereader.identify.references import References
from tapereader.identify.scores import best_temperature
from tapereader.identify.training import splits
from tapereader.identify.training.encoded import encode_all, require_room, shortened
from tapereader.identify.training.loop import TrainingStage, train
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute
from tapereader.tables.windows import Windows

MOST_STOCKS = 20_000
# Windows drawn in training, for each unit of the cube root of windows × stocks.
DRAWS = 2200
# However few the windows, about this many of each stock count as the most recent.
FEWEST_RECENT = 15
CALIBRATING, CALIBRATING_SHORT = 5000, 600
MOST_PER_CENTRE, CENTRES_AT_ONCE = 200, 100
# With fewer held-out windows, their accuracy says too little to warn about.
FEWEST_TO_JUDGE = 20


def fit_model(
    windows: Windows, name: str, recipe: Recipe, seed: int, compute: Compute, checkpoint: Checkpoint
) -> Model:
    names, stocks = numbered_stocks(windows)
    require_stocks(windows, len(names))
    require_room(len(windows), windows.length, recipe)
    compute.torch_device()  # which refuses an absent device before any work
    units = find_units(windows, stocks)
    encoded = encode_all(windows, units, recipe, compute)
    check_order(encoded.measured)
    split = splits.choose_split(windows)
    held = splits.held_out(windows, stocks, split, recipe.hold_out, depths=encoded.top_depth)
    # A stock that only the held-out windows have says nothing about calibration.
    validation = np.flatnonzero(held & np.isin(stocks, stocks[~held]))
    config = recipe.config(len(units.venues), len(names))
    batches = planned_batches(recipe, len(windows), len(names))
    weights = np.zeros(len(windows))
    weights[~held] = recency_weights(windows.take(~held), stocks[~held], recipe)
    plan = TrainingStage("training", recipe, config, encoded.inputs, stocks, weights, batches, seed)
    members, curve = train(replace(plan, validation=validation), None, compute, checkpoint)

    ensemble, temperature, familiarity = Ensemble(config, members, compute), 1.0, np.empty(0)
    calibrating = _latest(windows, validation if len(validation) else np.arange(len(windows)))
    if len(validation):
        logits, embeddings = ensemble(encoded.inputs[calibrating])
        _warn_if_at_chance(windows, logits, stocks[calibrating])
        temperature = best_temperature(logits, stocks[calibrating])
        known = sampled_references(ensemble, plan)
        familiarity = np.quantile(known.familiarity(embeddings), references.PERCENTILES)
    few = calibrating[:: 1 + len(calibrating) // CALIBRATING_SHORT]
    softening = _softening(ensemble, windows.take(few), stocks[few], units, recipe, temperature)

    plan = replace(plan, sample_weights=recency_weights(windows, stocks, recipe))
    more = round(recipe.catch_up * batches)
    if more:
        plan = replace(plan, stage="fine-tuning", batches=more, seed=seed + 2**32, rate_share=0.5)
        members, further = train(plan, members, compute, checkpoint)
        ensemble, curve = Ensemble(config, members, compute), curve + further

    times = windows.times
    history = TrainingHistory(
        data=windows.name,
        windows=len(windows),
        length=windows.length,
        seed=int(seed),
        split=split if len(validation) else None,
        last_time=None if times is None else float(times.max()),
        clock=clock_of(windows),
        adapted_to=None,
        curve=curve,
        updated_with=[],
    )
    centres, noise = stock_centres(ensemble, encoded.inputs, stocks)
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
        profile=TrainingProfile.of(encoded.measured, stocks, plan.sample_weights),
        references=sampled_references(ensemble, plan),
        softening=softening,
        calibrated_span=None if times is None else (float(times.min()), float(times.max())),
    )


def require_stocks(windows: Windows, count: int) -> None:
    if not 2 <= count <= MOST_STOCKS:
        raise InputError(
            f"{windows.name} gives {count:,} stock(s) to train on; a classifier needs from 2 "
            f"to {MOST_STOCKS:,}."
        )


def planned_batches(recipe: Recipe, windows: int, stocks: int) -> int:
    """Many passes over few windows, and few over many."""
    drawn = DRAWS * np.cbrt(windows * stocks)
    return recipe.batches or max(50, round(drawn / recipe.batch_size))


def recency_weights(windows: Windows, stocks: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Weights in inverse proportion to age, or equal ones where time is unknown.

    A stock's latest behaviour says most about its next, and its long past says what lasts.
    """
    times = windows.times
    if times is None or recipe.recency == 1:
        return np.ones(len(windows))
    age = 1 - np.searchsorted(np.sort(times), times, side="right") / len(times)
    counts = np.bincount(stocks)
    recent = FEWEST_RECENT * np.count_nonzero(counts) / len(times)
    weights = 1 / (age + max(1 / (recipe.recency - 1), recent))
    # Each stock keeps its share of the draws, however old its windows are.
    return weights * counts[stocks] / np.bincount(stocks, weights)[stocks]


def sampled_references(ensemble: Ensemble, plan: TrainingStage) -> References:
    drawn = references.sample(plan.stocks, plan.sample_weights)
    return References(ensemble(plan.inputs[drawn])[1], plan.stocks[drawn])


def stock_centres(
    ensemble: Ensemble, inputs: np.ndarray, stocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each stock's mean embedding over an even sample, and the squared error to expect in it."""
    owns = np.split(np.argsort(stocks, kind="stable"), np.bincount(stocks).cumsum()[:-1])
    samples = [own[:: 1 + len(own) // MOST_PER_CENTRE] for own in owns]
    centres: list[tuple[np.ndarray, float]] = []
    for start in range(0, len(samples), CENTRES_AT_ONCE):
        some = samples[start : start + CENTRES_AT_ONCE]
        embeddings = ensemble(inputs[np.concatenate(some)])[1]
        centres += map(centre_of, np.split(embeddings, np.cumsum([len(own) for own in some])[:-1]))
    means, noise = zip(*centres, strict=True)
    return np.array(means), np.array(noise)


def centre_of(embeddings: np.ndarray) -> tuple[np.ndarray, float]:
    return embeddings.mean(axis=0), embeddings.var(axis=0).sum() / max(len(embeddings) - 1, 1)


def _latest(windows: Windows, positions: np.ndarray) -> np.ndarray:
    """Enough to calibrate on. The latest have drifted most; without times, any will do."""
    times = windows.times
    times = np.random.default_rng(0).random(len(windows)) if times is None else times
    return positions[np.argsort(times[positions], kind="stable")[-CALIBRATING:]]


def _softening(
    ensemble: Ensemble,
    windows: Windows,
    stocks: np.ndarray,
    units: Units,
    recipe: Recipe,
    temperature: float,
) -> list[tuple[int, float]]:
    """A network is as sure of a short window as of a whole one, so each length is calibrated."""
    lengths = [windows.length >> n for n in range(windows.length.bit_length() - 1, 0, -1)]
    factors = [
        max(1.0, best_temperature(ensemble(inputs)[0], stocks) / temperature)
        for inputs in shortened(windows, lengths, units, recipe)
    ]
    return [*zip(lengths, factors, strict=True), (windows.length, 1.0)]


def _warn_if_at_chance(windows: Windows, logits: np.ndarray, stocks: np.ndarray) -> None:
    accuracy = np.mean(logits.argmax(axis=1) == stocks)
    commonest = np.bincount(stocks).max() / len(stocks)
    noise = 2 * np.sqrt(commonest * (1 - commonest) / len(stocks))
    if len(stocks) >= FEWEST_TO_JUDGE and commonest < 1 and accuracy <= commonest + noise:
        warnings.warn(
            f"on held-out windows of {windows.name} the accuracy is {accuracy:.1%}, no better than "
            f"the commonest label's {commonest:.1%}. The model may have learnt nothing. The "
            "default recipe sees both sides of the book alike, so it cannot learn a direction "
            "such as up or down.",
            DataWarning,
            stacklevel=4,
        )
