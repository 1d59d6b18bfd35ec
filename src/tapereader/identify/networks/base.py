"""What every PyTorch network has in common."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.io.checkpoints import Arrays

# Events in one pass: few enough for the CPU's cache, and enough to keep a GPU busy.
CPU_EVENTS, GPU_EVENTS = 12_800, 400_000


class Network(nn.Module):
    """A subclass is built from a `NetworkConfig`.

    Its `forward` gives each window's logits, and the embedding that they come from.
    """

    def weights(self) -> Arrays:
        return {name: as_array(value) for name, value in self.state_dict().items()}

    def with_weights(self, weights: Arrays) -> Self:
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        return self

    @torch.no_grad()
    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`forward` for any number of windows. Call `eval` first."""
        device = next(self.parameters()).device
        events = CPU_EVENTS * torch.get_num_threads() if device.type == "cpu" else GPU_EVENTS
        batches = torch.from_numpy(inputs).split(max(1, events // inputs.shape[1]))
        logits, embeddings = zip(*(self(batch.to(device)) for batch in batches), strict=True)
        return as_array(torch.cat(logits)), as_array(torch.cat(embeddings))


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy(order="C")
