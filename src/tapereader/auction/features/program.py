"""Turning named formulas into the instructions that the feature step runs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tapereader.auction.features.formulas import Formula
from tapereader.auction.features.step import Op, run_instants
from tapereader.market.spec import CLOSE, AuctionSpec


class Program:
    """Named formulas as instructions. A part that several formulas share is worked out once."""

    def __init__(self, features: Mapping[str, Formula], spec: AuctionSpec) -> None:
        self.names, self._spec = list(features), spec
        self.inputs: list[str] = []
        self._constants: list[float] = []
        self._series: dict[int, int] = {}
        self._lines: list[tuple[Op, int, int, int]] = []
        self._values: dict[tuple[Op, int, int], int] = {}
        self._emitted: dict[Formula, int] = {}
        for place, feature in enumerate(features.values()):
            self._lines.append((Op.OUTPUT, place, self._emit(feature), 0))
        self._numbers = np.array(self._constants, np.float64)
        self._code, self._registers = _with_registers(self._lines)
        self._has_groups = any(op in (Op.SUM_WITHIN, Op.RANK_WITHIN) for op, *_ in self._lines)
        del self._emitted, self._values, self._lines

    def day_memory(self, stocks: int) -> np.ndarray:
        """Room for a day of that many stocks. Fill its instants with NaN before they are run."""
        return np.empty((self._spec.instants(CLOSE) + 1, len(self._series), stocks))

    def run(
        self,
        inputs: np.ndarray,
        seconds: np.ndarray,
        edges: np.ndarray,
        slots: np.ndarray,
        memory: np.ndarray,
        out: np.ndarray,
        at: int = 0,
    ) -> None:
        """Step through the instants of one day that lie between `edges`, updating `memory`."""
        instants = seconds[edges[:-1]] // self._spec.step
        work = np.empty((self._registers, memory.shape[2]))
        run_instants(
            self._code,
            self._numbers,
            inputs,
            edges,
            instants,
            slots,
            memory,
            work,
            out,
            at,
            self._has_groups or None,
        )

    def _emit(self, formula: Formula) -> int:
        if formula in self._emitted:
            return self._emitted[formula]
        a, b, *_ = (*(self._emit(part) for part in formula.parts), 0, 0)
        if formula.op == Op.INPUT:
            a = _place(self.inputs, formula.detail)
        elif formula.op == Op.CONSTANT:
            a = _place(self._constants, formula.detail)
        elif formula.op in (Op.AGO, Op.AT):
            if a not in self._series:
                self._series[a] = len(self._series)
                self._lines.append((Op.REMEMBER, self._series[a], a, 0))
            a, b = self._series[a], self._spec.instants(int(formula.detail))
        if (formula.op, a, b) not in self._values:
            self._values[formula.op, a, b] = len(self._values)
            self._lines.append((formula.op, self._values[formula.op, a, b], a, b))
        self._emitted[formula] = self._values[formula.op, a, b]
        return self._emitted[formula]


def _place(known: list, item: float | str) -> int:
    if item not in known:
        known.append(item)
    return known.index(item)


_READS_NONE = (Op.INPUT, Op.CONSTANT, Op.AGO, Op.AT)
_READS_ONE = (Op.OUTPUT, Op.REMEMBER, Op.ROOT, Op.LOG, Op.FLOOR, Op.SUM_ACROSS)


def _with_registers(lines: list[tuple[Op, int, int, int]]) -> tuple[np.ndarray, int]:
    """Give each value a register, reused after its last reading so that the work stays in cache."""
    reads = [
        [] if op in _READS_NONE else [a] if op in _READS_ONE else [a, b] for op, _, a, b in lines
    ]
    last_read = {value: line for line, values in enumerate(reads) for value in values}
    register: dict[int, int] = {}
    free: list[int] = []
    used, code = 0, []
    for line, ((op, to, *operands), values) in enumerate(zip(lines, reads, strict=True)):
        operands[: len(values)] = [register[value] for value in values]
        if op not in (Op.OUTPUT, Op.REMEMBER):
            register[to] = free.pop() if free else used
            to, used = register[to], max(used, register[to] + 1)
        free += [register[value] for value in set(values) if last_read[value] == line]
        code.append((op, to, *operands))
    return np.array(code, np.uint32), used
