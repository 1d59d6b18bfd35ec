"""What a model does about windows that show a symptom: refuse them, warn, or nothing.

One stock may be priced at $500,000 or at a penny, or have a round lot of 10. So only a symptom that
several trained stocks have newly taken on together is a change of unit, and is refused.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from tapereader.errors import DataWarning, InputError
from tapereader.identify.features.summaries import QUEUES, SIZES, SPREAD
from tapereader.identify.features.symptoms import CAUSES, PRICE_UNITS, SIZE_UNITS, STEADY, SYMPTOMS
from tapereader.identify.labels import places_among
from tapereader.identify.profile import Measurements, TrainingProfile
from tapereader.tables import Windows

SEVERAL = 3
# A symptom is a stock's own trait if this share of its training windows had it.
TRAIT_SHARE = 0.05
# A symptom counts once it is in this share of all windows, or of a day that has enough of them.
TELLING_SHARE, FEWEST_IN_A_DAY = 1 / 3, 20
# A real column can be constant for a while. It is dead once this many windows should have varied.
FEWEST_VARYING = 50
# Enough windows to tell one stock from several.
MOST_COMPARED = 200
_OTHER_QUOTE = {"bid": "ask", "ask": "bid"}
_ADVICE = 'Give them in the units of training, train a model on them, or set checks to "warn".'


def check_order(measured: Measurements) -> None:
    """Refuse windows whose events run backwards, which no market can give."""
    if _telling(measured.windows, _shown(measured, "order")).any():
        raise InputError(_message(measured, "order"))


@dataclass(frozen=True)
class WindowChecker:
    stocks: list[str]
    stock_windows: np.ndarray
    profile: TrainingProfile
    has_learnt: Callable[[Windows], np.ndarray]
    checks: str

    def check(self, measured: Measurements) -> None:
        doubts = []
        for name in SYMPTOMS:
            if name in STEADY:
                affected = int(self._is_dead(measured, name))
            else:
                affected = self._stocks_affected(measured, name)
            if not affected:
                continue
            if name == "order":
                raise InputError(_message(measured, name))
            is_of_units = name in (*PRICE_UNITS, *SIZE_UNITS)
            is_several = affected >= min(SEVERAL, len(self.stocks))
            if is_of_units and is_several and self.checks == "refuse":
                raise InputError(f"{_message(measured, name)} {_ADVICE}")
            doubts.append(_message(measured, name))
        if doubts:
            warnings.warn(f"{doubts[0]} The answers may be wrong.", DataWarning, stacklevel=5)

    def _stocks_affected(self, measured: Measurements, name: str) -> int:
        """How many trained stocks newly show a symptom. Unknown stocks that do count as one."""
        windows, shown = measured.windows, _shown(measured, name)
        telling = _telling(windows, shown)
        suspects, counts = shown & telling, self._counts(name)
        if not suspects.any() or self._are_trainings_own(measured, name, suspects):
            return 0
        has_trait = counts >= TRAIT_SHARE * self.stock_windows
        if "stock" not in windows.index.columns:
            if self._are_of_several(measured, name, suspects, has_trait):
                return SEVERAL
            return 0 if has_trait.any() else 1
        stocks = places_among(self.stocks, windows.index["stock"])
        suspected = np.bincount(stocks[suspects & (stocks >= 0)], minlength=len(self.stocks))
        present = np.bincount(stocks[telling & (stocks >= 0)], minlength=len(self.stocks))
        is_affected = (suspected > TELLING_SHARE * present) & ~has_trait
        return max(int(is_affected.sum()), int((stocks[suspects] < 0).any()))

    def _are_of_several(
        self, measured: Measurements, name: str, suspects: np.ndarray, has_trait: np.ndarray
    ) -> bool:
        """Whether all the stocks together fit unlabelled windows best.

        The rivals are each stock alone, and those whose trait the symptom is. Only the summaries
        that the unit in question cannot touch are compared.
        """
        touched = (SPREAD,) if name in PRICE_UNITS else (SIZES, QUEUES)
        kept = [column.aspect not in touched for column in measured.columns]
        summaries = measured.summaries[suspects][:: 1 + suspects.sum() // MOST_COMPARED]
        everyone = np.arange(len(self.stocks))
        residuals = (self.profile.residuals(own, everyone)[:, kept] for own in summaries)
        fits = np.array([-np.square(own).sum(axis=1) / 2 for own in residuals])
        rivals = [fits.sum(axis=0).max()]
        if has_trait.any():
            rivals.append(_fit_of_mixture(fits[:, has_trait]))
        return _fit_of_mixture(fits) > max(rivals)

    def _is_dead(self, measured: Measurements, name: str) -> bool:
        """Whether a column is constant in every window, though it should have varied."""
        shown = _shown(measured, name)
        expected = len(shown) * (1 - self._counts(name).sum() / self.stock_windows.sum())
        if name in _OTHER_QUOTE:
            # A quote may stand still for hours, if the other one does too.
            expected = min(expected, np.sum(~_shown(measured, _OTHER_QUOTE[name])))
        is_dead = shown.all() and expected >= FEWEST_VARYING
        return bool(is_dead and not self._are_trainings_own(measured, name, shown))

    def _are_trainings_own(self, measured: Measurements, name: str, suspects: np.ndarray) -> bool:
        """Training's windows are recognised in another unit too, but then more of them show it."""
        is_as_few = suspects.sum() <= self._counts(name).sum().round()
        return bool(is_as_few and self.has_learnt(measured.windows.take(suspects)).all())

    def _counts(self, name: str) -> np.ndarray:
        return self.profile.symptom_counts[:, SYMPTOMS.index(name)]


def _fit_of_mixture(fits: np.ndarray) -> float:
    """The log likelihood of windows drawn evenly from stocks, given each one's for each stock."""
    return float(np.sum(logsumexp(fits, axis=1) - np.log(fits.shape[1])))


def _shown(measured: Measurements, name: str) -> np.ndarray:
    return measured.symptoms[:, SYMPTOMS.index(name)]


def _telling(windows: Windows, shown: np.ndarray) -> np.ndarray:
    """The windows of the days on which a symptom is common, or else all if it is among all."""
    if "date" in windows.index.columns and shown.any():
        days = windows.index["date"].rank("dense").to_numpy() - 1
        sizes = np.bincount(days)
        is_common = (sizes >= FEWEST_IN_A_DAY) & (np.bincount(days, shown) >= TELLING_SHARE * sizes)
        if is_common.any():
            return is_common[days]
    return np.full(len(shown), shown.sum() >= TELLING_SHARE * len(shown))


def _message(measured: Measurements, name: str) -> str:
    windows, units, shown = measured.windows, measured.units, _shown(measured, name)
    dead = f"have a {name} that never changes, though it did in training. Is it empty?"
    cause = CAUSES.get(name, dead).format(tick=units.usual_tick, lot=units.lot)
    first = windows.index["obs_id"][int(shown.argmax())]
    return f"{windows.name}: {shown.sum():,} of {len(shown):,} windows, such as {first}, {cause}"
