"""Many small files as one chunk, as parsing and checking cost much for each chunk."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, groupby

import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular import csv_files
from tapereader.io.tabular.columns import NUMERIC, Layout
from tapereader.io.tabular.raw_chunks import (
    Location,
    RawChunk,
    Read,
    Unread,
    Wanted,
    arrow_rows,
    parse_lines,
    read_lines,
)


def batched(chunks: Iterable[Unread], rows: int) -> Iterator[list[Unread]]:
    """Neighbouring chunks of one header and kind of storage, about that many `rows` at a time."""
    for _, alike in groupby(chunks, _header_and_storage):
        batch, count, size = [], 0, 0
        for chunk in alike:
            batch.append(chunk)
            count, size = count + chunk.rows, size + (len(chunk.lines.text) if chunk.lines else 0)
            # The few rows of a wide file are already much text.
            if count >= rows or size >= csv_files.CHUNK_BYTES // 2:
                yield batch
                batch, count, size = [], 0, 0
        if batch:
            yield batch


def _header_and_storage(chunk: Unread) -> tuple[csv_files.Header | None, bool]:
    return chunk.lines.header if chunk.lines else None, chunk.location.shared


def decoded(batch: list[Unread], wanted: Wanted) -> Iterator[RawChunk]:
    """A batch's rows, in as few chunks as give what each file gives alone."""
    join = _parsed_together if batch[0].lines else _converted_together
    together = join(batch, wanted) if len(batch) > 1 else None
    if together:
        yield together
        return
    chunks = ((chunk.location, chunk.decode()) for chunk in batch)
    for _, alike in groupby(chunks, lambda chunk: _form(chunk, wanted.layout)):
        locations, frames = zip(*alike, strict=True)
        if len(frames) == 1:
            yield locations[0], frames[0]
        else:
            read = partial(_read_all, locations)
            yield _joined(locations, map(len, frames), read), pl.concat(frames, rechunk=True)


def _parsed_together(batch: list[Unread], wanted: Wanted) -> RawChunk | None:
    lines = [chunk.lines for chunk in batch if chunk.lines]
    locations, counts = [chunk.location for chunk in batch], [chunk.rows for chunk in batch]
    start = lines[0].header, wanted, locations[0].places[0]
    with suppress(InputError):  # each file alone will say where its fault is
        raw = parse_lines(*start, (part.text for part in lines))
        # With fewer rows than lines, some quoted cell spans lines, or even files.
        if len(raw) == sum(counts) and not _has_numbers_as_text(raw, wanted.layout):
            read = partial(read_lines, *start, [part.fetch for part in lines])
            return _joined(locations, counts, read), raw
    return None


def _converted_together(batch: list[Unread], wanted: Wanted) -> RawChunk | None:
    from tapereader.io.tabular import parquet

    parts = [chunk.arrow for chunk in batch if chunk.arrow]
    folders = {(*part.constants, *map(type, part.constants.values())) for part in parts}
    if len(folders) > 1 or not parquet.can_join([part.schema for part in parts]):
        return None
    locations = [chunk.location for chunk in batch]
    raw = arrow_rows(wanted, locations[0].places[0].source, parts)
    if _has_numbers_as_text(raw, wanted.layout):
        return None
    return _joined(locations, [chunk.rows for chunk in batch], partial(_read_all, locations)), raw


def _form(chunk: RawChunk, layout: Layout) -> object:
    """Equal for chunks that can be joined."""
    location, raw = chunk
    return location.places if _has_numbers_as_text(raw, layout) else (raw.columns, raw.dtypes)


def _has_numbers_as_text(raw: pl.DataFrame, layout: Layout) -> bool:
    """Each file settles its own decimal mark for those."""
    return any(
        isinstance(dtype, pl.String) and name in layout and layout[name].kind in NUMERIC
        for name, dtype in zip(raw.columns, raw.dtypes, strict=True)
    )


def _joined(locations: Sequence[Location], counts: Iterable[int], read: Read) -> Location:
    places = [location.places[0] for location in locations]
    return Location(places, read, locations[0].shared, [0, *accumulate(counts)][:-1])


def _read_all(locations: Sequence[Location]) -> pl.DataFrame:
    frames = []
    for location in locations:
        assert location.read is not None  # only a frame's chunks lack it, and they are never joined
        frames.append(location.read())
    return pl.concat(frames, rechunk=True)
