"""Teaching a model new labelled days and new stocks, without the windows that it first learnt from.

The networks are fine-tuned on the new windows. Their output layers are then fitted again, to those
windows and to the model's references, so that a stock that the new days lack is not forgotten.
"""

from dataclasses import replace

import numpy as np
import polars as pl
import torch
from torch import nn

from tapereader.errors import InputError
from tapereader.identify import references
from tapereader.identify.labels import known_stocks, numbered_stocks, places_among
from tapereader.identify.model import CurveRow, Model, TrainingHistory, time_since_training
from tapereader.identify.networks.base import as_array
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.networks.registry import NETWORKS
from tapereader.identify.references import References
from tapereader.identify.scores import temperature_for
from tapereader.identify.training import fitting
from tapereader.identify.training.encoded import encode_all, require_room
from tapereader.identify.training.loop import TrainingStage, train
from tapereader.identify.upgrade import with_references
from tapereader.io.checkpoints import Arrays, Checkpoint
from tapereader.io.tabular.ids import id_order
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.runtime.torch_training import Trainer, seeded, torch_session, warm_up_then_decay
from tapereader.tables import Windows
from tapereader.tables.origin import Origin

# Training anew has two stages. An update takes this share of the batches of one.
BATCH_SHARE, MOST_EPOCHS, RATE_SHARE = 0.25, 10, 0.7
WINDOWS_FOR_FULL_RATE = 50  # of each stock; fewer get a lower learning rate
# Fine-tuning on a few stocks would wipe out what tells the rest apart. So the new windows' stocks
# must have had this share of the old ones; otherwise only the output layers learn.
LEAST_COVERAGE = 0.7
# However long the past, it counts for no more than this share of the new windows of a stock.
PAST_SHARE, FEWEST_PAST = 0.25, 50
OUTPUT_STEPS, OUTPUT_BATCH, OUTPUT_RATE, OUTPUT_DECAY = 150, 256, 0.02, 0.1
MOST_EMBEDDED = 10_000
# Only a model that knew its own training windows can judge new labels, and only of enough windows.
LEAST_ACCURACY_TO_JUDGE, FEWEST_TO_JUDGE = 0.7, 50


class AlreadyLearnt(InputError):
    """An update has nothing to learn, which is no failure of a nightly job."""


