"""Whether things happen as often as their forecast probabilities say, decile by decile.

The deciles are unknown until every day is scored. So each batch of days is summed in fine bins
of the log-odds, which suit rare events too, and the bins are joined at the end.
"""

import numpy as np
import polars as pl

from tapereader.validation.sums import GroupSums, ratio

_BINS_A_UNIT = 500
_LEAST_PROBABILITY = 1e-9


def calibration_sums(
    probabilities: np.ndarray, happened: np.ndarray, is_late: np.ndarray
) -> GroupSums:
    """Over the rows with a probability. Those that are late for the cutoff are kept apart."""
    given = ~np.isnan(probabilities)
    chance = probabilities[given].clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    bins = np.floor(_BINS_A_UNIT * np.log(chance / (1 - chance))).astype(np.int64)
    terms = {"rows": given[given], "probability": probabilities[given], "events": happened[given]}
    return GroupSums.of({"calibration": 2 * bins + is_late[given]}, terms)


def calibration(bins: pl.DataFrame) -> pl.DataFrame:
    """From one period's bins, in order. Equal probabilities stay in one decile."""
    middle = pl.col("rows").cum_sum() - pl.col("rows") / 2
    deciles = bins.with_columns(decile=(10 * middle / pl.sum("rows")).cast(pl.Int64) + 1)
    sums = deciles.group_by("decile", maintain_order=True).sum()
    return sums.select(
        "decile",
        "rows",
        mean_probability=ratio("probability", "rows"),
        share=ratio("events", "rows"),
    )
