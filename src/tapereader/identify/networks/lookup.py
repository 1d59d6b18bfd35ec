"""The sum of each event's token embeddings. On the CPU, PyTorch's gradient of it is the slowest
step of the whole network, so it is two small loops here."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.runtime.jit import kernel


def summed_embeddings(tokens: Tensor, starts: Tensor, table: Tensor) -> Tensor:
    """For (event, token) values, the sum over tokens of `table[starts[token] + value]`."""
    if table.device.type == "cpu":
        return _Lookup.apply(tokens, starts, table)
    return nn.functional.embedding_bag(tokens + starts, table, mode="sum")


@kernel
def _gather(tokens: np.ndarray, starts: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    for event in range(len(tokens)):
        for token in range(len(starts)):
            row = starts[token] + tokens[event, token]
            for i in range(table.shape[1]):
                sums[event, i] += table[row, i]


@kernel
def _scatter(tokens: np.ndarray, starts: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    for event in range(len(tokens)):
        for token in range(len(starts)):
            row = starts[token] + tokens[event, token]
            for i in range(table.shape[1]):
                table[row, i] += sums[event, i]


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tokens: Tensor, starts: Tensor, table: Tensor) -> Tensor:
        ctx.tokens, ctx.starts, ctx.shape = tokens.contiguous().numpy(), starts.numpy(), table.shape
        sums = torch.zeros(len(tokens), table.shape[1])
        _gather(ctx.tokens, ctx.starts, table.detach().numpy(), sums.numpy())
        return sums

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        table = torch.zeros(ctx.shape)
        _scatter(ctx.tokens, ctx.starts, table.numpy(), slopes[0].contiguous().numpy())
        return None, None, table
