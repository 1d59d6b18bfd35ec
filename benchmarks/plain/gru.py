"""CFM's benchmark as anyone would write it: `nn.GRU` in a plain loop."""

import numpy as np
import pandas as pd
import torch
from torch import nn


def plain_inputs(events: pd.DataFrame, length: int = 100) -> tuple[torch.Tensor, torch.Tensor]:
    """Each window's venue, action and trade codes, and its six numbers."""
    action = events["action"].map({"A": 0, "D": 1, "U": 2})
    codes = np.stack([events["venue"], action, events["trade"]], axis=-1).astype(np.int64)
    sizes = events[["bid_size", "ask_size", "flux"]].to_numpy(float)
    numbers = np.hstack([events[["bid", "ask", "price"]], np.sign(sizes) * np.log1p(np.abs(sizes))])
    return (
        torch.tensor(codes).view(-1, length, 3),
        torch.tensor(np.ascontiguousarray(numbers), dtype=torch.float32).view(-1, length, 6),
    )


def plain_labels(events: pd.DataFrame, length: int = 100) -> torch.Tensor:
    return torch.tensor(events["stock"].to_numpy()[::length]).long()


class PlainGRU(nn.Module):
    def __init__(self, venues: int, stocks: int) -> None:
        super().__init__()
        self.venue = nn.Embedding(venues, 8)
        self.action = nn.Embedding(3, 8)
        self.trade = nn.Embedding(2, 8)
        self.gru = nn.GRU(30, 64, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Linear(128, 64), nn.SELU(), nn.Linear(64, stocks))

    def forward(self, codes: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        venue, action, trade = codes.unbind(-1)
        events = torch.cat([self.venue(venue), self.action(action), self.trade(trade), numbers], -1)
        _, last = self.gru(events)
        return self.head(torch.cat([last[0], last[1]], -1))


def plain_train(
    network: PlainGRU,
    codes: torch.Tensor,
    numbers: torch.Tensor,
    labels: torch.Tensor,
    batches: int,
) -> None:
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)
    for _ in range(batches):
        drawn = torch.randint(len(labels), (1000,))
        loss = nn.functional.cross_entropy(network(codes[drawn], numbers[drawn]), labels[drawn])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def plain_predict(network: PlainGRU, events: pd.DataFrame) -> np.ndarray:
    codes, numbers = plain_inputs(events)
    with torch.no_grad():
        batches = zip(codes.split(1000), numbers.split(1000), strict=True)
        return torch.cat([network(*batch).softmax(-1) for batch in batches]).numpy()


@torch.no_grad()
def plain_reliance(network: PlainGRU, events: pd.DataFrame) -> tuple[dict, dict]:
    """Permutation importance of each group of inputs, and accuracy by the number of events."""
    inputs, labels = torch.cat(plain_inputs(events), -1), plain_labels(events)
    groups = {"venues": [0], "trades": [1, 2], "spread": [3, 4, 5], "queues": [6, 7], "sizes": [8]}

    def logits(windows: torch.Tensor) -> torch.Tensor:
        return network(windows[..., :3].long(), windows[..., 3:])

    losses, donors = {}, inputs[torch.randperm(len(inputs))]
    for name, columns in groups.items():
        swapped = inputs.clone()
        swapped[..., columns] = donors[..., columns]
        losses[name] = nn.functional.cross_entropy(logits(swapped), labels).item()
    named = {it: logits(inputs[:, :it]).argmax(-1) for it in (1, 3, 6, 12, 25, 50, 100)}
    return losses, {length: (it == labels).float().mean().item() for length, it in named.items()}
