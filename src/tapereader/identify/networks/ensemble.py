"""Trained networks predicting together."""

import math
from functools import partial

import numpy as np

from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.registry import NETWORKS, Predictor, build_network
from tapereader.io.checkpoints import Arrays
from tapereader.runtime.compute import Compute
from tapereader.runtime.host import brief_spinning
from tapereader.tables.windows import BLOCK_EVENTS

# A task carries the weights, so it needs enough windows to be worth sending.
_BLOCKS_IN_A_CLUSTERS_TASK = 8


class Ensemble:
    """Gives the members' mean logits, and their embeddings side by side."""

    def __init__(self, config: NetworkConfig, members: list[Arrays], compute: Compute) -> None:
        self._compute, self._events = compute, BLOCK_EVENTS
        if compute.cluster is None:
            self._work = partial(_predict, _built(config, members, compute))
        else:
            self._work = partial(_predict_on_worker, config, members, compute)
            self._events *= _BLOCKS_IN_A_CLUSTERS_TASK

    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The layers are too small to share among threads, so each core takes blocks of its own.
        count = math.ceil(inputs[..., 0].size / self._events)
        blocks = np.array_split(inputs, max(1, min(count, len(inputs))))
        logits, embeddings = zip(*self._compute.map(self._work, blocks), strict=True)
        return np.concatenate(logits), np.concatenate(embeddings)


class _OnPyTorch:
    def __init__(self, config: NetworkConfig, weights: Arrays, compute: Compute) -> None:
        with brief_spinning():
            from tapereader.runtime.torch_training import torch_session

        self._session = partial(torch_session, compute)
        with self._session() as device:
            self._network = build_network(config).with_weights(weights).to(device).eval()

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._session():
            return self._network.predict(inputs)


def _built(config: NetworkConfig, members: list[Arrays], compute: Compute) -> list[Predictor]:
    on_arrays = NETWORKS[config.name].on_arrays
    if on_arrays and compute.is_on_cpu:
        return [on_arrays(config, weights) for weights in members]
    return [_OnPyTorch(config, weights, compute) for weights in members]


def _predict(networks: list[Predictor], inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    logits, embeddings = zip(*(network.predict(inputs) for network in networks), strict=True)
    return np.mean(logits, axis=0), np.hstack(embeddings)


def _predict_on_worker(
    config: NetworkConfig, members: list[Arrays], compute: Compute, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _predict(_built(config, members, compute), np.require(inputs, requirements="W"))
