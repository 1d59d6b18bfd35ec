"""One rule for whether a feed is whole, for files and live.

A gap is a vendor's signal that data was lost, or a silence of a whole channel beyond a limit. After
a gap, a stock's quotes are stale until the feed states them anew: in its next top-of-book record,
or for a book of orders in a snapshot.
"""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.updates import (
    BREAK,
    CLEAR,
    EVENT,
    IMBALANCE_PULSE,
    LOST_ALL,
    LOST_QUOTES,
    NEVER,
    ORDER_PULSE,
    QUOTE_PULSE,
    SILENT,
    TOP,
    FeedChunk,
    grown,
    joined,
    taken,
)
from tapereader.market import calendar
from tapereader.market.calendar import MINUTE, SECOND
from tapereader.market.spec import NASDAQ, AuctionSpec

# Three rounds of Nasdaq's imbalances at their slowest. No shorter silence is a gap.
SILENCE_LIMIT = 30 * SECOND
IMBALANCE_ROUND = 10 * SECOND
# Quotes have no schedule, and a few thin stocks can all rest for minutes. So the limit holds for a
# busy channel: one with this many pulses in each of the last two spans, of either length.
BUSY_PULSES, BUSY_SPANS = 20, (12 * SECOND, 30 * SECOND)
# Twice the limit holds for a steady channel: one with no longer pause than this, for this long.
STEADY_PAUSE, MEMORY = 12 * SECOND, 2 * MINUTE
# From this long before the auction, any silence that an unknown order follows is a gap.
RUN_UP = 5 * MINUTE
CONTEST_END = NASDAQ.last_second * SECOND


class Gap(NamedTuple):
    start: int  # the last time at which the channel was known to be whole
    end: int  # NEVER while it lasts


@dataclass
class Silence:
    start: int
    end: int
    limit: int  # how long it may last before it is a gap; NEVER for a thin channel
    closing_limit: int  # the same for its time before the close, if it lasts past that
    lost_orders: bool = False  # afterwards, the feed named an order that it had never added


class Channel:
    """The silences between one channel's pulses. The time before its first pulse is one too."""

    def __init__(self) -> None:
        self._recent = np.zeros(1, np.int64)
        self._ended: list[Silence] = []

    def hear(self, pulses: np.ndarray) -> None:
        if len(pulses):
            times = np.concatenate([self._recent, pulses])
            known = len(self._recent)
            for at in known + np.flatnonzero(np.diff(times[known - 1 :]) > SILENCE_LIMIT):
                self._ended.append(_silence(times[:at], int(times[at])))
            self._recent = times[times.searchsorted(times[-1] - MEMORY) :]

    def silences(self, now: int = 0) -> list[Silence]:
        """Those that have ended, and the one that still lasts at `now`, if any."""
        is_silent = now - self._recent[-1] > SILENCE_LIMIT
        return self._ended + ([_silence(self._recent, NEVER)] if is_silent else [])

    def last_before(self, time: int) -> int:
        earlier = self._recent[self._recent < time]
        return int(earlier[-1]) if len(earlier) else self._ended[-1].start if self._ended else 0


