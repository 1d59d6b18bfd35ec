"""Trained networks predicting together."""

import math
from functools import partial

import numpy as np

from tapereader.identify.networks.base import Network, NetworkConfig
from tapereader.identify.networks.registry import build_network
from tapereader.io.checkpoints import Arrays
from tapereader.runtime.compute import Compute
from tapereader.runtime.torch_training import torch_session
from tapereader.tables.windows import BLOCK_EVENTS

# A task carries the weights, so it needs enough windows to be worth sending.
_BLOCKS_IN_A_CLUSTERS_TASK = 8


class Ensemble:
    """Gives the members' mean logits, and their embeddings side by side."""

    def __init__(self, config: NetworkConfig, members: list[Arrays], compute: Compute) -> None:
        self._compute, self._events = compute, BLOCK_EVENTS
        if compute.cluster is None:
            self._work = partial(_predict, _built(config, members, compute), compute)
        else:
            self._work = partial(_predict_on_worker, config, members, compute)
            self._events *= _BLOCKS_IN_A_CLUSTERS_TASK

    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The layers are too small to share among threads, so each core takes blocks of its own.
        count = math.ceil(inputs[..., 0].size / self._events)
        blocks = np.array_split(inputs, max(1, min(count, len(inputs))))
        logits, embeddings = zip(*self._compute.map(self._work, blocks), strict=True)
        return np.concatenate(logits), np.concatenate(embeddings)


def _built(config: NetworkConfig, members: list[Arrays], compute: Compute) -> list[Network]:
    with torch_session(compute) as device:
        return [build_network(config).with_weights(own).to(device).eval() for own in members]


def _predict(
    networks: list[Network], compute: Compute, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    with torch_session(compute):
        logits, embeddings = zip(*(network.predict(inputs) for network in networks), strict=True)
    return np.mean(logits, axis=0), np.hstack(embeddings)


def _predict_on_worker(
    config: NetworkConfig, members: list[Arrays], compute: Compute, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _predict(_built(config, members, compute), compute, np.require(inputs, requirements="W"))
