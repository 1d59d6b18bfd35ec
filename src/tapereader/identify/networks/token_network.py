"""The default network: token embeddings, a few dilated convolutions, and an average over events."""

from typing import Self

import torch
from torch import Tensor, nn

from tapereader.identify.features.encoding import TOKENS
from tapereader.identify.features.tokens import TABLE_ROWS, TABLE_STARTS, blurring
from tapereader.identify.networks.base import Network, NetworkConfig
from tapereader.identify.networks.lookup import summed_embeddings

EMBEDDING = 96


class TokenNetwork(Network):
    """Reads (window, event, token) values, for windows of any length."""

    encoding, output_layer = TOKENS, "head"
    starts: Tensor
    blur: Tensor
    blurred_table: Tensor | None = None  # kept while the table is not being trained

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.register_buffer("starts", torch.tensor(TABLE_STARTS).int(), persistent=False)
        self.register_buffer("blur", torch.from_numpy(blurring()), persistent=False)
        self.table = nn.Parameter(0.1 * torch.randn(TABLE_ROWS, width))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), padding="same", dilation=2**layer)
            for layer in range(config.layers)
        )
        self.widen = nn.Conv2d(width, 2 * width, 1)
        self.summary = nn.Sequential(
            nn.BatchNorm1d(2 * width), nn.Linear(2 * width, EMBEDDING), nn.GELU()
        )
        self.head = nn.Linear(EMBEDDING, config.stocks)

    def train(self, mode: bool = True) -> Self:
        self.blurred_table = None if mode else (self.blur @ self.table).detach()
        return super().train(mode)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(tokens.device.type, enabled=False):
            table = self.blur @ self.table if self.blurred_table is None else self.blurred_table
            events = summed_embeddings(tokens.flatten(0, 1) + self.starts, table)
        if torch.is_autocast_enabled(tokens.device.type):
            events = events.to(torch.get_autocast_dtype(tokens.device.type))
        # Two-dimensional convolutions with channels last run on the data as it lies.
        events = events.view(len(tokens), 1, -1, table.shape[1]).permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            change = convolution(events).relu_()
            events = events + change if self.training else change.add_(events)
        features = self.widen(events).relu_().permute(0, 2, 3, 1).flatten(1, 2)
        with torch.autocast(tokens.device.type, enabled=False):
            embedding = self.summary(features.sum(1).float() / tokens.shape[1])
            return self.head(embedding), embedding
