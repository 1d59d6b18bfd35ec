"""How close a closing size's forecast typically comes: the error that half of them stay within.

A mean would tell of the few rebalances, and not of the usual day. A median is no sum, so each
batch of days counts its errors in fine bins, which can be added up.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tapereader.validation.sums import GroupSums

# Each error, and the column of its median.
WITHIN = {
    "error": "within",
    "baseline_error": "baseline_within",
    "recent_error": "recent_median_within",
}
# Bins are 1% wide, from this error in logarithms to far past any other.
_SMALLEST, _BINS_A_UNIT, _BINS = 1e-6, 100, 2500


def error_counts(
    seconds: np.ndarray, errors: Mapping[str, np.ndarray], kept: np.ndarray
) -> GroupSums:
    """For each kind of error, how many of the `kept` rows fall in each bin at each second."""
    counts = GroupSums({})
    for name, column in WITHIN.items():
        known = kept & ~np.isnan(errors[name])
        sizes = np.log(errors[name][known].clip(min=_SMALLEST) / _SMALLEST)
        bins = (_BINS_A_UNIT * sizes).round().clip(max=_BINS - 1).astype(np.int64)
        counts |= GroupSums.of({column: seconds[known] * _BINS + bins}, {"rows": known[known]})
    return counts


def with_typical_errors(rows: pl.DataFrame, sums: GroupSums, span: int) -> pl.DataFrame:
    """Rows of `span` seconds each, from their `second`, with the medians as shares of the size."""
    for column in WITHIN.values():
        key, count = pl.col(column), pl.col("rows")
        bins = sums[column].select(count, second=key // _BINS // span * span, bin=key % _BINS)
        middle = pl.col("bin").filter(2 * count.cum_sum() >= count.sum()).first()
        error = _SMALLEST * (middle / _BINS_A_UNIT).exp()
        medians = bins.sort("bin").group_by("second").agg((error.exp() - 1).alias(column))
        medians = medians.cast({"second": rows["second"].dtype})
        rows = rows.join(medians, on="second", how="left", maintain_order="left")
    return rows
