"""An evaluation's answer in a desk's words: by the clock, and beside what is free."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tapereader.auction.backtest.earnings import earned_text
from tapereader.auction.evaluation.recent_medians import RECENT_DAYS
from tapereader.auction.evaluation.typical import WITHIN
from tapereader.market.target import Target
from tapereader.report.cells import clock_time, exists, number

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
        scores, when = self._leading
        if not self.target.closing:
            sentences = [self._gain(scores), self._mean_error()]
        elif self.target.logarithmic:
            sentences = self._of_the_size()
        else:
            sentences = [self._gain(scores, when), *self._of_the_price()]
        sentences += [self._quantiles(), self._after_the_cutoff(), self._probability()]
        return " ".join(filter(None, [*sentences, self._trading(), *self._comparisons()]))

    @property
    def _subject(self) -> str:
        stand_in = " (a stand-in)" if self.summary["stand_in_crosses"] else ""
        chance = "the chance of " if self.target.binary else ""
        return f"{chance}{self.target.description}{stand_in}"

    @property
    def _leading(self) -> tuple[Figures, str]:
        """The scores that matter most, and when they hold. A desk must act before the cutoff."""
        if not self.target.closing:
            return self.summary, ""
        if self.summary["before_cutoff"] is not None:
            return self.summary["before_cutoff"], f" before {self.cutoff}"
        return self.summary["after_cutoff"], f" after {self.cutoff}"

    def _gain(self, scores: Figures, when: str = "") -> str:
        verdict = _verdict(scores, self.target.baseline_name)
        return f"Forecasting {self._subject}{when} on {self.days}, {self.name} is {verdict}."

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

    def _of_the_size(self) -> list[str]:
        (scores, when), baseline = self._leading, self.target.baseline_name
        own, free, recent = (
            [within_text(moment[column]) for moment in self.moments] for column in WITHIN.values()
        )
        sentences = [
            f"Forecasting {self._subject}{when} on {self.days}, {self.name} is typically within "
            f"{self._at_moments(own)}."
        ]
        if self.moments[0]["recent_median_within"] is not None:
            sentences.append(f"The last {RECENT_DAYS} days' median is within {recent[0]}.")
        return [
            *sentences,
            f"{_capitalised(baseline)} is within {' and '.join(free)}, and on average the forecast "
            f"is {_verdict(scores, 'that')}.",
        ]

    def _of_the_price(self) -> list[str]:
        own, free = (
            [_price_error(moment, key) for moment in self.moments]
            for key in ("mae", "baseline_mae")
        )
        return [
            f"On average it misses by {self._at_moments(own)}.",
            f"{_capitalised(self.target.baseline_name)} misses by {' and '.join(free)}.",
        ]

    def _at_moments(self, errors: list[str]) -> str:
        pairs = zip(errors, self.moments, strict=True)
        return " and ".join(f"{error} at {clock_time(moment['second'])}" for error, moment in pairs)

    def _after_the_cutoff(self) -> str:
        late = self.summary["after_cutoff"]
        if late is None or self.summary["before_cutoff"] is None:
            return ""
        return f"After the cutoff the forecast is {_verdict(late)}."

    def _quantiles(self) -> str:
        """The lowest and the highest, where a quantile is hardest to get right."""
        scores, _ = self._leading
        names = [
            name for name, share in scores.items() if name.startswith("below_") and exists(share)
        ]
        if not names:
            return ""
        low, high = (name.removeprefix("below_") for name in (names[0], names[-1]))
        text = f"{scores[names[0]]:.0%} of outcomes fell below the quantile {low}"
        return f"{text}, and {scores[names[-1]]:.0%} below {high}." if names[1:] else f"{text}."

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


def within_text(share: float | None) -> str:
    """
    >>> within_text(0.28), within_text(0.012)
    ('28%', '1.2%')
    """
    return number(share, ".1%" if (share or 0) < 0.1 else ",.0%")


def _price_error(scores: Figures, key: str) -> str:
    cents = scores[f"{key}_cents"]
    return f"{scores[key] / 100:.3f}%" if cents is None else f"{cents:.1f} cents"


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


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
