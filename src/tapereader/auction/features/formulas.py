"""A feature written as its formula. Ours and the user's are written alike."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from numbers import Integral, Real

import numpy as np

from tapereader.auction.features.history import LONGEST_WINDOW, SUMMARIES
from tapereader.auction.features.step import Op
from tapereader.errors import InputError, suggest
from tapereader.market.spec import CLOSE

# Rolling statistics read a value every 10 s on any clock, so finer rows cost no more for each row.
SAMPLED_EVERY = 10
EARLIER, GROUP = "earlier:", "group:"


class Formula:
    """A value for each stock at the present instant. Start one with `column` or `earlier`.

    Formulas and numbers combine with `+`, `-`, `*`, `/`, `//`, `%` and `abs`. `>` and `<` give 1
    or 0. Arithmetic with an empty value is empty, and so is division by zero. Rolling statistics
    read the present value and one every 10 s before it, within the day, and skip empty ones.
    """

    # So that NumPy's numbers leave `number * formula` to the formula.
    __array_ufunc__ = None

    def __init__(self, op: Op, *parts: Formula | float, detail: float | str = 0) -> None:
        self.op, self.detail = op, detail
        self.parts: tuple[Formula, ...] = tuple(map(_as_formula, parts))
        self.reads_history: bool = str(detail).startswith(EARLIER) or any(
            part.reads_history for part in self.parts
        )

    def __add__(self, other: Formula | float) -> Formula:
        return Formula(Op.ADD, self, other)

    def __sub__(self, other: Formula | float) -> Formula:
        return Formula(Op.SUBTRACT, self, other)

    def __mul__(self, other: Formula | float) -> Formula:
        return Formula(Op.MULTIPLY, self, other)

    def __truediv__(self, other: Formula | float) -> Formula:
        return Formula(Op.DIVIDE, self, other)

    def __radd__(self, other: float) -> Formula:
        return Formula(Op.ADD, other, self)

    def __rsub__(self, other: float) -> Formula:
        return Formula(Op.SUBTRACT, other, self)

    def __rmul__(self, other: float) -> Formula:
        return Formula(Op.MULTIPLY, other, self)

    def __rtruediv__(self, other: float) -> Formula:
        return Formula(Op.DIVIDE, other, self)

    def __neg__(self) -> Formula:
        return self * -1

    def __gt__(self, other: Formula | float) -> Formula:
        return Formula(Op.EXCEEDS, self, other)

    def __lt__(self, other: Formula | float) -> Formula:
        return Formula(Op.EXCEEDS, other, self)

    def __bool__(self) -> bool:
        raise InputError("a formula is not true or false. For `a and b`, write (a > 0) * (b > 0).")

    def __floordiv__(self, other: float) -> Formula:
        return Formula(Op.FLOOR, self / other)

    def __mod__(self, other: float) -> Formula:
        return self - self // other * other

    def __abs__(self) -> Formula:
        return larger(self, self * -1)

    def or_else(self, other: Formula | float) -> Formula:
        """`other` where this is empty."""
        return Formula(Op.OR_ELSE, self, other)

    def clip(self, low: Formula | float, high: Formula | float) -> Formula:
        """The value, kept between `low` and `high`."""
        return smaller(larger(self, low), high)

    def sign(self) -> Formula:
        """1, 0 or -1."""
        return (self > 0) - (self < 0)

    def root(self) -> Formula:
        """The square root; empty below zero."""
        return Formula(Op.ROOT, self)

    def log(self) -> Formula:
        """The natural logarithm; empty unless the value is above zero."""
        return Formula(Op.LOG, self)

    def known(self) -> Formula:
        """1 where there is a value, and 0 where it is empty."""
        return (self > -np.inf).or_else(0)

    def ago(self, seconds: int) -> Formula:
        """The stock's value that many seconds ago; empty if it had no row then."""
        return Formula(Op.AGO, self, detail=seconds) if _checked_seconds(seconds) else self

    def at(self, second: int) -> Formula:
        """The stock's value at that second of the day; empty until then."""
        return Formula(Op.AT, self, detail=_checked_seconds(second))

    def change(self, seconds: int) -> Formula:
        """The present value minus the value that many seconds ago."""
        return self - self.ago(seconds)

    def growth(self, seconds: int) -> Formula:
        """The change, as a share of the earlier value."""
        return self / self.ago(seconds) - 1

    def mean_over(self, seconds: int) -> Formula:
        """The mean over the last `seconds`, summed afresh so that an outlier leaves no trace.

        The mean of a value that has not changed is exactly that value.
        """
        values = self._samples(seconds)
        rough = mean(values)
        # What is left over is the first sum's rounding, which would pass for a move.
        return rough + total(value - rough for value in values) / count(values)

    def sum_over(self, seconds: int) -> Formula:
        """The sum over the last `seconds`; 0 if every value is empty."""
        return total(self._samples(seconds))

    def std_over(self, seconds: int) -> Formula:
        """The sample standard deviation over the last `seconds`; 0 if the value has not changed."""
        values = self._samples(seconds)
        centre = self.mean_over(seconds)
        squares = total((value - centre) * (value - centre) for value in values)
        return (squares / larger(count(values) - 1, 0)).root()

    def highest(self, seconds: int) -> Formula:
        """The highest value in the last `seconds`; empty where the present value is."""
        return reduce(larger, (value.or_else(self) for value in self._samples(seconds)))

    def lowest(self, seconds: int) -> Formula:
        """The lowest value in the last `seconds`; empty where the present value is."""
        return reduce(smaller, (value.or_else(self) for value in self._samples(seconds)))

    def _samples(self, seconds: int) -> list[Formula]:
        if not _checked_seconds(seconds) or seconds % SAMPLED_EVERY:
            raise InputError(
                f"a rolling window is {seconds} s; it must be {SAMPLED_EVERY} s or a multiple."
            )
        return [self.ago(back) for back in range(0, seconds, SAMPLED_EVERY)]

    def sum_across(self, *, by: str | None = None) -> Formula:
        """The sum over this instant's stocks, or over those with the same value in column `by`."""
        if by is None:
            return Formula(Op.SUM_ACROSS, self)
        return Formula(Op.SUM_WITHIN, self, column(f"{GROUP}{by}"))

    def mean_across(self, weight: Formula | float = 1, *, by: str | None = None) -> Formula:
        """The weighted mean over this instant's stocks, or over those with the same `by`.

        For the index's mean, give `column("stock_weights")` as the `weight`.
        """
        rough = rough_mean_across(self, weight, by)
        return rough + rough_mean_across(self - rough, weight, by)

    def rank_across(self, *, by: str | None = None) -> Formula:
        """The rank among this instant's stocks, or among those with the same `by`.

        It is a share, of which 1 is the highest. Ties get their mean.
        """
        return Formula(Op.RANK_WITHIN, self, 0 if by is None else column(f"{GROUP}{by}"))


