"""CSV files: find our header, cut the rest at line ends, and let Polars parse each piece."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import polars as pl

from tapereader.errors import InputError
from tapereader.tables.columns import Layout, column_names, plain_name

PIECE_BYTES = 16 << 20
LONGEST_LINE = 1 << 20
_HEADER_WITHIN_LINES = 100


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    line_end: bytes
    line: int
    size: int


def find_header(start: bytes, layout: Layout, source: str) -> Header:
    """The first line of `start` that holds our column names under a comma, semicolon or tab."""
    ours = {name.replace("_", "") for name in layout}
    best: tuple[int, list[str]] = (0, [])
    size = 0
    for number, line in enumerate(start.splitlines(keepends=True)[:_HEADER_WITHIN_LINES], 1):
        size += len(line)
        text = line.decode("utf-8-sig", errors="replace").strip("\r\n")[: csv.field_size_limit()]
        for separator in ",;\t":
            cells = next(csv.reader([text], delimiter=separator), [])
            found = {plain_name(cell).replace("_", "") for cell in cells} & ours
            if all(name.replace("_", "") in found for name, it in layout.items() if it.required):
                names = tuple(column_names(cells, layout, source))
                return Header(
                    names, separator, b"\r" if line[-1:] == b"\r" else b"\n", number, size
                )
            best = max(best, (len(found), cells), key=lambda candidate: candidate[0])
    if not start.strip():
        raise InputError(f"{source} is empty.")
    if best[0]:
        column_names(best[1], layout, source)
    required = ", ".join(name for name, column in layout.items() if column.required)
    raise InputError(
        f"{source} has no header with the columns {required}. It must be UTF-8 text, "
        "separated by commas, semicolons or tabs."
    )


def whole_lines(file: IO[bytes], start: bytes, line_end: bytes, source: str) -> Iterator[bytes]:
    """`start` and the rest of `file`, in pieces that end where a row ends."""
    rest = start
    while more := file.read(PIECE_BYTES):
        text = rest + more
        if len(more) < PIECE_BYTES:
            rest = text
            continue
        cut = text.rfind(line_end) + 1
        # An odd count of quotes means that this line end lies inside a quoted cell.
        while b'"' in text and text.count(b'"', 0, cut) % 2:
            cut = text.rfind(line_end, 0, text.rfind(b'"', 0, cut)) + 1
        if len(text) - cut > LONGEST_LINE:
            raise InputError(f"{source} has an unclosed quote or a line longer than 1 MiB.")
        yield text[:cut]
        rest = text[cut:]
    if rest:
        yield rest


def parse(text: bytes, header: Header, layout: Layout, source: str, line: int) -> pl.DataFrame:
    """The rows of `text`, which starts at `line`. Numbers that Polars cannot read stay text."""
    numeric = {name for name, column in layout.items() if column.kind in ("number", "whole")}
    for as_numbers in (numeric, set()):
        try:
            rows = pl.read_csv(
                # A header of our own keeps a blank or short first line from setting the width.
                header.separator.join(map(str, range(len(header.names)))).encode()
                + header.line_end
                + text,
                separator=header.separator,
                eol_char=header.line_end.decode(),
                schema={
                    str(position): pl.Float64 if name in as_numbers else pl.String
                    for position, name in enumerate(header.names)
                },
            )
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            continue
        rows.columns = list(header.names)
        if rows[:, -1].has_nulls() and (
            b'"' in text or text.count(header.separator.encode()) != len(rows) * (rows.width - 1)
        ):
            _check_widths(text, header, source, line)
        return rows
    _check_widths(text, header, source, line)
    raise InputError(f"{source} cannot be read as CSV after line {line - 1}: {cause}")


def _check_widths(text: bytes, header: Header, source: str, line: int) -> None:
    """Name the first line that is short, long or unreadable; Polars pads short lines silently."""
    try:
        lines = io.StringIO(text.decode(), newline="")
    except UnicodeDecodeError as error:
        line += text.count(header.line_end, 0, error.start)
        raise InputError(f"{source}, line {line} is not UTF-8 text. Save it as UTF-8.") from None
    reader = csv.reader(lines, delimiter=header.separator, strict=True)
    starts = line
    try:
        for cells in reader:
            if len(cells) != len(header.names) and any(cell.strip() for cell in cells):
                cut = " Is the file cut short?" if len(cells) < len(header.names) else ""
                raise InputError(
                    f"{source}, line {starts} has {len(cells)} cells, "
                    f"and the header has {len(header.names)}.{cut}"
                )
            starts = line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{source}, line {starts} is not valid CSV: {error}.") from None
