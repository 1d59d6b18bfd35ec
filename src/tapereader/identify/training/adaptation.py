"""Learning from a later period's unlabelled windows.

A shift of the whole market's queues is removed first. Then each round predicts the windows'
stocks, smooths each pseudo-label over the window's nearest neighbours, and trains on the surer
ones beside labelled windows. A drifted stock's windows still lie together, so its label spreads
from those that look as they did to those that no longer do.
"""

import warnings
from dataclasses import replace

import numpy as np
import torch

from tapereader.errors import DataWarning, InputError
from tapereader.identify.features.encoding import TOKENS
from tapereader.identify.features.summaries import QUEUE_SIZE
from tapereader.identify.features.tokens import replace_queues
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.model import Model
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.scores import temperature_for
from tapereader.identify.training import fitting
from tapereader.identify.training.encoded import encode_all, require_room
from tapereader.identify.training.loop import TrainingStage, train
from tapereader.identify.training.market_shift import queue_tokens
from tapereader.identify.training.mix import balanced, is_of_one_kind
from tapereader.identify.training.splits import lowest_of_each
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute
from tapereader.runtime.torch_training import torch_session
from tapereader.tables import Windows

FEWEST_WINDOWS = 20
# Of each stock's pseudo-labels, the least sure share is not trained on.
DISCARDED = 0.35
LABELLED_SHARE = 0.3
BATCHES_PER_ROUND = 0.2
# Neighbours are sought within random pools of windows, so that time grows linearly.
POOL, POOL_PER_STOCK, DIRECTIONS = 12_000, 60, 32
SMOOTHING, SMOOTHING_PASSES = 0.8, 5


