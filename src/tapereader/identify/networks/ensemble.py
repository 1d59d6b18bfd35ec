"""Trained networks predicting together."""

import numpy as np

from tapereader.identify.networks.base import NetworkConfig
from tapereader.identify.networks.registry import build_network
from tapereader.io.checkpoints import Arrays
from tapereader.runtime.compute import Compute
from tapereader.runtime.torch_training import torch_session
from tapereader.tables.windows import BLOCK_EVENTS


class Ensemble:
    """Gives the members' mean logits, and their embeddings side by side."""

    def __init__(self, config: NetworkConfig, members: list[Arrays], compute: Compute) -> None:
        self._compute = Compute(compute.threads, compute.device)
        with torch_session(self._compute) as device:
            networks = (build_network(config).with_weights(weights) for weights in members)
            self._networks = [network.to(device).eval() for network in networks]

    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The layers are too small to share among threads, so each core takes blocks of its own.
        blocks = np.array_split(inputs, max(1, inputs[..., 0].size // BLOCK_EVENTS))
        logits, embeddings = zip(*self._compute.map(self._predict, blocks), strict=True)
        return np.concatenate(logits), np.concatenate(embeddings)

    def _predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch_session(self._compute):
            logits, embeddings = zip(*(it.predict(inputs) for it in self._networks), strict=True)
        return np.mean(logits, axis=0), np.hstack(embeddings)