def update_model(model: Model, windows: Windows, compute: Compute) -> Model:
    """A model that has also learnt from `windows`. `model` is left as it was."""
    windows = _checked(model, windows, compute)
    recipe, history = model.recipe, model.history
    encoded = encode_all(windows, model.units, recipe, compute)
    model.check(encoded.measured, compute)
    names = sorted({*model.stocks, *numbered_stocks(windows)[0]}, key=id_order)
    fitting.require_stocks(windows, len(names))
    stocks = places_among(names, windows.index["stock"])
    places = places_among(names, pl.Series(model.stocks))
    weights = fitting.recency_weights(windows, stocks, recipe)
    drawn = references.sample(stocks, weights, MOST_EMBEDDED)
    logits, before = Ensemble(model.config, model.members, compute)(encoded.inputs[drawn])
    model = with_references(model, before, stocks[drawn])
    past = model.references
    assert past is not None
    layer = NETWORKS[recipe.network].output_layer
    was = model.log_probabilities(_logits(model.members, layer, past.embeddings), history.length)
    if np.mean(was.argmax(axis=1) == past.stocks) > LEAST_ACCURACY_TO_JUDGE:
        _refuse_if_mislabelled(windows, places[logits.argmax(axis=1)], stocks[drawn], places)

    counts, past_counts = np.bincount(stocks, None, len(names)), np.zeros(len(names), np.int64)
    past_counts[places] = model.stock_windows
    members = [_with_rows(member, layer, places, len(names)) for member in model.members]
    config = recipe.config(len(model.units.venues), len(names))
    curve: list[CurveRow] = []
    now, carried = before, past.embeddings
    if past_counts[counts > 0].sum() >= LEAST_COVERAGE * history.windows:
        batches, rate = _fine_tuning(model, len(windows), len(names))
        seed, inputs = history.seed + history.windows, encoded.inputs
        plan = TrainingStage(
            "updating", recipe, config, inputs, stocks, weights, batches, seed, rate
        )
        members, curve = train(plan, members, compute, Checkpoint())
        now = Ensemble(config, members, compute)(encoded.inputs[drawn])[1]
        carried = past.embeddings + past.embeddings @ _ridge(before, now - before)

    known = References(
        np.vstack([carried, now]), np.concatenate([places[past.stocks], stocks[drawn]])
    )
    mix = (past_counts + counts) / (history.windows + len(windows))
    shares = _replay_weights(known.stocks, len(carried), past_counts, counts, mix)
    members = _with_refitted_outputs(members, layer, known, shares, compute)
    kept = references.sample(known.stocks, shares)
    known = References(known.embeddings[kept], known.stocks[kept])
    # With nothing held out, the model is made as sure of what it learnt as it was before.
    confidence = np.exp(was.max(axis=1)).mean()
    centres = [
        fitting.centre_of(known.embeddings[known.stocks == stock]) for stock in range(len(names))
    ]
    return replace(
        model,
        stocks=names,
        origin=Origin.joined([model.origin, windows.origin]),
        history=_continued(history, windows, curve),
        members=members,
        temperature=temperature_for(_logits(members, layer, known.embeddings), confidence),
        stock_windows=past_counts + counts,
        centres=np.array([mean for mean, _ in centres]),
        centre_noise=np.array([noise for _, noise in centres]),
        fingerprints=np.union1d(model.fingerprints, encoded.fingerprints),
        profile=model.profile and model.profile.updated(encoded.measured, stocks, places),
        references=known,
        calibrated_span=model.span_with(windows),
    )


def _fine_tuning(model: Model, windows: int, stocks: int) -> tuple[int, float]:
    """Its batches, and its share of the learning rate. Both are lower for few windows."""
    anew = fitting.planned_batches(model.recipe, model.history.windows + windows, stocks)
    batches = min(BATCH_SHARE * anew, MOST_EPOCHS * windows / model.recipe.batch_size)
    rate = RATE_SHARE * np.sqrt(min(1, windows / (WINDOWS_FOR_FULL_RATE * stocks)))
    return max(1, round(batches)), rate


def _checked(model: Model, windows: Windows, compute: Compute) -> Windows:
    """The windows that are fit to learn from and new to the model."""
    known_stocks(model.stocks, windows)
    if windows.length != model.history.length:
        raise InputError(
            f"{windows.name} has windows of {windows.length} events, and the model learnt from "
            f"{model.history.length}. Updating needs one length."
        )
    if windows.origin.simulated and not model.origin.simulated:
        raise InputError(f"{windows.name} is simulated, and the model learnt from real windows.")
    model.origin.warn_if_other(windows.origin)
    require_room(len(windows), windows.length, model.recipe)
    known = model.has_learnt(windows, compute)
    if known.all():
        raise AlreadyLearnt(f"the model has already learnt from every window of {windows.name}.")
    if known.any():
        log.warning(
            "note: left out %d windows that the model has already learnt from.", known.sum()
        )
    return windows.take(~known)


def _refuse_if_mislabelled(
    windows: Windows, predicted: np.ndarray, stocks: np.ndarray, places: np.ndarray
) -> None:
    """Drift costs accuracy, but only labels that mean other stocks bring it down to chance."""
    is_trained = np.isin(stocks, places)
    predicted, stocks = predicted[is_trained], stocks[is_trained]
    if len(stocks) < FEWEST_TO_JUDGE or len(np.unique(stocks)) < 3:
        return
    shares = [np.bincount(side, None, places.max() + 1) / len(side) for side in (predicted, stocks)]
    accuracy, chance = np.mean(predicted == stocks), shares[0] @ shares[1]
    if accuracy <= chance + 2 * np.sqrt(chance * (1 - chance) / len(stocks)):
        raise InputError(
            f"on {windows.name} the model's accuracy is {accuracy:.1%}, no better than chance. Do "
            "its labels mean the same stocks as in training? If they do, train a new model."
        )


