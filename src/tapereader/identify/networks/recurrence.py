"""A GRU's last state and its weights' gradients on the CPU, a cache-sized chunk at a time.

`nn.GRU` spends most of its time moving activations through memory, one small operation at a time.
Here the gates are one fused loop, and the weights' gradients one product over all steps.
"""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tapereader.runtime.blas import one_blas_thread
from tapereader.runtime.jit import formula, kernel

WIDTH = 64
CHUNK = 64
# In this order, the first three gates take the input and the last three take the state.
CANDIDATE, RESET, UPDATE, RECURRENT = range(0, 4 * WIDTH, WIDTH)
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
                recurrent = old[w, 2 * WIDTH + i] + bias[2 * WIDTH + i]
                gate[RECURRENT + i] = recurrent
                gate[CANDIDATE + i] = tanh(new[w, 2 * WIDTH + i] + gate[RESET + i] * recurrent)
            for i in range(WIDTH):
                candidate = gate[CANDIDATE + i]
                after[i] = candidate + gate[UPDATE + i] * (before[i] - candidate)


@kernel
def _backward(
    states: np.ndarray, gates: np.ndarray, to_state: np.ndarray, gradient: np.ndarray
) -> None:
    """Replace each gate by the loss's gradient by its input, given that by the last state."""
    steps, windows, _ = gates.shape
    d_recurrent = np.empty((windows, 3 * WIDTH), np.float32)
    from_next_step = np.zeros((windows, WIDTH), np.float32)
    for step in range(steps - 1, -1, -1):
        for w in range(windows):
            gate, before = gates[step, w], states[step, w]
            for i in range(WIDTH):
                total = gradient[w, i] + from_next_step[w, i]
                total = total if abs(total) > NEGLIGIBLE else ZERO
                reset, update, candidate = gate[RESET + i], gate[UPDATE + i], gate[CANDIDATE + i]
                gradient[w, i] = total * update
                taken = total * (ONE - update)
                d_candidate = taken * (ONE - candidate * candidate)
                gate[CANDIDATE + i] = d_candidate
                gate[RESET + i] = d_candidate * gate[RECURRENT + i] * reset * (ONE - reset)
                gate[UPDATE + i] = taken * update * (before[i] - candidate)
                gate[RECURRENT + i] = d_candidate * reset
            for i in range(3 * WIDTH):
                d_recurrent[w, i] = gate[RESET + i]
        np.dot(d_recurrent, to_state, from_next_step)


def _each_chunk(work: Callable[[slice], Any], windows: int) -> list[Any]:
    chunks = [slice(start, start + CHUNK) for start in range(0, windows, CHUNK)]
    threads = torch.get_num_threads()
    with one_blas_thread, ThreadPoolExecutor(threads) as pool:
        return list((pool.map if threads > 1 else map)(work, chunks))


# States and gates by (steps, windows), to use again: fresh ones' page faults add a third in time.
Workspace = defaultdict[tuple[int, ...], list[tuple[np.ndarray, np.ndarray]]]


def _buffers(workspace: Workspace, steps: int, windows: int) -> tuple[np.ndarray, np.ndarray]:
    with suppress(IndexError):
        return workspace[steps, windows].pop()
    states = np.zeros((steps + 1, windows, WIDTH), np.float32)
    return states, np.empty((steps, windows, 4 * WIDTH), np.float32)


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
            states, gates = _buffers(workspace, *events.shape[:2])
            _forward(events, weights[0], weights[1], weights[2], states, gates)
            last = states[-1].copy()
            if from_input.requires_grad:
                ctx.kept[chunk.start] = events, states, gates
            else:
                workspace[gates.shape[:2]].append((states, gates))
            return last

        ctx.kept, ctx.workspace, ctx.to_state = {}, workspace, from_state.detach().numpy()
        return torch.from_numpy(np.concatenate(_each_chunk(run, inputs.shape[1])))

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient = output_gradients[0].numpy()

        def gradients(chunk: slice) -> tuple[np.ndarray, ...]:
            events, states, gates = ctx.kept.pop(chunk.start)
            _backward(states, gates, ctx.to_state, gradient[chunk].copy())
            d_gates = gates.reshape(-1, 4 * WIDTH).T
            rows = d_gates.shape[1]
            from_input = d_gates @ events.reshape(rows, -1)
            from_state = d_gates[RESET:] @ states[:-1].reshape(rows, -1)
            ctx.workspace[gates.shape[:2]].append((states, gates))
            # The last input is always 1, so its gradient is also the state's bias's.
            return np.roll(from_input[:RECURRENT], -WIDTH, 0), from_state, from_input[RESET:, -1]

        parts = zip(*_each_chunk(gradients, len(gradient)), strict=True)
        return None, *(torch.from_numpy(np.sum(part, axis=0)) for part in parts), None
