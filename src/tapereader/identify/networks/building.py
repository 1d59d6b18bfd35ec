"""Building, loading and running either network in PyTorch."""

from contextlib import AbstractContextManager
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.identify.networks.gru import PublishedGRU
from tapereader.identify.networks.token_network import TokenNetwork
from tapereader.identify.recipes import Blueprint, Recipe, Weights

# Events in one pass: few enough for the CPU's cache, and enough to keep a GPU busy.
CPU_EVENTS, GPU_EVENTS = 6400, 400_000
_global_seed = Lock()


def build_network(blueprint: Blueprint, weights: Weights | None = None, seed: int = 0) -> nn.Module:
    """A network, which gives each window's logits and its embedding."""
    recipe = blueprint.recipe
    # PyTorch's layers draw their first weights from a generator that every thread shares.
    with _global_seed, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = (
            PublishedGRU(blueprint.venues, blueprint.stocks)
            if recipe.network == "gru"
            else TokenNetwork(blueprint.stocks, recipe.width, recipe.layers)
        )
    return network if weights is None else load_weights(network, weights)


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
