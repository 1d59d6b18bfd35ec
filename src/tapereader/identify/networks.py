"""Building, loading and running either network."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.identify.gru import PublishedGRU
from tapereader.identify.recipes import Recipe
from tapereader.identify.token_network import TokenNetwork

Weights = dict[str, np.ndarray]

# Events in one pass: few enough for the CPU's cache, and enough to keep a GPU busy.
CPU_EVENTS, GPU_EVENTS = 6400, 400_000
_global_seed = Lock()


@dataclass(frozen=True)
class Blueprint:
    """Everything that decides a network's shape."""

    recipe: Recipe
    venues: int
    stocks: int

    def build(self, weights: Weights | None = None, seed: int = 0) -> nn.Module:
        """A network, which gives each window's logits and its embedding."""
        # PyTorch's layers draw their first weights from a generator that every thread shares.
        with _global_seed, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = (
                PublishedGRU(self.venues, self.stocks)
                if self.recipe.network == "gru"
                else TokenNetwork(self.stocks, self.recipe.width, self.recipe.layers)
            )
        return load_weights(network, weights) if weights else network


def weights_of(network: nn.Module) -> Weights:
    return {name: as_array(value) for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Weights) -> nn.Module:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return network


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy(order="C")


def mixed_precision(recipe: Recipe, device: torch.device) -> AbstractContextManager:
    """bfloat16 where the hardware has it. The published GRU stays in float32, as published."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, native and recipe.network == "tokens")


def run_network(network: nn.Module, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Logits and embeddings in float32, so that a window's do not depend on its neighbours."""
    device = next(network.parameters()).device
    events = CPU_EVENTS * torch.get_num_threads() if device.type == "cpu" else GPU_EVENTS
    passes = torch.from_numpy(inputs).split(max(1, events // inputs.shape[1]))
    # Freeing one large block makes glibc keep smaller ones (see mallopt), where it would hand each
    # pass's tensors back to the system and then fault them in again, at twice the cost.
    np.empty(30 << 20, np.uint8)
    network.eval()
    with torch.no_grad():
        logits, embeddings = zip(*(network(part.to(device)) for part in passes), strict=True)
    return torch.cat(logits).cpu().numpy(), torch.cat(embeddings).cpu().numpy()


class Ensemble:
    """Members' mean logits, and their embeddings side by side."""

    def __init__(self, blueprint: Blueprint, members: list[Weights], device: torch.device) -> None:
        self.networks = [blueprint.build(weights).to(device) for weights in members]

    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = [run_network(network, inputs) for network in self.networks]
        logits, embeddings = zip(*outputs, strict=True)
        return np.mean(logits, axis=0), np.hstack(embeddings)
