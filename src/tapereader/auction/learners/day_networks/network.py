"""A network that reads each stock's day so far, and attends across the stocks of an instant."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tapereader.auction.task import Task
from tapereader.tables import SnapshotBlock

_CONTEXT_WIDTH = 16
_LARGEST_INPUT = 4.0
# The clock, as steps: each minute, and around the start and the indicative prices at 300 s.
_CLOCK_STEPS = (10, 60, 120, 180, 240, 270, 290, 300, 310, 330, 360, 420, 480, 540)


class PaddedIndex(NamedTuple):
    """Each row's place in two padded grids: by stock-day and step, and by instant and stock."""

    stock_day: Tensor
    step: Tensor
    instant: Tensor
    stock: Tensor

    @classmethod
    def of(cls, stock_days: np.ndarray, instants: np.ndarray, device: torch.device) -> PaddedIndex:
        """For rows in time order. A stock's missing instants are skipped, not padded."""
        numbered = (*_numbered(stock_days), *_numbered(instants))
        return cls(*(torch.from_numpy(places).to(device) for places in numbered))


def _numbered(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, counted from 0, and how many rows of that group come before it."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    place = np.empty(len(group), np.int64)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    place[np.argsort(group, kind="stable")] = np.arange(len(group)) - starts
    return group, place


def day_groups(block: SnapshotBlock, rows: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Whole days, gathered into at least that many rows, with each row's stock-day and instant."""
    start = 0
    for day in block.day_spans():
        if day.stop - start >= rows or day.stop == len(block):
            span = slice(start, day.stop)
            start = day.stop
            days = block.day[span].astype(np.int64) - block.day[span.start]
            yield span, (days << 20) + block.stock[span], block.instant[span]


class Context(nn.Module):
    """What a row learns from its stock's day so far, and from the other stocks of its instant."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, _CONTEXT_WIDTH, batch_first=True)
        self.qkv = nn.Linear(width, 3 * _CONTEXT_WIDTH)
        self.out = nn.Linear(2 * _CONTEXT_WIDTH, width, bias=False)

    def forward(
        self, rows: Tensor, index: PaddedIndex, state: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        history, after = self.gru(_padded(rows, index.stock_day, index.step), state)
        projected = _padded(self.qkv(rows), index.instant, index.stock)[:, None]
        present = _padded(torch.ones_like(rows[:, :1]), index.instant, index.stock).bool()
        query, key, value = projected.chunk(3, dim=-1)
        others = functional.scaled_dot_product_attention(query, key, value, present[:, None].mT)
        learnt = history[index.stock_day, index.step], others[index.instant, 0, index.stock]
        return self.out(torch.cat(learnt, dim=1)), after


class DayNetwork(nn.Module):
    """Its forecast is a weighted sum of the directional inputs, with weights that it chooses.

    That form keeps forecasts small where nothing is happening, which a free output must learn.
    """

    centre: Tensor
    spread: Tensor
    share: Tensor
    gated: Tensor
    mirror: Tensor
    clock: Tensor

    def __init__(self, task: Task, seed: int = 0) -> None:
        super().__init__()
        space, width = task.space, task.recipe.width
        features, directional = len(space.names), space.directional
        # The user's columns may have a direction, and so may any of the published features.
        gates_all = not (directional.any() and task.target.directional)
        gated = directional | np.isin(space.names, space.own_names) | gates_all
        self.mirrored = task.mirrored and not space.own_names
        self.second = space.clock
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("share", torch.ones(()))
        signs = [*np.where(directional, -1.0, 1.0), *np.ones(len(_CLOCK_STEPS))]
        self.register_buffer("mirror", torch.tensor(signs, dtype=torch.float32), persistent=False)
        self.register_buffer("gated", torch.from_numpy(np.flatnonzero(gated)), persistent=False)
        self.register_buffer("clock", torch.tensor(_CLOCK_STEPS), persistent=False)
        self.input = nn.Linear(2 * features + len(_CLOCK_STEPS), width)
        self.hidden = nn.Linear(width, width)
        self.context = Context(width)
        self.gates = nn.Linear(width, int(gated.sum()))
        random = torch.Generator().manual_seed(seed)
        for name, weight in self.named_parameters():
            # The forecast starts at zero, and the context starts by adding nothing.
            reach = 0 if name.startswith(("gates.", "context.out.")) else weight.shape[-1] ** -0.5
            nn.init.uniform_(weight, -reach, reach, generator=random)

    def learn_scales(self, sample: np.ndarray) -> None:
        """From training rows, with a row of `sample` for each feature."""
        for place, values in enumerate(sample):
            known = values[~np.isnan(values)]
            if len(known):
                centre = 0.0 if self.mirror[place] < 0 else float(np.median(known))
                gaps = np.abs(known - centre)
                usual = gaps.clip(max=np.quantile(gaps, 0.95)).mean() or gaps.mean() or 1
                self.centre[place], self.spread[place] = centre, float(usual)

    def scaled(self, features: Tensor) -> Tensor:
        """Features at one scale, long tails drawn in and empty values at zero; then the clock."""
        standard = torch.asinh((features - self.centre) / self.spread).nan_to_num(0.0)
        passed = torch.where(features[:, self.second, None] >= self.clock, 1.0, -1.0)
        return torch.cat([standard.clamp(-_LARGEST_INPUT, _LARGEST_INPUT), passed], dim=1)

    def with_dropout(self, inputs: Tensor, share: float, random: torch.Generator) -> Tensor:
        """`inputs` with that share of the features dropped at random, which curbs memorising."""
        features = inputs[:, : len(self.centre)]
        kept = torch.rand(features.shape, generator=random, device=inputs.device) >= share
        return torch.cat([features * kept / (1 - share), inputs[:, len(self.centre) :]], dim=1)

    def forward(
        self, inputs: Tensor, index: PaddedIndex | None, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Forecasts for `scaled` rows, and each stock-day's state. Without `index`, no context."""
        sizes = inputs[:, : len(self.centre)].abs()
        present = functional.silu(self.input(torch.cat([inputs, sizes], dim=1)))
        hidden = self.hidden(present)
        if index is not None:
            context, state = self.context(present, index, state)
            hidden = hidden + context
        weights = self.gates(functional.silu(hidden))
        return (weights.float() * inputs[:, self.gated]).sum(dim=1), state


def _padded(rows: Tensor, outer: Tensor, inner: Tensor) -> Tensor:
    grid = rows.new_zeros((int(outer.max()) + 1, int(inner.max()) + 1, rows.shape[1]))
    return grid.index_put_((outer, inner), rows)
