"""The one PyTorch training loop, and the conditions under which all our PyTorch work runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.runtime.compute import Compute
from tapereader.runtime.host import SharedSetting

Batch = TypeVar("Batch")


@SharedSetting
@contextmanager
def _float32_default() -> Iterator[None]:
    hosts = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    yield
    torch.set_default_dtype(hosts)


_global_generator = Lock()


@contextmanager
def torch_session(compute: Compute, *, gradients: bool = False) -> Iterator[torch.device]:
    """Yield the device, with PyTorch's modes at their defaults and `compute`'s number of threads.

    The host's own modes, such as `inference_mode` or a float64 default, come back afterwards.
    """
    device = compute.torch_device()
    with ExitStack() as stack:
        threads = torch.get_num_threads()
        if threads != compute.cores:
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(compute.cores)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(_float32_default)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        yield device


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For building layers, which draw their first weights from the host's global generator."""
    with _global_generator, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def trains_in_bfloat16(network: nn.Module, device: torch.device) -> bool:
    """Only where the hardware has bfloat16, as its emulation is slower than float32.

    float16 is never used, because it needs loss scaling. That keeps a recurrent network in
    float32, since autocast may run cuDNN's recurrent layers in float16 whatever it was asked for.
    """
    if any(isinstance(layer, nn.RNNBase) for layer in network.modules()):
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def warm_up_then_decay(peak: float, steps: int, warm_up: float) -> np.ndarray:
    """Each step's learning rate: up to `peak` over the `warm_up` share, then down toward zero.

    >>> warm_up_then_decay(1.0, steps=8, warm_up=0.5).tolist()
    [0.25, 0.5, 0.75, 1.0, 1.0, 0.75, 0.5, 0.25]
    """
    done = np.arange(steps) / steps
    rising, falling = (done + 1 / steps) / warm_up, (1 - done) / (1 - warm_up)
    return peak * np.minimum(rising, falling).clip(max=1)


class Trainer:
    """AdamW on the parameters of `network` that require gradients. Use it in a `torch_session`.

    Given another trainer's `moments`, it goes on where that one stopped.
    """

    def __init__(
        self,
        network: nn.Module,
        weight_decay: float,
        moments: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        learning = [weight for weight in network.parameters() if weight.requires_grad]
        self.network, self.device = network, learning[0].device
        self.optimiser = torch.optim.AdamW(
            learning, weight_decay=weight_decay, fused=self.device.type != "mps"
        )
        if moments:
            saved = self.optimiser.state_dict()
            for key, moment in moments.items():
                number, name = key.split("/")
                saved["state"].setdefault(int(number), {})[name] = torch.tensor(moment)
            self.optimiser.load_state_dict(saved)

    def moments(self) -> dict[str, np.ndarray]:
        return {
            f"{number}/{name}": moment.cpu().numpy().copy()
            for number, state in self.optimiser.state_dict()["state"].items()
            for name, moment in state.items()
        }

    def steps(
        self, rates: Iterable[float], batches: Iterable[Batch], loss_of: Callable[[Batch], Tensor]
    ) -> Iterator[Tensor]:
        """Take a step on the next batch for each learning rate, and yield its loss.

        Between steps the caller may report progress, validate, save a checkpoint or stop.
        """
        mixed = trains_in_bfloat16(self.network, self.device)
        for rate, batch in zip(rates, batches, strict=False):
            self.optimiser.param_groups[0]["lr"] = float(rate)
            self.network.train().zero_grad()
            # Inside a host's own autocast, cached copies of the weights would outlive the step.
            with torch.autocast(self.device.type, torch.bfloat16, mixed, cache_enabled=False):
                loss = loss_of(batch)
            loss.backward()
            self.optimiser.step()
            yield loss.detach()
