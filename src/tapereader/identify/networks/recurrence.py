"""A GRU's last state and its weights' gradients on the CPU, a cache-sized chunk at a time.

`nn.GRU` spends most of its time moving activations through memory, one small operation at a time.
Here the gates are one fused loop, and the weights' gradients one product over all steps.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls, so that it can be limited)
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from tapereader.runtime.jit import formula, kernel

WIDTH = 64
CHUNK = 64
# In this order, the first three gates take the input and the last three take the state.
CANDIDATE, RESET, UPDATE, RECALLED = range(0, 4 * WIDTH, WIDTH)
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
# Gradients fade through the steps, and arithmetic on denormal numbers is slow on many processors.
NEGLIGIBLE = np.float32(1e-24)


@formula
def tanh(x: np.float32) -> np.float32:
    """Right to float32 and, unlike libm's, vectorised: Lambert's fraction at x / 2, doubled."""
    f = np.float32
    half = min(max(x, f(-9)), f(9)) * HALF
    square = half * half
    above = half * (f(135135) + square * (f(17325) + square * (f(378) + square)))
    below = f(135135) + square * (f(62370) + square * (f(3150) + square * f(28)))
    return f(2) * above * below / (above * above + below * below)


@formula
def sigmoid(x: np.float32) -> np.float32:
    return HALF + HALF * tanh(HALF * x)


@kernel
def _forward(
    inputs: np.ndarray,
    from_input: np.ndarray,
    from_state: np.ndarray,
    bias: np.ndarray,
    states: np.ndarray,
    gates: np.ndarray,
) -> None:
    """Write each step's gates and state. `inputs` is (step, window, input)."""
    steps, windows, _ = inputs.shape
    new = np.empty((windows, 3 * WIDTH), np.float32)
    old = np.empty((windows, 3 * WIDTH), np.float32)
    for step in range(steps):
        np.dot(inputs[step], from_input, new)
        np.dot(states[step], from_state, old)
        for w in range(windows):
            gate, before, after = gates[step, w], states[step, w], states[step + 1, w]
            for i in range(2 * WIDTH):
                gate[RESET + i] = sigmoid(new[w, i] + old[w, i] + bias[i])
            for i in range(WIDTH):
                recalled = old[w, 2 * WIDTH + i] + bias[2 * WIDTH + i]
                gate[RECALLED + i] = recalled
                gate[CANDIDATE + i] = tanh(new[w, 2 * WIDTH + i] + gate[RESET + i] * recalled)
            for i in range(WIDTH):
                candidate = gate[CANDIDATE + i]
                after[i] = candidate + gate[UPDATE + i] * (before[i] - candidate)


@kernel
def _backward(
    states: np.ndarray, gates: np.ndarray, to_state: np.ndarray, slope: np.ndarray
) -> None:
    """Replace each gate by the loss's slope along its input, given that along the last state."""
    steps, windows, _ = gates.shape
    along_old = np.empty((windows, 3 * WIDTH), np.float32)
    carried = np.zeros((windows, WIDTH), np.float32)
    for step in range(steps - 1, -1, -1):
        for w in range(windows):
            gate, before = gates[step, w], states[step, w]
            for i in range(WIDTH):
                total = slope[w, i] + carried[w, i]
                total = total if abs(total) > NEGLIGIBLE else ZERO
                reset, update, candidate = gate[RESET + i], gate[UPDATE + i], gate[CANDIDATE + i]
                slope[w, i] = total * update
                taken = total * (ONE - update)
                along = taken * (ONE - candidate * candidate)
                gate[CANDIDATE + i] = along
                gate[RESET + i] = along * gate[RECALLED + i] * reset * (ONE - reset)
                gate[UPDATE + i] = taken * update * (before[i] - candidate)
                gate[RECALLED + i] = along * reset
            for i in range(3 * WIDTH):
                along_old[w, i] = gate[RESET + i]
        np.dot(along_old, to_state, carried)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _each_chunk(work: Callable[[slice], Any], windows: int) -> list[Any]:
    chunks = [slice(start, start + CHUNK) for start in range(0, windows, CHUNK)]
    threads = torch.get_num_threads()
    with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        return list((pool.map if threads > 1 else map)(work, chunks))


class Workspace:
    """States and gates to use again, as the page faults of fresh ones add a third to the time."""

    def __init__(self) -> None:
        self.spare: dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]] = {}

    def take(self, steps: int, windows: int) -> tuple[np.ndarray, np.ndarray]:
        try:
            return self.spare[steps, windows].pop()
        except LookupError:
            states = np.zeros((steps + 1, windows, WIDTH), np.float32)
            return states, np.empty((steps, windows, 4 * WIDTH), np.float32)

    def give_back(self, states: np.ndarray, gates: np.ndarray) -> None:
        self.spare.setdefault((len(gates), gates.shape[1]), []).append((states, gates))


class LastState(torch.autograd.Function):
    """A GRU's last state from (step, window, input) inputs, whose last column is all ones.

    The weights are laid out as `nn.GRU`'s. The inputs get no gradient.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        from_input: Tensor,
        from_state: Tensor,
        bias: Tensor,
        workspace: Workspace,
    ) -> Tensor:
        weights = [w.detach().t().contiguous().numpy() for w in (from_input, from_state, bias)]

        def run(chunk: slice) -> np.ndarray:
            events = np.ascontiguousarray(inputs.numpy()[:, chunk])
            states, gates = workspace.take(*events.shape[:2])
            _forward(events, weights[0], weights[1], weights[2], states, gates)
            last = states[-1].copy()
            if from_input.requires_grad:
                ctx.kept[chunk.start] = events, states, gates
            else:
                workspace.give_back(states, gates)
            return last

        ctx.kept, ctx.workspace, ctx.to_state = {}, workspace, from_state.detach().numpy()
        return torch.from_numpy(np.concatenate(_each_chunk(run, inputs.shape[1])))

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        slope = slopes[0].numpy()

        def gradients(chunk: slice) -> tuple[np.ndarray, ...]:
            events, states, gates = ctx.kept.pop(chunk.start)
            _backward(states, gates, ctx.to_state, slope[chunk].copy())
            along = gates.reshape(-1, 4 * WIDTH).T
            rows = along.shape[1]
            from_input = along @ events.reshape(rows, -1)
            from_state = along[RESET:] @ states[:-1].reshape(rows, -1)
            ctx.workspace.give_back(states, gates)
            # The last input is always 1, so its gradient is also the state's bias's.
            return np.roll(from_input[:RECALLED], -WIDTH, 0), from_state, from_input[RESET:, -1]

        parts = zip(*_each_chunk(gradients, len(slope)), strict=True)
        return None, *(torch.from_numpy(np.sum(part, axis=0)) for part in parts), None
