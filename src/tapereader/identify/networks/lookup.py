"""The sum of each event's token embeddings.

On the CPU, PyTorch's gradient of it adds a third to the time of training, so it is a loop here.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.runtime.jit import kernel


def summed_embeddings(rows: Tensor, table: Tensor) -> Tensor:
    """For (event, token) row numbers, each event's sum of those rows of `table`."""
    if table.device.type == "cpu" and table.requires_grad:
        return _Lookup.apply(rows, table)
    return nn.functional.embedding_bag(rows, table, mode="sum")


@kernel
def _scatter(rows: np.ndarray, gradient: np.ndarray, table: np.ndarray) -> None:
    for event in range(len(rows)):
        for row in rows[event]:
            for i in range(table.shape[1]):
                table[row, i] += gradient[event, i]


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, table: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows.contiguous().numpy(), table.shape
        return summed_embeddings(rows, table.detach())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        table = torch.zeros(ctx.shape)
        _scatter(ctx.rows, gradients[0].contiguous().numpy(), table.numpy())
        return None, table
