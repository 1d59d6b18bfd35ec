"""Trained networks answering together. PyTorch is loaded only for the GRU, or for a GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tapereader.identify.networks.compiled_network import CompiledNetwork
from tapereader.identify.recipes import Blueprint, Weights
from tapereader.runtime.compute import Compute

Outputs = tuple[np.ndarray, np.ndarray]
_EVENTS_A_TASK = 1 << 15


class Ensemble:
    """Members' mean logits, and their embeddings side by side.

    `spread` says how to share out calls to it: over the cores, unless PyTorch does that itself.
    """

    def __init__(self, blueprint: Blueprint, members: list[Weights], compute: Compute) -> None:
        self._networks: list[Callable[[np.ndarray], Outputs]]
        self._is_compiled = blueprint.recipe.network == "tokens" and compute.is_on_cpu
        self.spread = Compute(compute.threads if self._is_compiled else 1)
        if self._is_compiled:
            self._networks = [CompiledNetwork(blueprint, weights) for weights in members]
            return
        from tapereader.identify.networks.building import build_network, run_network

        device = compute.torch_device()
        self._networks = [
            partial(run_network, build_network(blueprint, weights).to(device))
            for weights in members
        ]

    def __call__(self, inputs: np.ndarray) -> Outputs:
        tasks = max(1, inputs[..., 0].size // _EVENTS_A_TASK) if self._is_compiled else 1
        parts = self.spread.map(self._answer, np.array_split(inputs, tasks))
        logits, embeddings = zip(*parts, strict=True)
        return np.concatenate(logits), np.concatenate(embeddings)

    def _answer(self, inputs: np.ndarray) -> Outputs:
        logits, embeddings = zip(*(network(inputs) for network in self._networks), strict=True)
        return np.mean(logits, axis=0), np.hstack(embeddings)
