"""The networks that the `network` setting can name. PyTorch is loaded only to build one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from tapereader.identify.features.encoding import NUMBERS, TOKENS, Encoding
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.token_arrays import TokenArrays
from tapereader.io.checkpoints import Arrays
from tapereader.runtime.host import brief_spinning

if TYPE_CHECKING:
    from tapereader.identify.networks.base import Network


class Predictor(Protocol):
    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each window's logits, and the embedding that they come from."""


@dataclass(frozen=True)
class NetworkKind:
    """`output_layer` names the `nn.Linear` from the embedding to the logits.

    `on_arrays`, if there is one, predicts on the CPU without PyTorch.
    """

    encoding: Encoding
    output_layer: str
    build: Callable[[NetworkConfig], Network]
    on_arrays: Callable[[NetworkConfig, Arrays], Predictor] | None = None


def _token_network(config: NetworkConfig) -> Network:
    from tapereader.identify.networks.token_network import TokenNetwork

    return TokenNetwork(config)


def _published_gru(config: NetworkConfig) -> Network:
    from tapereader.identify.networks.gru import PublishedGRU

    return PublishedGRU(config)


NETWORKS = {
    "tokens": NetworkKind(TOKENS, "head", _token_network, TokenArrays),
    "gru": NetworkKind(NUMBERS, "head.2", _published_gru),
}


def build_network(config: NetworkConfig, seed: int = 0) -> Network:
    with brief_spinning():
        from tapereader.runtime.torch_training import seeded

    with seeded(seed):
        return NETWORKS[config.name].build(config)
