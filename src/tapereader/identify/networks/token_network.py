"""The default network: token embeddings, a few dilated convolutions, and an average over events."""

from typing import Self

import torch
from torch import Tensor, nn

from tapereader.identify.features.tokens import TABLE_ROWS, TABLE_STARTS, TOKENS, blurring
from tapereader.identify.networks.lookup import summed_embeddings
from tapereader.identify.recipes import EMBEDDINGS

EMBEDDING = EMBEDDINGS["tokens"]


class TokenNetwork(nn.Module):
    """Reads (window, event, token) values, for windows of any length.

    `CompiledNetwork` repeats `forward`, so a change here needs one there.
    """

    starts: Tensor
    blur: Tensor
    settled: Tensor | None = None  # the blurred table, while it is not being trained

    def __init__(self, stocks: int, width: int, layers: int) -> None:
        super().__init__()
        self.register_buffer("starts", torch.tensor(TABLE_STARTS), persistent=False)
        self.register_buffer("blur", torch.tensor(blurring()), persistent=False)
        self.table = nn.Parameter(0.1 * torch.randn(TABLE_ROWS, width))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding="same", dilation=2**layer)
            for layer in range(layers)
        )
        self.widen = nn.Conv2d(width, 2 * width, 1)
        self.summary = nn.Sequential(
            nn.BatchNorm1d(2 * width), nn.Linear(2 * width, EMBEDDING), nn.GELU()
        )
        self.head = nn.Linear(EMBEDDING, stocks)

    def train(self, mode: bool = True) -> Self:
        self.settled = None if mode else (self.blur @ self.table).detach()
        return super().train(mode)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Each window's logits, and the embedding that they come from."""
        with torch.autocast(tokens.device.type, enabled=False):
            table = self.blur @ self.table if self.settled is None else self.settled
            events = summed_embeddings(tokens.reshape(-1, TOKENS), self.starts, table)
        if torch.is_autocast_enabled(tokens.device.type):
            events = events.to(torch.get_autocast_dtype(tokens.device.type))
        # Two-dimensional convolutions with channels last run on the data as it lies.
        events = events.view(len(tokens), 1, -1, table.shape[1]).permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            change = convolution(events).relu_()
            events = events + change if self.training else change.add_(events)
        found = self.widen(events).relu_().permute(0, 2, 3, 1).flatten(1, 2)
        with torch.autocast(tokens.device.type, enabled=False):
            embedding = self.summary(found.sum(1).float() / tokens.shape[1])
            return self.head(embedding), embedding
