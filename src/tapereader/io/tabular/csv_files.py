"""CSV files: find our header, cut the rest at line ends, and let Polars parse each chunk."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.columns import NUMERIC, Layout, column_names, plain_name

CHUNK_BYTES = 12 << 20
LONGEST_LINE = 1 << 20
HEADER_WITHIN_LINES = 100
# A blank line is one byte, but takes as much memory as any row once it is parsed.
_MOST_LINES, _PIECE_BYTES = 1 << 19, 1 << 17
_FILLED = re.compile(rb"[^\s,;]")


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
    required = [name for name, column in layout.items() if column.required]
    best: tuple[int, list[str]] = (0, [])
    size = 0
    lines = (found[0] for found in re.finditer(rb"[^\r\n]*(\r\n?|\n)|.+", start))
    for number, line in enumerate(islice(lines, HEADER_WITHIN_LINES), 1):
        size += len(line)
        text = line.decode("utf-8-sig", errors="replace").strip("\r\n")[: csv.field_size_limit()]
        for separator in ",;\t":
            cells = next(csv.reader([text], delimiter=separator), [])
            found = {plain_name(cell).replace("_", "") for cell in cells} & ours
            if found and all(name.replace("_", "") in found for name in required):
                names = tuple(column_names(cells, layout, source))
                return Header(
                    names, separator, b"\r" if line[-1:] == b"\r" else b"\n", number, size
                )
            best = max(best, (len(found), cells), key=lambda candidate: candidate[0])
    refuse_other_formats(start, source)
    if best[0]:
        column_names(best[1], layout, source)
    wanted = ", ".join(required) or " or ".join(layout)
    raise InputError(
        f"{source} has no header with the columns {wanted}. It must be UTF-8 text, "
        "separated by commas, semicolons or tabs."
    )


def refuse_other_formats(start: bytes, source: str) -> None:
    """Say what a file is, if its `start` shows that it is not UTF-8 text."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0,\0" in start[:200]:
        raise InputError(f"{source} is UTF-16 text, and must be UTF-8. Save it as UTF-8 CSV.")
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{source} is an Excel workbook or a zip archive, not CSV text.")
    if not start.strip():
        raise InputError(f"{source} is empty.")


def _read_to_line_end(file: IO[bytes], line_end: bytes) -> bytes:
    """Looking ahead spares copying each chunk, which costs a fifth as much as parsing it."""
    start = file.tell()
    file.seek(start + CHUNK_BYTES)
    beyond = file.read(io.DEFAULT_BUFFER_SIZE).find(line_end) + 1
    file.seek(start)
    return file.read(CHUNK_BYTES + beyond)


def _whole_lines(
    read: Callable[[], bytes], start: bytes, line_end: bytes, source: str
) -> Iterator[bytes]:
    """`start` and all that `read` gives, in chunks that end where a row ends."""
    rest, more = start, read()
    while len(more) >= CHUNK_BYTES:
        cut = more.rfind(line_end) + 1
        # An odd count of quotes means that this line end lies inside a quoted cell.
        if b'"' in rest or b'"' in more:
            while cut and (rest.count(b'"') + more.count(b'"', 0, cut)) % 2:
                cut = more.rfind(line_end, 0, max(more.rfind(b'"', 0, cut), 0)) + 1
        if not cut or len(more) - cut > LONGEST_LINE:
            raise InputError(f"{source} has an unclosed quote or a line longer than 1 MiB.")
        yield b"".join((rest, memoryview(more)[:cut])) if rest else more[:cut]
        rest, more = more[cut:], read()
    while more:
        rest, more = rest + more, read()
    if rest:
        yield rest


def chunks(
    file: IO[bytes], start: bytes, header: Header, source: str, is_on_disk: bool = False
) -> Iterator[tuple[range, bytes]]:
    """Each chunk's line numbers and text. `start` is what has been read of `file` so far."""
    line, line_end = header.line + 1, header.line_end
    if is_on_disk:
        read = partial(_read_to_line_end, file, line_end)
    else:
        read = partial(file.read, CHUNK_BYTES)
    for text in _whole_lines(read, start[header.size :], line_end, source):
        count = _line_count(text, line_end)
        if count <= _MOST_LINES:
            pieces: Iterable[tuple[int, bytes]] = [(count, text)]
        else:
            pieces = ((_line_count(piece, line_end), piece) for piece in _pieces(text, line_end))
        for count, piece in pieces:
            yield range(line, line + count), piece
            line += count


def is_blank(text: bytes) -> bool:
    return not _FILLED.search(text)


def _line_count(text: bytes, line_end: bytes) -> int:
    # In pieces, whose comparisons stay in the cache and need no fresh memory.
    pieces = np.array_split(np.frombuffer(text, np.uint8), len(text) // _PIECE_BYTES + 1)
    ends = sum(np.count_nonzero(piece == ord(line_end)) for piece in pieces)
    return int(ends) + (not text.endswith(line_end))


def _pieces(text: bytes, line_end: bytes) -> Iterator[bytes]:
    """Whole rows, a little over `_PIECE_BYTES` at a time."""
    start = end = quotes = 0
    while end < len(text):
        cut = text.find(line_end, end + _PIECE_BYTES) + 1 or len(text)
        quotes, end = quotes + text.count(b'"', end, cut), cut
        if quotes % 2 == 0 or end == len(text):
            yield text[start:end]
            start = end


def parse(text: bytes, header: Header, layout: Layout, source: str, line: int) -> pl.DataFrame:
    """The rows of `text`, which starts at `line`. Numbers that Polars cannot read stay text."""
    numeric = frozenset(name for name, column in layout.items() if column.kind in NUMERIC)
    every = [str(place) for place in range(len(header.names))]
    # A header of our own keeps a blank or short first line from setting the width, but is a copy.
    first = text[: text.find(header.line_end)]
    needs_header = b'"' in first or first.count(header.separator.encode()) != len(every) - 1
    needs_header |= not first[:1].isalnum()
    own_header = header.separator.join(every).encode() + header.line_end
    content = own_header + text if needs_header else text
    # Clock times such as 09:30:00, and R's NA, need not cost the other columns their speed.
    attempts = [(numeric, ""), (numeric - {"time"}, ""), (numeric, "NA"), (frozenset[str](), "")]
    for as_numbers, empty in dict.fromkeys(attempts):
        places = [str(place) for place, name in enumerate(header.names) if name in as_numbers]
        try:
            rows = pl.read_csv(
                content,
                has_header=needs_header,
                separator=header.separator,
                eol_char=header.line_end.decode(),
                schema={place: pl.Float64 if place in places else pl.String for place in every},
                null_values=dict.fromkeys(places, empty) if empty else None,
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
            if cells and len(cells) != len(header.names) and any(cell.strip() for cell in cells):
                cut = " Is the file cut short?" if len(cells) < len(header.names) else ""
                raise InputError(
                    f"{source}, line {starts} has {len(cells)} cells, "
                    f"and the header has {len(header.names)}.{cut}"
                )
            starts = line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{source}, line {starts} is not valid CSV: {error}.") from None