def adapt_model(
    model: Model,
    labelled: Windows,
    later: Windows,
    shares: np.ndarray | None,
    compute: Compute,
    checkpoint: Checkpoint,
) -> Model:
    """`model`, which was fitted on `labelled`, adapted to `later` if that is safe."""
    recipe, profile, stocks = model.recipe, model.profile, numbered_stocks(labelled)[1]
    assert profile is not None
    require_room(2 * (len(labelled) + len(later)), labelled.length, recipe)
    old, new = (encode_all(windows, model.units, recipe, compute) for windows in (labelled, later))
    model.check(new.measured, compute)
    summaries = new.measured.summaries
    if len(later) < FEWEST_WINDOWS:
        return _declined(model, f"{later.name} has only {len(later)} windows.")
    if shares is None and is_of_one_kind(summaries, old.measured.summaries, stocks, profile):
        return _declined(
            model,
            f"the windows of {later.name} are as alike as one stock's, so a shift of the market "
            "cannot be told from a change of stock. State the mix, if you know it.",
        )
    units, before = model.units, Ensemble(model.config, model.members, compute)
    sample = new.inputs[:: 1 + len(later) // fitting.CALIBRATING]  # a view, so it is shifted too

    def predicted() -> np.ndarray:
        return _rebalanced(model, before(sample)[0], later.length, shares)

    if recipe.encoding == TOKENS:
        mix = shares
        if mix is None:
            # Drift misleads the predicted mix, and a real change of mix outdates training's.
            mix = (predicted().mean(axis=0) + model.stock_windows / len(labelled)) / 2
        trained_levels = old.measured.summaries[:, QUEUE_SIZE] - np.log2(units.lot)
        later_levels = summaries[:, QUEUE_SIZE] - np.log2(units.lot)
        tokens = queue_tokens(trained_levels, stocks, later_levels, mix, shares is not None)
        replace_queues(new.inputs, tokens)
        units = replace(units, queue_tokens=tokens)
    # Agreeing with its own predictions is no evidence, so the model will be no surer than this.
    expected = predicted().max(axis=1).mean()

    anchors = fitting.recency_weights(labelled, stocks, recipe)
    batches = fitting.planned_batches(recipe, len(later), len(model.stocks)) * BATCHES_PER_ROUND
    inputs = np.concatenate([old.inputs, new.inputs])
    plan = TrainingStage(
        "", recipe, model.config, inputs, stocks, anchors, max(1, round(batches)), 0, 0.5
    )
    for number in range(1, recipe.rounds + 1):
        random = np.random.default_rng([model.history.seed, number])
        labels, confidence = _pseudo_labels(model, new.inputs, shares, compute, random)
        trusted = ~lowest_of_each(confidence, labels, DISCARDED)
        weights = (
            anchors / anchors.sum() * LABELLED_SHARE,
            trusted / trusted.sum() * (1 - LABELLED_SHARE),
        )
        plan = replace(
            plan,
            stage=f"adapting {number}",
            stocks=np.concatenate([stocks, labels]),
            sample_weights=np.concatenate(weights),
            seed=int(random.integers(2**62)),
        )
        members, curve = train(plan, model.members, compute, checkpoint)
        history = replace(model.history, adapted_to=later.name, curve=model.history.curve + curve)
        model = replace(model, members=members, history=history)

    after = Ensemble(model.config, model.members, compute)
    centres, noise = fitting.stock_centres(after, inputs, stocks)
    return replace(
        model,
        units=units,
        temperature=temperature_for(after(sample)[0], expected),
        calibrated_span=model.span_with(later),
        centres=centres,
        centre_noise=noise,
        profile=profile.updated(new.measured, labels, np.arange(len(model.stocks))),
        references=fitting.sampled_references(after, plan),
    )


def _declined(model: Model, reason: str) -> Model:
    warnings.warn(f"the model was not adapted: {reason}", DataWarning, stacklevel=4)
    return model


def check_adaptable(labelled: Windows, later: Windows) -> None:
    if later.length != labelled.length:
        raise InputError(
            f"{later.name} has windows of {later.length} events and {labelled.name} of "
            f"{labelled.length}. Adapting needs one length."
        )


def smoothed(probabilities: np.ndarray, embeddings: np.ndarray, neighbours: int) -> np.ndarray:
    """Each window's probabilities, mixed again and again with those of its nearest neighbours."""
    neighbours = min(neighbours, len(embeddings) - 1)
    if not neighbours:
        return probabilities
    points = torch.from_numpy(embeddings - embeddings.mean(axis=0))
    widest = torch.linalg.eigh((points.T @ points).double())[1][:, -DIRECTIONS:].float()
    points = torch.nn.functional.normalize(points @ widest)
    nearest = torch.cat([(part @ points.T).topk(neighbours + 1)[1] for part in points.split(256)])
    own = mixed = torch.from_numpy(probabilities)
    for _ in range(SMOOTHING_PASSES):
        around = torch.nn.functional.embedding_bag(nearest[:, 1:], mixed, mode="mean")
        mixed = own.lerp(around, SMOOTHING)
    return mixed.numpy()


def _rebalanced(
    model: Model, logits: np.ndarray, length: int, shares: np.ndarray | None
) -> np.ndarray:
    """Probabilities whose means are the `shares`, if those are stated."""
    probabilities = np.exp(model.log_probabilities(logits, length))
    return probabilities if shares is None else balanced(probabilities, shares)


def _pseudo_labels(
    model: Model,
    inputs: np.ndarray,
    shares: np.ndarray | None,
    compute: Compute,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's likeliest stock, and how likely that is."""
    ensemble = Ensemble(model.config, model.members, compute)
    labels, confidence = np.empty(len(inputs), np.int64), np.empty(len(inputs))
    pools = 1 + len(inputs) // max(POOL, POOL_PER_STOCK * len(model.stocks))
    for pool in np.array_split(random.permutation(len(inputs)), pools):
        logits, embeddings = ensemble(inputs[pool])
        probabilities = _rebalanced(model, logits, inputs.shape[1], shares).astype(np.float32)
        # With few windows of a stock, most of a window's neighbours would be other stocks'.
        neighbours = min(model.recipe.neighbours, len(pool) // len(model.stocks) // 10)
        with torch_session(compute):
            probabilities = smoothed(probabilities, embeddings, neighbours)
        labels[pool], confidence[pool] = probabilities.argmax(axis=1), probabilities.max(axis=1)
    return labels, confidence
