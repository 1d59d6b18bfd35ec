"""A small table's file as its author laid it out: titles, one header or several, and notes."""

import csv
import io
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, product
from typing import Any

import polars as pl

from tapereader.errors import InputError
from tapereader.io import files
from tapereader.io.tabular.chunks import CHUNK_ROWS, as_paths
from tapereader.io.tabular.columns import NUMERIC, Layout, header_text, is_plain, plain_name
from tapereader.io.tabular.csv_files import HEADER_WITHIN_LINES, refuse_other_formats
from tapereader.io.tabular.frames import to_polars
from tapereader.io.tabular.raw_chunks import Wanted, arrow_chunks
from tapereader.io.tabular.table_files import table_files

LARGEST_FILE_BYTES = 1 << 29
SEPARATORS = ",;\t|"
# A title may name a column or two, as in "Ticker,QQQ". A line that names three is the header.
_NAMES_IN_A_SURE_HEADER = 3
_LINES_AT_A_TIME = 2_000
# Read after the file's last line. It ends up inside a cell only if a quote was left open.
_END = "\uffff"
_CODE = re.compile(r"[A-Z\d][A-Z\d./ -]{0,23}")
_WORD = re.compile(r"\w[\w./-]*")
_NUMBER = re.compile(r"[-+<($€£ ]*[\d.,][\d., ]*[%) ]*")
_TOTAL = re.compile(r"(Grand [Tt]|Subt|T)otals?:?")  # in capitals it may be a ticker
_SENTENCE = re.compile(r"^[#*©]|:( |$)|\S\s+\S+\s+\S")


@dataclass(frozen=True)
class Expected:
    """The columns to look for: those of `layout`, by their own names or by `other_names`.

    Words that match `headings` start a new section, even without a new header.
    """

    layout: Layout
    other_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    headings: re.Pattern[str] | None = None

    @property
    def required(self) -> list[str]:
        return [name for name, column in self.layout.items() if column.required]

    def names_of(self, name: str) -> Sequence[str]:
        """In order of preference. A column's own name comes first, unless it is listed later."""
        others = self.other_names.get(name, ())
        return others if name in others else (name, *others)

    def is_heading(self, words: str) -> bool:
        return bool(self.headings and self.headings.fullmatch(words))

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """Where each of our columns stands in `header`, if it is there."""
        # Where "Weight" stands beside "Weight ($)" or a footnoted "Weight1", it is the one meant.
        keys = [name_key(cell) for cell in header]
        spellings = (
            [plain_name(cell).replace("_", "") for cell in header],
            keys,
            [key.rstrip(string.digits) for key in keys],
        )
        found: dict[str, int] = {}
        for name, wanted in self._keys.items():
            for key, spelt in product(wanted, spellings):
                if key in spelt:
                    found.setdefault(name, spelt.index(key))
        return found

    @cached_property
    def _keys(self) -> dict[str, list[str]]:
        return {name: list(map(name_key, self.names_of(name))) for name in self.layout}


@dataclass(frozen=True)
class TableSection:
    """The unchecked rows under one `header`.

    `columns` has a series for each cell of the header, and `places` says which are ours. `lines`
    has each row's number in its source. `title` is the text that stands above the header.
    """

    source: str
    unit: str  # "line" or "row"
    header: list[str]
    places: dict[str, int]
    columns: list[pl.Series]
    lines: pl.Series
    title: str = ""
    separator: str = ""

    def cells(self, name: str) -> pl.Series:
        """One of our columns, under the name that the source gives it, which errors should say."""
        return self.columns[self.places[name]]

    def text(self, name: str) -> pl.Series:
        """The same as plain text, which is blank where a cell or the whole column is absent."""
        if name not in self.places or not is_plain(self.cells(name)):
            return pl.repeat("", len(self.lines), eager=True)
        return self.cells(name).cast(pl.String).str.strip_chars().fill_null("")

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"


def name_key(name: str) -> str:
    """Headers match by their letters and digits alone: "% of Net Assets" is "ofnetassets"."""
    return re.sub(r"[\W_]", "", name.lower())


