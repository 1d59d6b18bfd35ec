"""CFM's published network: 30 numbers an event, a GRU each way, and two dense layers."""

import torch
from torch import Tensor, nn

from tapereader.identify.networks.recurrence import WIDTH, LastState, Workspace
from tapereader.identify.recipes import EMBEDDINGS

EMBEDDING = 8
NUMBERS = 6


class PublishedGRU(nn.Module):
    """Reads (window, event, column) inputs: venue, action and trade codes, then six numbers.

    A venue code of `venues` or more is one that training never saw, and embeds as zeros.
    """

    def __init__(self, venues: int, stocks: int) -> None:
        super().__init__()
        self.venue = nn.Embedding(venues, EMBEDDING)
        self.action = nn.Embedding(3, EMBEDDING)
        self.trade = nn.Embedding(2, EMBEDDING)
        self.gru = nn.GRU(3 * EMBEDDING + NUMBERS, WIDTH, bidirectional=True)
        hidden = EMBEDDINGS["gru"]
        self.head = nn.Sequential(
            nn.Linear(2 * WIDTH, hidden), nn.SELU(), nn.Linear(hidden, stocks)
        )
        self.workspace = Workspace()

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each window's logits, and the embedding that they come from."""
        embedding = self.head[:2](self._last_states(inputs.transpose(0, 1)))
        return self.head[2](embedding), embedding

    def _last_states(self, events: Tensor) -> Tensor:
        # An embedding is a one-hot row times a table, so the tables fold into the GRU's weights.
        tables = [self.venue.weight, self.action.weight, self.trade.weight]
        spread = torch.block_diag(*tables, torch.eye(NUMBERS, device=events.device))
        one_hot = [
            events[..., column, None] == torch.arange(len(table), device=events.device)
            for column, table in enumerate(tables)
        ]
        rows = torch.cat([*one_hot, events[..., 3:], torch.ones_like(events[..., :1])], -1)
        if events.device.type != "cpu":
            return torch.cat(tuple(self.gru(rows[..., :-1] @ spread)[1]), -1)
        states = []
        for weights, steps in zip(self.gru.all_weights, (rows, rows.flip(0)), strict=True):
            from_input, from_state, input_bias, state_bias = weights
            folded = torch.cat([from_input @ spread.T, input_bias[:, None]], 1)
            states.append(LastState.apply(steps, folded, from_state, state_bias, self.workspace))
        return torch.cat(states, -1)
