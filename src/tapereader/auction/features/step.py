"""The one feature step: from an instant's rows and the day so far to that instant's features.

Batch runs it over each day and live calls it once an instant, so they agree bit for bit. No
operation can reach a later instant or a target, and earlier days come in only as inputs.

An instruction is (operation, result, a, b). It works on all of the instant's stocks at once, in
a loop that the compiler vectorises. NaN marks an empty value.
"""

from enum import IntEnum
from typing import Literal

import numpy as np

from tapereader.runtime.jit import formula, kernel


class Op(IntEnum):
    INPUT = 0
    CONSTANT = 1
    OUTPUT = 2
    ADD = 3
    SUBTRACT = 4
    MULTIPLY = 5
    DIVIDE = 6
    LARGER = 7
    SMALLER = 8
    OR_ELSE = 9
    EXCEEDS = 10
    ROOT = 11
    FLOOR = 12
    REMEMBER = 13
    AGO = 14
    AT = 15
    SUM_ACROSS = 16
    LOG = 17
    SUM_WITHIN = 18
    RANK_WITHIN = 19


@formula
def finite(value: float) -> float:
    return value if abs(value) < np.inf else np.nan


@formula
def larger(a: float, b: float) -> float:
    """Empty if either is."""
    return a if (a > b) | (a != a) else b


@formula
def smaller(a: float, b: float) -> float:
    return a if (a < b) | (a != a) else b


@formula
def exceeds(a: float, b: float) -> float:
    """1 or 0; empty if either is."""
    return 1.0 if a > b else (0.0 if a <= b else np.nan)


@formula
def sum_across(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value if value == value else 0.0
    return total


@formula
def for_each_group(groups: np.ndarray) -> np.ndarray:
    """Zeros. Groups are numbered from 0, and NaN is in none."""
    last = 0.0
    for group in groups:
        last = group if group > last else last
    return np.zeros(int(last) + 1)


@formula
def sum_within(values: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None:
    totals = for_each_group(groups)
    for i in range(len(values)):
        if values[i] == values[i] and groups[i] == groups[i]:
            totals[int(groups[i])] += values[i]
    for i in range(len(values)):
        out[i] = totals[int(groups[i])] if groups[i] == groups[i] else np.nan


@formula
def rank_within(values: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None:
    """Each value's rank in its group, over the group's size. Equal values share their ranks."""
    order, known = np.argsort(values), 0
    for i in order:
        out[i] = np.nan
        if values[i] == values[i] and groups[i] == groups[i]:
            order[known], known = i, known + 1
    seen, start = for_each_group(groups), 0
    for end in range(1, known + 1):
        if end == known or values[order[end]] != values[order[start]]:
            # Tied values get the mean of their group's first and last rank among them.
            for i in order[start:end]:
                out[i] = seen[int(groups[i])] + 1
            for i in order[start:end]:
                seen[int(groups[i])] += 1
            for i in order[start:end]:
                out[i] = (out[i] + seen[int(groups[i])]) / 2
            start = end
    for i in order[:known]:
        out[i] /= seen[int(groups[i])]


@kernel
def run_instants(
    code: np.ndarray,
    constants: np.ndarray,
    inputs: np.ndarray,
    edges: np.ndarray,
    instants: np.ndarray,
    day_slots: np.ndarray,
    memory: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
    out_offset: int,
    has_groups: Literal[True] | None,
) -> None:
    """Step through some instants of one day; instant k's rows lie between `edges` k and k + 1.

    `memory[instant, series, slot]` is the day so far; `day_slots` places each row's stock in it.
    Where `has_groups` is None, Numba leaves out ranks and groups, and compiles in half the time.
    """
    for k in range(len(instants)):
        slots = day_slots[edges[k] - edges[0] : edges[k + 1] - edges[0]]
        now, count = instants[k], len(slots)
        # Unsigned places spare the check for negative indices, which would stop vectorisation.
        first, out_first = np.uint64(edges[k]), np.uint64(edges[k] + out_offset)
        for line in range(len(code)):
            op, to, a, b = code[line, 0], code[line, 1], code[line, 2], code[line, 3]
            if op == Op.OUTPUT:
                for i in range(count):
                    value = np.float32(work[a, i])
                    out[to, out_first + np.uint64(i)] = (
                        value if abs(value) < np.inf else np.float32(np.nan)
                    )
            elif op == Op.SUBTRACT:
                for i in range(count):
                    work[to, i] = work[a, i] - work[b, i]
            elif op == Op.DIVIDE:
                for i in range(count):
                    work[to, i] = finite(work[a, i] / work[b, i])
            elif op == Op.ADD:
                for i in range(count):
                    work[to, i] = work[a, i] + work[b, i]
            elif op == Op.MULTIPLY:
                for i in range(count):
                    work[to, i] = work[a, i] * work[b, i]
            elif op == Op.AGO or op == Op.AT:
                then = now - b if op == Op.AGO else np.int64(b)
                if 0 <= then <= now:
                    for i in range(count):
                        work[to, i] = memory[then, a, slots[i]]
                else:
                    for i in range(count):
                        work[to, i] = np.nan
            elif op == Op.REMEMBER:
                for i in range(count):
                    memory[now, to, slots[i]] = work[a, i]
            elif op == Op.INPUT:
                for i in range(count):
                    work[to, i] = inputs[a, first + np.uint64(i)]
            elif op == Op.CONSTANT:
                constant = constants[a]
                for i in range(count):
                    work[to, i] = constant
            elif op == Op.LARGER:
                for i in range(count):
                    work[to, i] = larger(work[a, i], work[b, i])
            elif op == Op.SMALLER:
                for i in range(count):
                    work[to, i] = smaller(work[a, i], work[b, i])
            elif op == Op.OR_ELSE:
                for i in range(count):
                    value, other = work[a, i], work[b, i]
                    work[to, i] = value if value == value else other
            elif op == Op.EXCEEDS:
                for i in range(count):
                    work[to, i] = exceeds(work[a, i], work[b, i])
            elif op == Op.ROOT:
                for i in range(count):
                    work[to, i] = np.sqrt(work[a, i])
            elif op == Op.LOG:
                for i in range(count):
                    work[to, i] = finite(np.log(work[a, i]))
            elif op == Op.FLOOR:
                for i in range(count):
                    work[to, i] = np.floor(work[a, i])
            elif op == Op.SUM_ACROSS:
                total = sum_across(work[a, :count])
                for i in range(count):
                    work[to, i] = total
            elif has_groups is not None:
                if op == Op.SUM_WITHIN:
                    sum_within(work[a, :count], work[b, :count], work[to])
                elif op == Op.RANK_WITHIN:
                    rank_within(work[a, :count], work[b, :count], work[to])
