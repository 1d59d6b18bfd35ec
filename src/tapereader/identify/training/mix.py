"""The mix of stocks among unlabelled windows, and what of a change it cannot explain.

Queues that have all doubled look much like a mix with more liquid stocks. So a shift of the whole
market is taken in full only if, once it is removed, the predicted mix is training's again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.errors import InputError, suggest
from tapereader.identify.features.summaries import QUEUE_SIZE
from tapereader.identify.features.tokens import QUEUES_PER_DOUBLING
from tapereader.identify.labels import places_among
from tapereader.identify.profile import DRIFT, TrainingProfile

Mix = str | Mapping[str, float] | Mapping[int, float]

# The Kullback-Leibler divergence from training's mix, within which errors may explain the rest.
SAME_MIX = 0.22
# Predictions are pushed toward training's mix by this power of the ratio of the two.
PULL = 1.5
# With another mix they lean toward their own, so that an absent stock captures no windows.
FOLLOWING = 0.35
# Windows that vary by less than this share of what lies between stocks are all of one kind.
LEAST_VARIETY = 0.15


@dataclass(frozen=True)
class Correction:
    """What to undo in later windows: steps of the queue tokens, and the bias of predictions."""

    queue_shift: int
    rebalanced: Callable[[np.ndarray], np.ndarray]


def find_correction(
    predict: Callable[[int], np.ndarray],
    summaries: np.ndarray,
    profile: TrainingProfile,
    trained_mix: np.ndarray,
    stated_mix: np.ndarray | None,
) -> Correction:
    """`predict` gives the windows' probabilities after a queue shift has been removed."""

    def queue_shift(mix: np.ndarray) -> int:
        doublings = summaries[:, QUEUE_SIZE].mean() - mix @ profile.means[:, QUEUE_SIZE]
        return round(QUEUES_PER_DOUBLING * doublings)

    if stated_mix is not None:
        return Correction(queue_shift(stated_mix), lambda it: balanced(it, stated_mix))
    predicted = predict(0).argmax(axis=1)
    if np.abs(profile.residuals(summaries, predicted).mean(axis=0)).max() > DRIFT:
        shift = queue_shift(trained_mix)
        if trained_mix @ np.log(trained_mix / _mean(predict(shift))) < SAME_MIX:
            return Correction(shift, lambda it: _scaled(it, (trained_mix / _mean(it)) ** PULL))
    # Only the part of the shift that remains for the predicted stocks is sure to be one.
    shift = queue_shift(np.bincount(predicted, None, len(trained_mix)) / len(predicted))
    return Correction(shift, lambda it: _scaled(it, _mean(it) ** FOLLOWING))


def _mean(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.mean(axis=0) + 1e-12


def _scaled(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    scaled = probabilities * factors
    return scaled / scaled.sum(axis=1, keepdims=True)


def balanced(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The nearest probabilities whose means are `shares`, by Sinkhorn's scaling."""
    probabilities = probabilities + 1e-12
    for _ in range(50):
        probabilities = _scaled(probabilities, shares / _mean(probabilities))
    return probabilities


def is_of_one_kind(
    later: np.ndarray, labelled: np.ndarray, stocks: np.ndarray, profile: TrainingProfile
) -> bool:
    """Whether summaries vary no more than one stock's do, in the ways in which stocks differ."""
    within = np.cov(profile.residuals(labelled, stocks).T)
    # Venues' shares add up to one, so without a ridge the covariance would have no inverse.
    whitening = np.linalg.inv(np.linalg.cholesky(within + 0.05 * np.eye(len(within)))).T
    between, now = (
        np.cov((it / profile.deviations @ whitening).T) for it in (profile.means[stocks], later)
    )
    excess = now - whitening.T @ within @ whitening
    return bool(np.trace(between @ excess) < LEAST_VARIETY * np.trace(between @ between))


def read_mix(mix: Mix, stocks: list[str]) -> np.ndarray:
    """Each stock's share of the later windows. A stock that `mix` leaves out has none.

    >>> read_mix("B=3, C=1", ["A", "B", "C"]).tolist()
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
