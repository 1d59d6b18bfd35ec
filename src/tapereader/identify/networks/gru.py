"""CFM's published network: 30 numbers an event, a GRU each way, and two dense layers."""

import torch
from torch import Tensor, nn

from tapereader.identify.networks.base import Network
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.recurrence import WIDTH, LastState, Workspace

EMBEDDING, AMOUNTS, HIDDEN = 8, 6, 64


class PublishedGRU(Network):
    """Reads (window, event, column) inputs: venue, action and trade codes, then six numbers.

    A venue code of `config.venues` or more is one that training never saw, and embeds as zeros.
    """

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.venue = nn.Embedding(config.venues, EMBEDDING)
        self.action = nn.Embedding(3, EMBEDDING)
        self.trade = nn.Embedding(2, EMBEDDING)
        self.gru = nn.GRU(3 * EMBEDDING + AMOUNTS, WIDTH, bidirectional=True)
        self.head = nn.Sequential(
            nn.Linear(2 * WIDTH, HIDDEN), nn.SELU(), nn.Linear(HIDDEN, config.stocks)
        )
        self.workspace = Workspace(list)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.head[:2](self._last_states(inputs.transpose(0, 1)))
        return self.head[2](embedding), embedding

    def _last_states(self, events: Tensor) -> Tensor:
        # An embedding is a one-hot row times a table, so the tables fold into the GRU's weights.
        tables = [self.venue.weight, self.action.weight, self.trade.weight]
        embed = torch.block_diag(*tables, torch.eye(AMOUNTS, device=events.device))
        one_hot = [
            events[..., column, None] == torch.arange(len(table), device=events.device)
            for column, table in enumerate(tables)
        ]
        rows = torch.cat([*one_hot, events[..., 3:], torch.ones_like(events[..., :1])], -1)
        if events.device.type != "cpu":
            return torch.cat(tuple(self.gru(rows[..., :-1] @ embed)[1]), -1)
        states = []
        for weights, steps in zip(self.gru.all_weights, (rows, rows.flip(0)), strict=True):
            from_input, from_state, input_bias, state_bias = weights
            folded = torch.cat([from_input @ embed.T, input_bias[:, None]], 1)
            states.append(LastState.apply(steps, folded, from_state, state_bias, self.workspace))
        return torch.cat(states, -1)
