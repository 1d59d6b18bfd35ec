"""The first columns of LOBSTER's CSV files, as checked integers."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds.intrinsics import borrowed
from tapereader.feeds.vendors.source import HEAD_BYTES, File
from tapereader.runtime.jit import formula, kernel

MAX_LINE = 1 << 16
CHUNK = 1 << 21
NEWLINE, COMMA, POINT, MINUS, PLUS, ZERO, EXPONENT = b"\n,.-+0e"
LOWER_CASE = 32
ONE = np.uint64(1)  # positions are unsigned, so that indexing need not allow for negative ones
MOST_DIGITS = np.uint64(18)
LARGEST = 2**63 // 10 - 1  # one more digit still fits
# What saving a file again may put around a number: spaces, quotes and a byte order mark.
IS_PADDING = np.isin(np.arange(256), list(' \t\r"\ufeff'.encode()))

_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
_INDEX_NAMES = ("", "index", "unnamed: 0")  # as pandas and R head their row numbers
# Such as "5,859,400" and 5.859, which would pass for several cells and for a fraction.
_THOUSANDS = re.compile(rb'"\d{1,3}(,\d{3})+"|(?<![\d.])\d{1,3}(\.\d{3})+(?![\d.eE])')

# By column name: the least and greatest value, and how many decimals are kept in the integer.
CellRanges = Mapping[str, tuple[int, int, int]]


def read(file: File, columns: CellRanges) -> Iterator[np.ndarray]:
    """Arrays of some whole lines each, with a row for each line that is not blank."""
    translation = _translation(file.head)
    head = file.head.translate(translation)
    heading = _heading(head)
    start = sum(map(len, heading))
    grouped = _THOUSANDS.search(head, start, head.rfind(b"\n"))
    if grouped:
        number = file.head[grouped.start() : grouped.end()].decode().strip('"')
        raise InputError(f"{file} has {number}. Save its numbers without separators of thousands.")
    names = next(filter(any, map(_cells, reversed(heading))), [])
    skipped = int(bool(names) and names[0] in _INDEX_NAMES)
    _check_order(file, names[skipped:], columns)
    if skipped:
        columns = {"row number": (0, LARGEST, 0), **columns}
    line, rest = 1 + len(heading), b""
    for chunk in chain(file.chunks(CHUNK, skip=start), [b"\n"]):
        data = rest + (chunk.translate(translation) if translation else chunk)
        text = np.frombuffer(data, np.uint8, data.rfind(b"\n") + 1)
        rest = data[len(text) :]
        if len(rest) > MAX_LINE:
            raise InputError(f"{file}, after line {line}: a line is over {MAX_LINE:,} bytes long.")
        rows = np.empty((len(text) // (2 * len(columns)) + 1, len(columns)), np.int64)
        filled, lines, at, column = _parse(text, np.array(list(columns.values())), rows)
        line += lines
        if at < len(text):
            cell = data[at:].split(b"\n")[0].split(b",")[0].decode(errors="replace").strip()
            cause = f'cannot be "{cell[:40]}"' if cell else "is missing"
            raise InputError(f"{file}, line {line}: {list(columns)[column]} {cause}.")
        yield np.ascontiguousarray(rows[:filled, skipped:])


def _translation(head: bytes) -> bytes | None:
    """What gives LOBSTER's commas, points and newlines back to a file that a spreadsheet saved."""
    separator = max(b",;\t", key=head.count)
    changes = {} if separator == COMMA else {separator: COMMA, COMMA: POINT}
    if b"\r" in head and b"\n" not in head:
        changes[ord("\r")] = NEWLINE
    return bytes.maketrans(bytes(changes), bytes(changes.values())) if changes else None


def _cells(line: bytes) -> list[str]:
    text = line.decode("utf-8-sig", errors="replace").lower()
    return [cell.strip(' \t\r\n"') for cell in text.split(",")]


def _heading(head: bytes) -> list[bytes]:
    """The lines above the first row. LOBSTER writes none, but people add names and titles."""
    lines = head.splitlines(keepends=True)
    for count, line in enumerate(lines):
        cells = [cell for cell in _cells(line) if cell]
        is_pandas_header = len(cells) > 3 and cells == [str(n) for n in range(len(cells))]
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 1 and not is_pandas_header:
            return lines[:count]
    return lines if len(head) < HEAD_BYTES else []


def _check_order(file: File, names: list[str], columns: CellRanges) -> None:
    """Names vary too much to choose columns by, but they can show that the order was changed."""
    for place, wanted in enumerate(columns):
        words = wanted.split()
        found = [at for at, name in enumerate(names) if all(word in name for word in words)]
        if found and place not in found:
            raise InputError(
                f'{file}: "{names[found[0]]}" is column {found[0] + 1}. LOBSTER\'s columns must '
                f"keep their order: {', '.join(columns)}."
            )


@formula
def _digits(text: np.ndarray, at: np.uint64, value: int) -> tuple[int, np.uint64]:
    while ZERO <= text[at] <= ZERO + 9 and value < LARGEST:
        value, at = 10 * value + text[at] - ZERO, at + ONE
    return value, at


@formula
def _number(text: np.ndarray, at: np.uint64, decimals: int) -> tuple[int, np.uint64, bool]:
    """A cell times 10 ** decimals, where it ends, and whether it is such a number."""
    while text[at] < MINUS and IS_PADDING[text[at]]:
        at += ONE
    is_negative = text[at] == MINUS
    start = at = at + np.uint64(is_negative)
    value, shift = 0, decimals
    while ZERO <= text[at] <= ZERO + 9:
        value, at = 10 * value + text[at] - ZERO, at + ONE
    is_number = bool(start < at <= start + MOST_DIGITS)
    if decimals == 0 and text[at] in (COMMA, NEWLINE):  # as nearly all cells are
        return -value if is_negative else value, at, is_number
    if text[at] == POINT:
        value, end = _digits(text, at + ONE, value)
        shift, at = shift - int(np.int64(end - at - ONE)), end
    if text[at] | LOWER_CASE == EXPONENT and text[at + ONE] == PLUS:  # R writes 1e+05
        exponent, at = _digits(text, at + ONE + ONE, 0)
        shift += exponent
    while shift > 0 and 0 < value < LARGEST:
        value, shift = 10 * value, shift - 1
    if shift < 0:
        unit = 10 ** min(-shift, 18)
        is_number &= decimals > 0 or value % unit == 0
        value = (value + unit // 2) // unit
    while text[at] != COMMA and IS_PADDING[text[at]]:
        at += ONE
    is_number &= (text[at] == COMMA or text[at] == NEWLINE) and (shift <= 0 or value == 0)
    return -value if is_negative else value, at, is_number


@kernel
def _parse(text: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> tuple[int, int, int, int]:
    """Fill rows, three times as fast as Polars. `text` ends in a newline, which stops every scan.

    Gives how many rows and lines are done, and the byte and column reached.
    """
    text, at, row, line = borrowed(text), np.uint64(0), 0, 0
    while at < len(text):
        while IS_PADDING[text[at]]:
            at += ONE
        end = at
        while text[end] == COMMA or IS_PADDING[text[end]]:
            end += ONE
        if text[end] != NEWLINE:
            for column in range(len(columns)):
                value, end, is_number = _number(text, at, columns[column, 2])
                if not (is_number and columns[column, 0] <= value <= columns[column, 1]):
                    return row, line, int(at), column
                rows[row, column], at = value, end + np.uint64(text[end] == COMMA)
            row += 1
        while text[end] != NEWLINE:
            end += ONE
        at, line = end + ONE, line + 1
    return row, line, int(at), 0
