"""The first columns of LOBSTER's headerless CSV files, as checked integers."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.feeds.vendors.source import File
from tapereader.runtime.jit import lean_kernel

MAX_LINE = 1 << 16
CHUNK = 1 << 21
NEWLINE, RETURN, COMMA, POINT, MINUS, ZERO = b"\n\r,.-0"

# By column name: the least and greatest value, and how many decimals are kept in the integer.
Columns = Mapping[str, tuple[int, int, int]]


def blocks(file: File, columns: Columns) -> Iterator[np.ndarray]:
    """Arrays of some whole lines each, with a row for each line that is not empty."""
    line, rest = 1, b""
    for chunk in file.chunks(CHUNK):
        text = rest + chunk
        end = text.rfind(b"\n") + 1
        if len(rest := text[end:]) > MAX_LINE:
            raise InputError(f"{file}, after line {line}: a line is over {MAX_LINE:,} bytes long.")
        rows, lines = _parse(file, np.frombuffer(text, np.uint8, end), columns, line)
        line += lines
        yield rows
    if rest:
        yield _parse(file, np.frombuffer(rest + b"\n", np.uint8), columns, line)[0]


def _parse(file: File, text: np.ndarray, columns: Columns, line: int) -> tuple[np.ndarray, int]:
    rows = np.empty((np.count_nonzero(text == NEWLINE), len(columns)), np.int64)
    if _read_plain(text, np.array(list(columns.values())), rows):
        return rows, len(rows)
    return _read_resaved(file, text.tobytes(), columns, line), len(rows)


def _read_resaved(file: File, text: bytes, columns: Columns, line: int) -> np.ndarray:
    """Allow quotes, spaces, empty lines and 3.0 for 3, and name whatever else is wrong."""
    lines = pl.Series(text.decode("utf-8-sig", errors="replace").split("\n"))
    is_blank = lines.str.contains(r'^[\s,"]*$')
    cells = lines.str.split_exact(",", len(columns)).struct.unnest()
    found = []
    for (name, (least, most, decimals)), written in zip(columns.items(), cells, strict=False):
        values = written.str.strip_chars('" \t\r').cast(pl.Float64, strict=False) * 10.0**decimals
        is_right = values.is_between(least, min(most, 2**53))
        if not decimals:
            is_right &= values == values.round()
        if len(wrong := (~is_right.fill_null(False) & ~is_blank).arg_true()):
            cell = written[wrong[0]]
            cause = f'cannot be "{cell[:40].strip()}"' if cell else "is missing"
            raise InputError(f"{file}, line {line + wrong[0]}: {name} {cause}.")
        found.append(values.filter(~is_blank).round().cast(pl.Int64).to_numpy())
    return np.column_stack(found)


@lean_kernel
def _read_plain(text: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> bool:
    """Read lines as LOBSTER writes them, three times as fast as Polars; False at anything else.

    `text` ends in a newline, which stops every scan, and has as many of them as `rows`.
    """
    at = np.uint64(0)
    step = np.uint64(1)  # unsigned, so that indexing need not allow for counting from the end
    for row in range(len(rows)):
        for column in range(len(columns)):
            is_negative = text[at] == MINUS
            at += np.uint64(is_negative)
            start, value, decimals = at, 0, columns[column, 2]
            while ZERO <= text[at] <= ZERO + 9:
                value, at = 10 * value + text[at] - ZERO, at + step
            if at == start or np.int64(at - start) + decimals > 18:
                return False
            if decimals and text[at] == POINT:
                at += step
                while ZERO <= text[at] <= ZERO + 9:
                    if decimals > 0:
                        value = 10 * value + text[at] - ZERO
                    elif decimals == 0:
                        value += text[at] >= ZERO + 5
                    decimals, at = decimals - 1, at + step
            for _ in range(decimals):
                value *= 10
            rows[row, column] = value = -value if is_negative else value
            if not columns[column, 0] <= value <= columns[column, 1]:
                return False
            if text[at] == COMMA:
                at += step
            elif column < len(columns) - 1 or (text[at] != NEWLINE and text[at] != RETURN):
                return False
        while text[at] != NEWLINE:
            at += step
        at += step
    return True