def read_sections(data: Any, expected: Expected) -> Iterator[TableSection]:
    """The sections of files, folders or frames. A text file may have several, or none."""
    paths = as_paths(data)
    if not paths:
        is_several = isinstance(data, list | tuple) and data and not isinstance(data[0], Mapping)
        for number, frame in enumerate(data if is_several else [data], 1):
            source = f"frame {number}" if is_several else "the frame"
            yield _frame_section(to_polars(frame, source), source, 0, expected)
    for path in paths:
        for file, form in table_files(path, expected.layout):
            if form == "text":
                yield from _text_sections(file, expected)
                continue
            for chunk in arrow_chunks(file, form, path, Wanted({}), CHUNK_ROWS):
                yield _frame_section(chunk.decode(), file, chunk.location.place(0).number, expected)


class NoHeader(InputError):
    """No line names any of the columns. `lines` are the file's, for a reader that needs none."""

    def __init__(self, message: str, source: str = "", content: bytes = b"") -> None:
        super().__init__(message)
        self.source, self._content = source, content

    @property
    def lines(self) -> Iterator[str]:
        return _lines(self._content)


def _frame_section(
    frame: pl.DataFrame, source: str, first: int, expected: Expected
) -> TableSection:
    lines = pl.int_range(first, first + len(frame), eager=True)
    places = expected.places(frame.columns)
    return TableSection(source, "row", frame.columns, places, frame.get_columns(), lines)


def _text_sections(path: str, expected: Expected) -> Iterator[TableSection]:
    with files.open_decompressed(path) as file:
        content = file.read(LARGEST_FILE_BYTES + 1)
    if len(content) > LARGEST_FILE_BYTES:
        raise InputError(f"{path} is larger than {LARGEST_FILE_BYTES >> 20} MiB. Use Parquet.")
    refuse_other_formats(content, path)
    lines = _lines(content)
    top = list(islice(lines, HEADER_WITHIN_LINES))
    found = _find_header(top, expected)
    if found is None:
        wanted = " or ".join(expected.names_of([*expected.required, *expected.layout][0])[:4])
        raise NoHeader(f"{path} has no header with a column named {wanted}.", path, content)
    start, separator = found
    above = [line for line in top[:start] if line.strip(f"{SEPARATORS} \r\n")]
    title = next(filter(None, _cells(above[-1], separator)), "") if above else ""
    rows = _filled_rows(chain(top[start:], lines), start, separator, path)
    section = _SectionSoFar(path, separator, expected, next(rows)[2], title)
    title = ""
    for line, follows_gap, cells in rows:
        if not (follows_gap or title) and section.add_if_usual(line, cells):
            continue
        if (follows_gap or title or cells == section.raw_header) and section.ends_at(cells):
            yield section.finished()
            is_continued = cells == section.raw_header and not title
            title = section.title if is_continued else title
            section, title = _SectionSoFar(path, separator, expected, cells, title), ""
            continue
        title = section.add(line, cells, follows_gap)
        if title and expected.is_heading(title):
            yield section.finished()
            section = _SectionSoFar(path, separator, expected, section.raw_header, title)
    yield section.finished()


def _lines(content: bytes) -> Iterator[str]:
    # Names and notes may be in any encoding. Tickers and numbers are ASCII in all of them.
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace", newline="")


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])
    return [header_text(cell) for cell in cells]


def _find_header(lines: list[str], expected: Expected) -> tuple[int, str] | None:
    """The place and the separator of the first line that names our columns best."""
    candidates = []
    for (place, line), separator in product(enumerate(lines), SEPARATORS):
        cells = _cells(line, separator)
        named = expected.places(cells)
        if named:
            lacking = len(set(expected.required) - set(named))
            sureness = min(len(named), _NAMES_IN_A_SURE_HEADER)
            width = sum(map(bool, cells)) if len(named) == 1 else 0
            rank = (lacking, -sureness, -width, place, SEPARATORS.index(separator))
            candidates.append((rank, (place, separator)))
    return min(candidates)[1] if candidates else None


def _filled_rows(
    lines: Iterator[str], skipped: int, separator: str, path: str
) -> Iterator[tuple[int, bool, list[str]]]:
    """Each row that is not blank: its last line's number, whether it follows a gap, its cells."""
    reader = csv.reader(chain(lines, ["\n", _END]), delimiter=separator, skipinitialspace=True)
    previous = 0
    try:
        for cells in filter(any, reader):
            if cells == [_END]:
                return
            if cells[-1].endswith(_END):
                break
            if cells[0].strip() or "".join(cells).strip():
                yield skipped + reader.line_num, reader.line_num > previous + 1, cells
                previous = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path} is not valid CSV after line {skipped + previous}: {error}."
        ) from None
    raise InputError(f"{path} has a quote that is never closed, after line {skipped + previous}.")


