"""The inputs and models that the parts share."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import tapereader as tr
from benchmarks.harness import Loaded, baseline
from benchmarks.inputs import HISTORY_DAYS, auction_file, events_file, published_fold
from benchmarks.paths.work import on_frames
from benchmarks.plain import auction, identify

_WINDOW_HISTORY_DAYS, _WINDOWS_A_DAY = 3, 480


@dataclass
class Bench:
    folder: Path
    quick: bool
    names: itertools.count = field(default_factory=itertools.count)

    def sizes(self, *sizes):
        return sizes[:1] if self.quick else sizes

    def out(self, suffix=""):
        return self.folder / f"out{next(self.names)}{suffix}"

    @cached_property
    def forecaster(self):
        tr.AuctionForecaster().fit(auction_file(HISTORY_DAYS)).save(self.folder / "forecaster")
        return self.folder / "forecaster"

    @cached_property
    def fold(self):
        return published_fold(5 if self.quick else auction.TREES_A_FOLD)

    @property
    def boosters(self):
        return Loaded(auction.load, self.fold)

    @cached_property
    def classifier(self):
        model = tr.StockClassifier(settings={"batches": 20} if self.quick else None)
        model.fit(events_file(20, _WINDOW_HISTORY_DAYS)).save(self.folder / "classifier")
        return self.folder / "classifier"

    @cached_property
    def gru(self):
        baseline(identify.save, Loaded(identify.network), self.folder / "gru.pt")
        return self.folder / "gru.pt"

    @property
    def network(self):
        return Loaded(identify.load, self.gru)

    def auction_work(self, job, days, options, plain, ours, step=10):
        data, task = rows_file(days, step=step), f"auction {job}"
        shell = ["auction", job, data, self.fold, self.out()], ["auction", job, data, *options]
        task += f" at a step of {step} s" * (step != 10)
        return on_frames(task, days_text(days), data, shell, plain, ours)

    def identify_work(self, job, days, options, plain, ours):
        data = windows_file(days)
        shell = ["identify", job, data, self.gru, self.out()], ["identify", job, data, *options]
        return on_frames(f"identify {job}", windows_text(days), data, shell, plain, ours)


def rows_file(days, suffix=".csv", step=10):
    """Days that `Bench.forecaster` has not seen."""
    return auction_file(days, suffix, HISTORY_DAYS, step)


def windows_file(days, suffix=".csv"):
    """Days that `Bench.classifier` has not seen."""
    return events_file(20, days, suffix, _WINDOW_HISTORY_DAYS)


def days_text(days):
    return f"{days} day{'s' * (days > 1)}"


def windows_text(days):
    return f"{_WINDOWS_A_DAY * days:,} windows"