def _as_formula(value: Formula | float) -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(value, bool):
        raise InputError("formulas cannot be compared with == or !=. Use > and <.")
    if not isinstance(value, Real):
        raise InputError(
            f"{value!r:.40} is not a number or a formula. For a column, use tr.column."
        )
    return Formula(Op.CONSTANT, detail=float(value))


def _checked_seconds(seconds: int) -> int:
    if not isinstance(seconds, Integral) or not 0 <= seconds <= CLOSE:
        raise InputError(
            f"a formula is given {seconds!r} seconds. It cannot look ahead or past the day's "
            f"start, so give a whole number from 0 to {CLOSE}."
        )
    return seconds


def column(name: str) -> Formula:
    """A formula for a column of the snapshots, of the daily table, or of your feature function.

    It may also name `stock_weights`, the index weights. Outcomes, such as `target`, are refused.

    >>> import tapereader as tr
    >>> rows = tr.simulate_auction(stocks=4, days=1)
    >>> rank = tr.column("wap").change(30).rank_across()
    >>> tr.auction_features(rows, formulas={"rank": rank})["rank"].tail(4).sort().to_list()
    [0.25, 0.5, 0.75, 1.0]
    """
    return Formula(Op.INPUT, detail=name)


def earlier(summary: str, days: int = LONGEST_WINDOW) -> Formula:
    """A formula for the median of a stock's daily `summary` over that many days before today."""
    if summary not in SUMMARIES:
        raise InputError(f'no summary "{summary}" of earlier days. {suggest(summary, SUMMARIES)}')
    if not isinstance(days, Integral) or not 1 <= days <= LONGEST_WINDOW:
        raise InputError(f"days is {days!r}; it must be a whole number from 1 to {LONGEST_WINDOW}.")
    return column(f"{EARLIER}{summary}:{days}")


def larger(a: Formula, b: Formula | float) -> Formula:
    return Formula(Op.LARGER, a, b)


def smaller(a: Formula, b: Formula | float) -> Formula:
    return Formula(Op.SMALLER, a, b)


def total(values: Iterable[Formula]) -> Formula:
    """The sum, skipping empty values."""
    return reduce(Formula.__add__, (value.or_else(0) for value in values))


def count(values: Iterable[Formula]) -> Formula:
    return reduce(Formula.__add__, (value.known() for value in values))


def mean(values: list[Formula]) -> Formula:
    return total(values) / count(values)


def rough_mean_over(value: Formula, seconds: int) -> Formula:
    """`mean_over` with its last digit left as rounded, which stored models have learnt."""
    return mean(value._samples(seconds))


def rough_mean_across(value: Formula, weight: Formula | float, by: str | None = None) -> Formula:
    """The same for `mean_across`."""
    return (value * weight).sum_across(by=by) / (value.known() * weight).sum_across(by=by)


def imbalance(a: Formula, b: Formula) -> Formula:
    """How far a outweighs b, from -1 to 1; empty where both are zero."""
    return (a - b) / (a + b)