def _with_rows(weights: Arrays, layer: str, places: np.ndarray, stocks: int) -> Arrays:
    """With an output for each of `stocks`. A new stock's starts as the mean of the old ones'."""
    grown = dict(weights)
    for name in (f"{layer}.weight", f"{layer}.bias"):
        grown[name] = np.repeat(weights[name].mean(axis=0, keepdims=True), stocks, axis=0)
        grown[name][places] = weights[name]
    return grown


def _ridge(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    products = inputs.T.astype(np.float64) @ inputs
    penalty = 0.01 * products.trace() / len(products) + 1e-9
    return np.linalg.solve(products + penalty * np.eye(len(products)), inputs.T @ outputs).astype(
        np.float32
    )


def _replay_weights(
    stocks: np.ndarray, old_rows: int, past: np.ndarray, new: np.ndarray, mix: np.ndarray
) -> np.ndarray:
    """Weights for old references and then new ones, which give each stock its share of `mix`."""
    remembered = np.minimum(past, np.maximum(PAST_SHARE * new, FEWEST_PAST))
    parts = []
    for own, windows in ((stocks[:old_rows], remembered), (stocks[old_rows:], new)):
        parts.append((mix * windows / (remembered + new))[own] / np.bincount(own)[own])
    return np.concatenate(parts)


def _logits(members: list[Arrays], layer: str, embeddings: np.ndarray) -> np.ndarray:
    weight = np.hstack([member[f"{layer}.weight"] for member in members])
    return (embeddings @ weight.T + sum(member[f"{layer}.bias"] for member in members)) / len(
        members
    )


def _with_refitted_outputs(
    members: list[Arrays], layer: str, known: References, weights: np.ndarray, compute: Compute
) -> list[Arrays]:
    """The members' output layers act as one layer on their embeddings side by side."""
    random, count = np.random.default_rng(0), len(members)
    weight = np.hstack([member[f"{layer}.weight"] for member in members])
    bias = np.mean([member[f"{layer}.bias"] for member in members], axis=0)
    drawn = random.choice(len(weights), (OUTPUT_STEPS, OUTPUT_BATCH), p=weights / weights.sum())
    with torch_session(compute, gradients=True):
        with seeded(0):
            output = nn.Linear(*weight.T.shape)
        output.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        embeddings, stocks = torch.tensor(known.embeddings / count), torch.tensor(known.stocks)
        steps = Trainer(output, OUTPUT_DECAY).steps(
            warm_up_then_decay(OUTPUT_RATE, OUTPUT_STEPS, 0.05),
            torch.from_numpy(drawn),
            lambda rows: nn.functional.cross_entropy(output(embeddings[rows]), stocks[rows]),
        )
        if not list(steps)[-1].isfinite():
            raise InputError("updating diverged, so the model is as it was. Train a new one.")
        parts, bias = map(as_array, output.weight.chunk(count, dim=1)), as_array(output.bias)
    return [
        member | {f"{layer}.weight": part, f"{layer}.bias": bias}
        for member, part in zip(members, parts, strict=True)
    ]


def _continued(
    history: TrainingHistory, windows: Windows, curve: list[CurveRow]
) -> TrainingHistory:
    since, last = time_since_training(history, windows), None
    if since is not None and history.last_time is not None:
        last = history.last_time + max(0.0, float(since.max()))
    return replace(
        history,
        windows=history.windows + len(windows),
        last_time=last,
        curve=history.curve + curve,
        updated_with=[*history.updated_with, windows.name],
    )
