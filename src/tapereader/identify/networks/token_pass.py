"""The default network's forward pass: token embeddings, dilated convolutions, and an average.

It is written once, for the layers of two libraries. PyTorch's train it, and run it on a GPU.
NumPy's predict on the CPU, which spares the second that PyTorch takes to load.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from tapereader.identify.features.tokens import TABLE_ROWS
from tapereader.identify.networks.config import NetworkConfig

EMBEDDING = 96
NORM_EPSILON = 1e-5
Array = Any  # a tensor or a NumPy array


class Layers(Protocol):
    """Events are (window, event, channel) arrays, and weights have PyTorch's shapes."""

    def embedded(self, tokens: Array) -> Array:
        """For each event, the sum of its tokens' rows of the blurred table."""

    def rectified(self, events: Array, weight: Array, bias: Array, dilation: int) -> Array:
        """A convolution along each window that keeps its length, and then a ReLU."""

    def normalised(self, features: Array) -> Array:
        """Batch normalisation."""

    def gelu(self, values: Array) -> Array: ...


def pooled(tokens: Array, weights: Mapping[str, Array], layers: Layers, depth: int) -> Array:
    """Each window's features, summed over its events. Nearly all of the work is here."""
    events = layers.embedded(tokens)
    for number in range(depth):
        name = f"convolutions.{number}"
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        events = events + layers.rectified(events, weight, bias, 2**number)
    return layers.rectified(events, weights["widen.weight"], weights["widen.bias"], 1).sum(1)


def outputs(means: Array, weights: Mapping[str, Array], layers: Layers) -> tuple[Array, Array]:
    """From each window's mean features, its logits and the embedding that they come from."""
    hidden = layers.normalised(means) @ weights["summary.1.weight"].T + weights["summary.1.bias"]
    embedding = layers.gelu(hidden)
    return embedding @ weights["head.weight"].T + weights["head.bias"], embedding


def shapes(config: NetworkConfig) -> dict[str, tuple[int, ...]]:
    """Of a trained network's weights, by name."""
    width, wide = config.width, 2 * config.width
    layers = {f"convolutions.{number}": (width, width, 1, 3) for number in range(config.layers)}
    layers |= {"widen": (wide, width, 1, 1)}
    dense = {
        "summary.0": (wide,),
        "summary.1": (EMBEDDING, wide),
        "head": (config.stocks, EMBEDDING),
    }
    found: dict[str, tuple[int, ...]] = {"table": (TABLE_ROWS, width)}
    for name, shape in (*layers.items(), *dense.items()):
        found |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return found | {"summary.0.running_mean": (wide,), "summary.0.running_var": (wide,)}