def _silence(pulses: np.ndarray, end: int) -> Silence:
    start = int(pulses[-1])

    def longest_pause(span: int) -> int:
        return int(np.diff(pulses[pulses > start - span], prepend=start - span).max())

    for span in BUSY_SPANS:
        edges = pulses.searchsorted([start - 2 * span, start - span, start], side="right")
        if np.diff(edges).min() >= BUSY_PULSES:
            # Many feeds stop at the close, so there only an unusual pause before it can tell.
            unusual = max(3 * longest_pause(2 * span) // 2, 2 * SECOND)
            return Silence(start, end, SILENCE_LIMIT, min(unusual, SILENCE_LIMIT))
    if longest_pause(MEMORY) <= STEADY_PAUSE:
        return Silence(start, end, 2 * SILENCE_LIMIT, SILENCE_LIMIT)
    return Silence(start, end, NEVER, NEVER)


class Freshness:
    """Follows one day of a feed. `spec` is None where the closing auction does not matter."""

    def __init__(
        self, book: OrderBook, day: date, spec: AuctionSpec | None, is_stock_exchange: bool = True
    ) -> None:
        self._book, self._spec, self._auction = book, spec, calendar.auction_start(day)
        # Outside a stock exchange's regular hours, silence is normal.
        self._hours = calendar.hours_of(day, None) if is_stock_exchange else (0, 0)
        self._run_up = self._auction - RUN_UP if spec else NEVER
        self._last_row = self._auction + spec.seconds[-1] * SECOND if spec else 0
        self._quotes, self._imbalances = Channel(), Channel()
        self._lost_quotes: list[Gap] = []
        self._lost_imbalances: list[Gap] = []
        self._refreshed = np.zeros(0, np.int64)
        self._is_suspect, self._judged, self._screened = False, 0, 0
        self._suspects: list[Silence] = []
        self.has_orders = False
        self.events_dropped = 0

    @property
    def refreshed(self) -> np.ndarray:
        """When each stock's quotes were last stated anew. Kept only once a gap is suspected."""
        self._refreshed = grown(self._refreshed, len(self._book.stocks))
        return self._refreshed[: len(self._book.stocks)]

    def lose_the_day(self) -> None:
        """The vendor says that the day has gaps, but not where."""
        self._lost_quotes.append(Gap(0, NEVER))

    def observe(self, chunk: FeedChunk) -> None:
        """Take note of a chunk that has just been applied to the book."""
        kinds, times = chunk.signals["kind"].copy(), chunk.signals["time"]
        self.has_orders = self.has_orders or bool((kinds == ORDER_PULSE).any())
        if len(kinds) and kinds.max() <= QUOTE_PULSE:  # as all day before the auction
            self._quotes.hear(times)
        elif len(kinds):
            self._hear(kinds, times)

        silences = self._quotes.silences()
        for silence in silences[self._judged :]:
            if self._is_too_long(silence, silence.end) or silence.end > self._run_up:
                self._suspects.append(silence)
        self._judged = len(silences)
        unknown = self._book.first_unknown_time
        before = [silence for silence in self._suspects if silence.end <= unknown]
        if before:
            last = before[-1]
            last.lost_orders |= unknown <= last.end + SILENCE_LIMIT or self._is_too_long(
                last, unknown
            )

        if self._suspects or self._lost_quotes:
            updates = chunk.updates
            is_top = (updates["kind"] == TOP) & (updates["flags"] == SILENT)
            is_clear = updates["kind"] == CLEAR
            # A snapshot keeps old times, so it may seem as old as the signal that it answers.
            stated = np.flatnonzero(is_top | is_clear)
            times = updates["time"][stated] + is_clear[stated]
            np.maximum.at(self.refreshed, updates["stock"][stated], times)

    def quote_gaps(self, now: int = 0) -> list[Gap]:
        """The gaps in the quotes that are known at `now`."""
        gaps = list(self._lost_quotes)
        lasting = self._quotes.silences(now)[self._judged :]
        imbalance_gaps = [gap for gap in self._silent_imbalances(now) if gap.start > self._auction]
        for silence in self._suspects + lasting:
            # A book of orders that lost messages soon meets an unknown order, which is surer than
            # silence. Only in the auction is there no time to wait for that.
            can_wait = self.has_orders and (not self._spec or silence.end <= self._auction)
            if silence.lost_orders or (self._is_too_long(silence, now) and not can_wait):
                gaps.append(Gap(silence.start, silence.end))
                continue
            # When both channels fall silent together, it is the link, however thin the quotes are.
            for other in imbalance_gaps:
                start = max(silence.start, other.start)
                if min(silence.end, other.end, now) - start > SILENCE_LIMIT:
                    gaps.append(Gap(start, silence.end))
                    break
        return gaps

    def imbalance_gaps(self, now: int) -> list[Gap]:
        """Those that are known at `now`, and begin before the last row's instant."""
        gaps = self._lost_imbalances + self._silent_imbalances(now)
        return [gap for gap in gaps if gap.start < self._last_row]

    def screened(self, events: np.ndarray) -> np.ndarray:
        """The events less those of a stale book, with every stock's window broken at each gap."""
        gaps = self.quote_gaps()
        if not gaps:
            return events
        times, refreshed = events["time"], self.refreshed[events["stock"]]
        is_stale, breaks = np.zeros(len(events), np.bool_), []
        for gap in gaps:
            is_stale |= (gap.start + SECOND < times) & (times < gap.end)
            if self.has_orders:
                is_stale |= (times >= gap.end) & ((refreshed < gap.end) | (times < refreshed - 1))
            if gap.end > self._screened:
                marks = np.zeros(len(self._book.stocks), EVENT)
                marks["time"], marks["action"] = gap.end - 1, BREAK
                marks["stock"] = np.arange(len(marks))
                breaks.append(marks)
        self._screened = max(gap.end for gap in gaps)
        is_stale &= events["action"] < BREAK
        self.events_dropped += int(is_stale.sum())
        return joined([*breaks, taken(events, ~is_stale)], by_time=True)

    def _hear(self, kinds: np.ndarray, times: np.ndarray) -> None:
        done = 0
        for at in [*np.flatnonzero((kinds == LOST_QUOTES) | (kinds == LOST_ALL)), len(kinds)]:
            self._quotes.hear(times[done:at][kinds[done:at] <= QUOTE_PULSE])
            self._imbalances.hear(times[done:at][kinds[done:at] == IMBALANCE_PULSE])
            done = at
            if at < len(kinds):
                self._lose(int(times[at]), kinds[at] == LOST_ALL)

    def _lose(self, time: int, imbalances_too: bool) -> None:
        # A flagged record is itself suspect. The gateway's error follows records that are good.
        start = time if imbalances_too else self._quotes.last_before(time)
        if self._lost_quotes and start <= self._lost_quotes[-1].end:
            earlier = self._lost_quotes.pop()
            self._lost_quotes.append(Gap(earlier.start, max(earlier.end, time + 1)))
        else:
            self._lost_quotes.append(Gap(start, time + 1))
        if imbalances_too:
            self._lost_imbalances.append(Gap(time, time + 1))

    def _is_too_long(self, silence: Silence, now: int) -> bool:
        opening, close = self._hours
        end = silence.end if silence.end < NEVER else now
        limit = silence.limit if end < close else silence.closing_limit
        return silence.start >= opening and min(end, close) - silence.start > limit

    def _silent_imbalances(self, now: int) -> list[Gap]:
        """Imbalances come on a schedule, so any silence before the close is a gap."""
        if not self._spec:
            return []
        gaps = []
        for silence in self._imbalances.silences(now):
            start = max(silence.start, self._auction)
            if not silence.start:
                # In some years Nasdaq began at the first change of rules.
                seconds = (silence.end - self._auction) / SECOND
                is_gap = seconds > 2 and not 0 <= seconds - self._spec.rule_changes[0] <= 2
                is_gap &= silence.end < NEVER
            else:
                end = min(silence.end, now, self._hours[1])
                # Data that was cut for the contest's rows ends at their last instant.
                is_last = silence.end == NEVER and 0 <= start - self._auction - CONTEST_END < SECOND
                is_gap = end - start > SILENCE_LIMIT and not (is_last and start >= self._last_row)
            if is_gap:
                gaps.append(Gap(start, silence.end))
        return gaps
