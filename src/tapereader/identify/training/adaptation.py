"""Learning from a later period's unlabelled windows.

Each round predicts their stocks, smooths each pseudo-label over the window's nearest neighbours,
and trains on the surer ones beside labelled windows. A drifted stock's windows still lie together,
so its label spreads from those that look as they did to those that no longer do.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl
import torch
from scipy.special import softmax

from tapereader.errors import InputError, suggest
from tapereader.identify.labels import numbered_stocks, places_among
from tapereader.identify.model import Model
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.scores import temperature_for
from tapereader.identify.training import fitting
from tapereader.identify.training.loop import TrainingPlan, train
from tapereader.identify.training.splits import lowest_of_each
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute
from tapereader.runtime.torch_training import torch_session
from tapereader.tables import Windows

Mix = str | Mapping[str, float] | Mapping[int, float]
# Of each stock's pseudo-labels, the least sure share is not trained on.
DISCARDED = 0.3
LABELLED_SHARE = 0.3
# Without a stated mix, predictions lean this far toward the mix that they suggest, which
# keeps an absent stock from capturing a present one's windows.
FOLLOWING = 0.35
# Agreeing with its own predictions is no evidence, so a model's doubt shrinks only by the share of
# errors that adapting usually removes.
ERRORS_REMOVED = 0.2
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
    """`model`, which was fitted on `labelled`, after adapting to `later`."""
    recipe, seed = model.recipe, model.history.seed
    fitting.require_room(2 * (len(labelled) + len(later)), labelled.length, recipe)
    both = (fitting.encode_all(windows, model.units, recipe) for windows in (labelled, later))
    inputs = np.concatenate([encoded.inputs for encoded in both])
    stocks = numbered_stocks(labelled)[1]
    unlabelled = inputs[len(labelled) :]
    anchors = fitting.recency_weights(labelled, stocks, recipe)
    batches = fitting.planned_batches(recipe, len(later), len(model.stocks)) * BATCHES_PER_ROUND
    members, curve = model.members, list(model.history.curve)
    for number in range(1, recipe.rounds + 1):
        ensemble = Ensemble(model.config, members, compute)
        random = np.random.default_rng([seed, number])
        with torch_session(compute):
            labels, confidence = _pseudo_labels(model, ensemble, unlabelled, shares, random)
        trusted = ~lowest_of_each(confidence, labels, DISCARDED)
        weights = np.r_[
            anchors / anchors.sum() * LABELLED_SHARE, trusted / trusted.sum() * (1 - LABELLED_SHARE)
        ]
        plan = TrainingPlan(
            f"adapting {number}",
            recipe,
            model.config,
            inputs,
            stocks=np.concatenate([stocks, labels]),
            sample_weights=weights,
            batches=max(1, round(batches)),
            seed=int(random.integers(2**62)),
            rate_share=0.5,
        )
        members, further = train(plan, members, compute, checkpoint)
        curve += further
    before, after = (Ensemble(model.config, it, compute) for it in (model.members, members))
    sample = unlabelled[:: 1 + len(later) // fitting.CALIBRATING]
    doubt = 1 - softmax(before(sample)[0] / model.temperature, axis=1).max(axis=1).mean()
    temperature = temperature_for(after(sample)[0], 1 - doubt * (1 - ERRORS_REMOVED))
    centres, noise = fitting.stock_centres(after, inputs, stocks)
    return replace(
        model,
        members=members,
        temperature=temperature,
        familiarity=model.familiarity * temperature / model.temperature,
        centres=centres,
        centre_noise=noise,
        history=replace(model.history, adapted_to=later.name, curve=curve),
    )


def check_adaptable(labelled: Windows, later: Windows) -> None:
    if later.length != labelled.length:
        raise InputError(
            f"{later.name} has windows of {later.length} events and {labelled.name} of "
            f"{labelled.length}. Adapting needs one length."
        )


def stated_mix(mix: Mix, stocks: list[str]) -> np.ndarray:
    """Each stock's share of the later windows. A stock that `mix` leaves out has none.

    >>> stated_mix("B=3, C=1", ["A", "B", "C"]).tolist()
    [0.0, 0.75, 0.25]
    """
    if mix == "equal":
        return np.full(len(stocks), 1 / len(stocks))
    if isinstance(mix, str):
        pairs = [pair.rpartition("=")[::2] for pair in mix.split(",")]
    else:
        pairs = [(str(stock), str(share)) for stock, share in mix.items()]
    names = pl.Series([name.strip() for name, _ in pairs], dtype=pl.String)
    stated = pl.Series([share.strip() for _, share in pairs]).cast(float, strict=False).to_numpy()
    if not (np.isfinite(stated).all() and (stated >= 0).all() and stated.sum() > 0):
        raise InputError(f'the mix is "{mix}". Give "equal", or shares such as AAPL=2,MSFT=1.')
    places = places_among(stocks, names)
    for name in names.filter(places < 0):
        raise InputError(f'the mix has "{name}", which is no stock. {suggest(name, stocks[:50])}')
    return np.bincount(places, stated, len(stocks)) / stated.sum()


def balanced(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The nearest probabilities whose means are `shares`, by Sinkhorn's scaling."""
    probabilities = probabilities + 1e-12
    for _ in range(50):
        probabilities *= shares / (probabilities.mean(axis=0) + 1e-30)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def smoothed(probabilities: np.ndarray, embeddings: np.ndarray, neighbours: int) -> np.ndarray:
    """Each window's probabilities, mixed again and again with those of its nearest neighbours."""
    if not (neighbours := min(neighbours, len(embeddings) - 1)):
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


def _pseudo_labels(
    model: Model,
    ensemble: Ensemble,
    inputs: np.ndarray,
    shares: np.ndarray | None,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's likeliest stock, and how likely that is."""
    labels, confidence = np.empty(len(inputs), np.int64), np.empty(len(inputs))
    pools = 1 + len(inputs) // max(POOL, POOL_PER_STOCK * len(model.stocks))
    for pool in np.array_split(random.permutation(len(inputs)), pools):
        logits, embeddings = ensemble(inputs[pool])
        probabilities = softmax(logits / model.temperature, axis=1)
        if shares is not None:
            probabilities = balanced(probabilities, shares)
        else:
            probabilities = probabilities * probabilities.mean(axis=0) ** FOLLOWING
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        # With few windows of a stock, most of a window's neighbours would be other stocks'.
        neighbours = min(model.recipe.neighbours, len(pool) // len(model.stocks) // 10)
        probabilities = smoothed(probabilities, embeddings, neighbours)
        labels[pool], confidence[pool] = probabilities.argmax(axis=1), probabilities.max(axis=1)
    return labels, confidence
