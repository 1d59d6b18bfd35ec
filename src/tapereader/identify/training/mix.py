"""The mix of stocks among unlabelled windows, and pseudo-labels that respect it."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tapereader.errors import InputError, suggest
from tapereader.identify.labels import places_among
from tapereader.identify.profile import TrainingProfile

Mix = str | Mapping[str, float] | Mapping[int, float]

# Windows that vary by less than this share of what lies between stocks are all of one kind.
LEAST_VARIETY = 0.15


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
        np.cov((rows / profile.deviations @ whitening).T) for rows in (profile.means[stocks], later)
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
    unknown = names.filter(places < 0)
    if len(unknown):
        hint = suggest(unknown[0], stocks[:50])
        raise InputError(f'the mix has "{unknown[0]}", which is no stock. {hint}')
    return np.bincount(places, stated, len(stocks)) / stated.sum()
