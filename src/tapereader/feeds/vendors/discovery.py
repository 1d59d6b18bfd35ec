"""The readers of all vendors, and the sources that they find in paths, folders and zips."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Protocol

from tapereader.errors import InputError
from tapereader.feeds.updates import FeedChunk, FeedStocks
from tapereader.feeds.vendors import itch, lobster
from tapereader.feeds.vendors.databento import reader as databento
from tapereader.feeds.vendors.source import File, Source, members
from tapereader.io import files
from tapereader.runtime.progress import log


class Reader(Protocol):
    """A vendor's module."""

    def recognises(self, file: File) -> bool:
        """Whether the file is this vendor's, by its name or its head."""

    def describe(self, files: Sequence[File], day: date | None) -> list[Source]:
        """What those files hold. `day` is the user's, for files that state none."""

    def read(
        self, source: Source, stocks: FeedStocks, counts: Counter[str], size: int
    ) -> Iterator[FeedChunk]:
        """Decode a source in time order, about `size` bytes at a time."""


READERS: dict[str, Reader] = {"lobster": lobster, "databento": databento, "itch": itch}

_BESIDE_FEEDS = re.compile(r"(\.(json|md|md5|md5sum|sha256|pdf)|symbology\.csv|readme.*)$", re.I)
_NAMED_AS_FEED = re.compile(r"itch|-v50|\.dbn|\.7z$", re.I)
_ARCHIVES = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"PK\x03\x04": ".zip"}


def find_sources(paths: Sequence[str], day: date | None) -> list[Source]:
    found = _without_copies(dict(item for path in paths for item in _files(path)))
    by_vendor = defaultdict(list)
    for file, was_named in found.items():
        vendor = next((name for name, reader in READERS.items() if reader.recognises(file)), None)
        if vendor:
            by_vendor[vendor].append(file)
        elif was_named or (_NAMED_AS_FEED.search(file.name) and not file.name.endswith(".csv")):
            raise _not_a_feed(file)
        else:
            log.info("Skipped %s, which is not a feed.", file)
    sources = []
    for name, own in by_vendor.items():
        sources += READERS[name].describe(own, day)
    if not sources:
        raise InputError(f"{', '.join(paths)} holds no LOBSTER, ITCH or Databento records.")
    return sources


def _files(path: str) -> Iterator[tuple[File, bool]]:
    """Each file at a path, and whether the user named it. A zip is read as a folder."""
    path = path if files.is_remote(path) else str(Path(path).absolute())
    # LOBSTER names its folders _data_dwn_...
    inside = files.files_under(path, hidden=".")
    for name in [path] if inside is None else inside:
        found = members(name) if name.lower().endswith(".zip") else []
        if len(found) < 2 and not any(map(lobster.recognises, found)):
            found = [File(name)]
        for file in found:
            was_named = inside is None and not file.member
            if was_named or not _BESIDE_FEEDS.search(file.name):
                yield file, was_named


def _without_copies(found: dict[File, bool]) -> dict[File, bool]:
    """A download is often unpacked beside its zip."""
    loose = {file.name for file in found if not file.member}
    return {file: found[file] for file in found if not (file.member and file.name in loose)}


def _not_a_feed(file: File) -> InputError:
    for magic, suffix in _ARCHIVES.items():
        if file.head.startswith(magic):
            return InputError(f"{file} is compressed, so its name must end in {suffix}.")
    if file.head.startswith(b"7z"):
        return InputError(f"{file} is a 7z archive. Unpack it and give the folder.")
    if not file.head:
        return InputError(f"{file} is empty.")
    return InputError(
        f"{file}, byte 0: this is not ITCH 5.0, DBN, or a Databento export in UTF-8. LOBSTER files "
        "must keep their names, such as AAPL_2012-06-21_34200000_57600000_message_1.csv."
    )
