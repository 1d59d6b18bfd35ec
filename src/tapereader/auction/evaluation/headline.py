"""An evaluation's answer in a desk's words: by the clock, and beside what is free."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tapereader.auction.backtest.earnings import earned_text
from tapereader.auction.evaluation.recent_medians import RECENT_DAYS
from tapereader.market.target import Target
from tapereader.report.cells import clock_time, exists

Figures = dict[str, Any]


@dataclass(frozen=True)
class Headline:
    """Of one candidate, whose `summary` is that of the result.

    `moments` are its scores at the first second and at the last before the `cutoff`.
    """

    name: str
    target: Target
    days: str
    cutoff: str
    summary: Figures
    moments: Sequence[Figures]

    def __str__(self) -> str:
        if not self.target.closing:
            sentences = [self._gain(self.summary), self._mean_error()]
        else:
            sentences = self._of_the_close()
        sentences += [self._quantiles(), self._probability(), self._trading(), *self._comparisons()]
        return " ".join(filter(None, sentences))

    @property
    def _leading(self) -> tuple[Figures, str]:
        """The scores that matter most, and when they hold. A desk must act before the cutoff."""
        if not self.target.closing:
            return self.summary, ""
        if self.summary["before_cutoff"] is not None:
            return self.summary["before_cutoff"], f" before {self.cutoff}"
        return self.summary["after_cutoff"], f" after {self.cutoff}"

    def _gain(self, scores: Figures, when: str = "") -> str:
        stand_in = " (a stand-in)" if self.summary["stand_in_crosses"] else ""
        chance = "the chance of " if self.target.binary else ""
        return (
            f"Forecasting {chance}{self.target.description}{stand_in}{when} on {self.days}, "
            f"{self.name} is {_verdict(scores, self.target.baseline_name)}."
        )

    def _mean_error(self) -> str:
        scores, target = self.summary, self.target
        if target.binary:
            return (
                f"Its Brier score is {scores['brier']:.4g}, against {scores['baseline_brier']:.4g}."
            )
        text = f"It misses by {scores['mae']:.4g} on average, in {target.unit}"
        if target.unit in ("basis points", "percent"):
            text = f"It misses by {scores['mae']:.4g} {target.unit} on average"
        if scores["mae_cents"] is not None:
            text += f", or {scores['mae_cents']:.3g} cents a share"
        return f"{text}, and {target.baseline_name} by {scores['baseline_mae']:.4g}."

    def _of_the_close(self) -> list[str]:
        scores, when = self._leading
        sentences = [self._gain(scores, when), *self._by_the_clock()]
        late = self.summary["after_cutoff"]
        if late is not None and late is not scores:
            sentences.append(f"After the cutoff it is {_verdict(late)}.")
        return sentences

    def _by_the_clock(self) -> list[str]:
        own, free = (
            [self._error(moment, whose) for moment in self.moments] for whose in ("", "baseline_")
        )
        times = [clock_time(moment["second"]) for moment in self.moments]
        later = f", and by {times[1]} within {own[1]}" if times[1:] else ""
        of_what = "the auction's size" if self.target.logarithmic else "the close"
        baseline = self.target.baseline_name
        sentences = [
            f"At {times[0]} it is typically within {own[0]} of {of_what}{later}.",
            f"{baseline[0].upper()}{baseline[1:]} is within {' and '.join(free)}.",
        ]
        recent = self.moments[0]["recent_median_mae"]
        if recent is not None:
            sentences.append(
                f"The last {RECENT_DAYS} days' median is within {within_text(recent)}."
            )
        return sentences

    def _error(self, scores: Figures, whose: str) -> str:
        if self.target.logarithmic:
            return within_text(scores[f"{whose}mae"])
        if scores["mae_cents"] is not None:
            return f"{scores[f'{whose}mae_cents']:.1f} cents"
        return f"{scores[f'{whose}mae'] / 100:.3f}%"

    def _quantiles(self) -> str:
        """The lowest and the highest, where a quantile is hardest to get right."""
        scores, when = self._leading
        names = [
            name for name, share in scores.items() if name.startswith("below_") and exists(share)
        ]
        if not names:
            return ""
        low, high = (name.removeprefix("below_") for name in (names[0], names[-1]))
        text = f"{scores[names[0]]:.0%} of outcomes{when} fell below its {low}"
        return f"{text}, and {scores[names[-1]]:.0%} below its {high}." if names[1:] else f"{text}."

    def _probability(self) -> str:
        scores, _ = self._leading
        if self.target.binary or scores["brier_skill"] is None:
            return ""
        text = f"Its chance of a rise has a Brier skill of {scores['brier_skill']:.1%}"
        late = self.summary["after_cutoff"]
        if late is not None and late is not scores and late["brier_skill"] is not None:
            text += f" before the cutoff, and {late['brier_skill']:.1%} after"
        return f"{text}."

    def _trading(self) -> str:
        earned = [earned_text(trade["policy"], trade) for trade in self.summary["trading"]]
        return f"At the quotes and before fees, {'; '.join(earned)}." if earned else ""

    def _comparisons(self) -> list[str]:
        key, score = ("brier", "Brier score") if self.target.binary else ("mae", "MAE")
        sentences = []
        for pair in self.summary["comparison"]:
            low, high = pair["low"], pair["high"]
            verdict = "better" if high < 0 else "worse" if low > 0 else "not clearly different"
            interval = f" ({low:+.3g} to {high:+.3g})" if exists(low) else ""
            sentences.append(
                f"Against {pair['against']} it is {verdict}: {pair[f'{key}_difference']:+.3g} in "
                f"{score}{interval}."
            )
        return sentences


def within_text(log_error: float) -> str:
    """A mean error in logarithms, as the share by which a forecast is too large.

    >>> within_text(0.25), within_text(0.012)
    ('28%', '1.2%')
    """
    share = math.expm1(log_error)
    return f"{share:.1%}" if share < 0.1 else f"{share:,.0%}"


def _verdict(scores: Figures, baseline: str = "") -> str:
    gain, than = scores["gain"], f" than {baseline}" if baseline else ""
    if gain is None:
        return f"no better{than}, as every outcome equals that"
    sure = "one day is too few to say how sure that is"
    if exists(scores["gain_low"]):
        sure = f"95% interval: {scores['gain_low']:z.2%} to {scores['gain_high']:z.2%}"
    if round(gain, 4) == 0:
        return f"no better{than} ({sure})"
    return f"{abs(gain):.2%} {'better' if gain > 0 else 'worse'}{than} ({sure})"
