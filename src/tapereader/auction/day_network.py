"""A network that reads each stock's day so far, and attends across the stocks of an instant."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_ATTENTION_WIDTH = 16
_LARGEST_INPUT = 4.0


class Places(NamedTuple):
    """Where each row sits in two padded grids: (track, turn) in time, (instant, seat) across."""

    track: Tensor
    turn: Tensor
    instant: Tensor
    seat: Tensor

    @classmethod
    def of(cls, stock_days: np.ndarray, instants: np.ndarray, device: torch.device) -> Places:
        """For rows in time order. A stock's missing instants are skipped, not padded."""
        numbered = (*_numbered(stock_days), *_numbered(instants))
        return cls(*(torch.from_numpy(it).to(device) for it in numbered))


def _numbered(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, counted from 0, and how many rows of that group come before it."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    place = np.empty(len(group), np.int64)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    place[np.argsort(group, kind="stable")] = np.arange(len(group)) - starts
    return group, place


class DayNetwork(nn.Module):
    """Its forecast is a weighted sum of the directional inputs, with weights that it chooses.

    That form keeps forecasts small where nothing is happening, which a free output must learn.
    """

    centre: Tensor
    spread: Tensor
    gated: Tensor
    share: Tensor

    def __init__(self, gated: np.ndarray, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(len(gated)))
        self.register_buffer("spread", torch.ones(len(gated)))
        self.register_buffer("share", torch.ones(()))
        self.register_buffer("gated", torch.from_numpy(np.flatnonzero(gated)), persistent=False)
        self.read = nn.Linear(len(gated), width)
        self.recall = nn.GRU(width, width // 3, batch_first=True)
        self.ask = nn.Linear(width, 3 * _ATTENTION_WIDTH)
        self.think = nn.Linear(width + width // 3 + _ATTENTION_WIDTH, width)
        self.weigh = nn.Linear(width, int(gated.sum()))
        nn.init.zeros_(self.weigh.weight)
        nn.init.zeros_(self.weigh.bias)

    def scaled(self, features: Tensor) -> Tensor:
        """Features at a common scale, with long tails drawn in and empty values at the centre."""
        standard = torch.asinh((features - self.centre) / self.spread)
        return standard.nan_to_num(0.0).clamp(-_LARGEST_INPUT, _LARGEST_INPUT)

    def forward(
        self, inputs: Tensor, places: Places, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Forecasts for `scaled` rows, and each track's state after its grid's last turn."""
        present = functional.silu(self.read(inputs))
        remembered, state = self.recall(_padded(present, places.track, places.turn), state)
        asked = _padded(self.ask(present), places.instant, places.seat)[:, None]
        seated = _padded(
            torch.ones_like(inputs[:, :1], dtype=torch.bool), places.instant, places.seat
        )
        query, key, value = asked.chunk(3, dim=-1)
        others = functional.scaled_dot_product_attention(query, key, value, seated[:, None].mT)
        known = (
            present,
            remembered[places.track, places.turn].to(present.dtype),
            others[places.instant, 0, places.seat],
        )
        weights = self.weigh(functional.silu(self.think(torch.cat(known, dim=1))))
        assert state is not None
        return (weights.float() * inputs[:, self.gated]).sum(dim=1), state


def _padded(rows: Tensor, outer: Tensor, inner: Tensor) -> Tensor:
    grid = rows.new_zeros((int(outer.max()) + 1, int(inner.max()) + 1, rows.shape[1]))
    return grid.index_put_((outer, inner), rows)
