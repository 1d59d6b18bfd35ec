from contextlib import contextmanager
from itertools import repeat

import pytest
import torch
from torch import nn

from tapereader.runtime.compute import Compute
from tapereader.runtime.torch_training import Trainer, seeded, torch_session, trains_in_bfloat16


@contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def host_state():
    return (
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_rng_state().tolist(),
    )


def learnt_slope():
    with torch_session(Compute(threads=1, device="cpu"), gradients=True):
        with seeded(0):
            line = nn.Linear(1, 1, bias=False)
        steps = Trainer(line, weight_decay=0).steps(
            [0.05] * 120, repeat(torch.ones(4, 1)), lambda x: (line(x) - 3 * x).square().mean()
        )
        assert len(list(steps)) == 120
        return line.weight.item()


@pytest.mark.parametrize(
    "mode",
    [
        torch.no_grad,
        torch.inference_mode,
        float64_default,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
)
def test_training_ignores_the_hosts_modes_and_leaves_them_as_they_were(mode):
    expected = learnt_slope()
    assert expected == pytest.approx(3, abs=0.05)
    with mode():
        before = host_state()
        assert learnt_slope() == expected
        assert host_state() == before


def test_overlapping_sessions_restore_the_default_dtype_only_when_the_last_ends():
    with float64_default():
        first, second = torch_session(Compute()), torch_session(Compute())
        with torch.enable_grad():
            first.__enter__(), second.__enter__()
            first.__exit__(None, None, None)
            assert torch.get_default_dtype() == torch.float32
            second.__exit__(None, None, None)
        assert torch.get_default_dtype() == torch.float64


@pytest.mark.parametrize(
    ("native", "network", "expected"),
    [(True, nn.Linear(1, 1), True), (False, nn.Linear(1, 1), False), (True, nn.GRU(1, 1), False)],
)
def test_a_gpu_uses_bfloat16_only_if_native_and_never_for_a_recurrent_network(
    native, network, expected, monkeypatch
):
    def supported(including_emulation=True):
        return native or including_emulation

    monkeypatch.setattr(torch.cuda, "is_bf16_supported", supported)
    assert trains_in_bfloat16(nn.Sequential(network), torch.device("cuda")) is expected