class _SectionSoFar:
    """Gathers the rows under a header, and tells them from notes."""

    def __init__(
        self, source: str, separator: str, expected: Expected, cells: list[str], title: str
    ) -> None:
        self.source, self.separator, self.expected, self.title = source, separator, expected, title
        self.raw_header, self.header = cells, [header_text(cell) for cell in cells]
        self.places = expected.places(self.header)
        kinds = {place: expected.layout[name].kind for name, place in self.places.items()}
        self._ids = [place for place, kind in kinds.items() if kind == "id"]
        self._first_id, self._seen = next(iter(self._ids), 0), set[str]()
        self._numbers = [place for place, kind in kinds.items() if kind in NUMERIC]
        self._waiting: list[list[str]] = []
        self._frames: list[pl.DataFrame] = []
        self._lines: list[int] = []
        # A few words alone on a line are a title if a header follows, and otherwise a row.
        self._doubtful: tuple[int, list[str]] | None = None

    def ends_at(self, cells: list[str]) -> bool:
        """Whether a row is another header. One name is not enough: an asset class may be Stock."""
        is_header = cells == self.raw_header or len(self.expected.places(cells)) > 1
        if is_header:
            self._doubtful = None
        return is_header

    def add_if_usual(self, line: int, cells: list[str]) -> bool:
        """The quick way for a long table: a row of the right width, whose id has had one before."""
        if len(cells) != len(self.header) or cells[self._first_id] not in self._seen:
            return False
        self._keep(line, cells)
        return True

    def add(self, line: int, cells: list[str], follows_gap: bool) -> str:
        """Keep a row, unless it is a note. Gives its words if they may be the next title."""
        self._settle()
        has_code = any(_CODE.fullmatch(_cell(cells, place)) for place in self._ids)
        if follows_gap or not has_code:
            words = [cell.strip() for cell in cells if cell.strip()]
            if not has_code and self._is_note(cells, words):
                return words[0]
            if len(words) == 1 and len(self.header) > 1:
                self._doubtful = None if self.expected.is_heading(words[0]) else (line, cells)
                return words[0]
        self._keep(line, cells)
        if self._ids and _cell(cells, self._first_id):
            self._seen.add(cells[self._first_id])
        return ""

    def finished(self) -> TableSection:
        self._settle()
        self._pack()
        frame = pl.concat(self._frames, rechunk=True)
        columns = [cells.alias(name) for cells, name in zip(frame, self.header, strict=True)]
        lines = pl.Series(self._lines, dtype=pl.Int64)
        about = self.source, "line", self.header, self.places
        return TableSection(*about, columns, lines, self.title, self.separator)

    def _is_note(self, cells: list[str], words: list[str]) -> bool:
        """A line of sums, or a sentence with no number where one belongs."""
        if _TOTAL.fullmatch(words[0]):
            return True
        if self._numbers:
            has_number = any(_NUMBER.fullmatch(_cell(cells, place)) for place in self._numbers)
        else:
            has_number = len(cells) == len(self.header) and any(map(_NUMBER.fullmatch, words[1:]))
        has_id = any(_WORD.fullmatch(_cell(cells, place)) for place in self._ids)
        is_row = has_id and len(cells) == len(self.header) and len(words) > 2
        return not (has_number or is_row) and any(map(_SENTENCE.search, words))

    def _settle(self) -> None:
        if self._doubtful:
            self._keep(*self._doubtful)
            self._doubtful = None

    def _keep(self, line: int, cells: list[str]) -> None:
        width = len(self.header)
        if len(cells) != width:
            is_cut = any(self.header[len(cells) :])
            if is_cut or "".join(cells[width:]).strip():
                raise InputError(
                    f"{self.source}, line {line} has {len(cells)} cells, "
                    f"and the header has {width}."
                )
            cells = (cells + [""] * width)[:width]
        self._waiting.append(cells)
        self._lines.append(line)
        if len(self._waiting) == _LINES_AT_A_TIME:
            self._pack()

    def _pack(self) -> None:
        """Python's lists take several times the memory of a frame."""
        columns = zip(*self._waiting, strict=True) if self._waiting else [()] * len(self.header)
        series = (pl.Series(str(place), cells, pl.String) for place, cells in enumerate(columns))
        self._frames.append(pl.DataFrame(series))
        self._waiting = []


def _cell(cells: list[str], place: int) -> str:
    return cells[place].strip() if place < len(cells) else ""
