"""The readers of all vendors, and the sources that they find in paths, folders and zips."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Protocol
from zipfile import ZipFile

from tapereader.errors import InputError
from tapereader.feeds.updates import Chunk, Stocks
from tapereader.feeds.vendors import itch, lobster
from tapereader.feeds.vendors.databento import reader as databento
from tapereader.feeds.vendors.source import ZIP_DAMAGE, File, Source
from tapereader.io import files
from tapereader.runtime.progress import log


class Reader(Protocol):
    """A vendor's module."""

    def recognises(self, file: File) -> bool:
        """Whether the file is this vendor's, by its name or its head."""

    def describe(self, files: Sequence[File], day: date | None) -> list[Source]:
        """What those files hold. `day` is the user's, for files that state none."""

    def read(
        self, source: Source, stocks: Stocks, counts: Counter[str], size: int
    ) -> Iterator[Chunk]:
        """Decode a source in time order, about `size` bytes at a time."""


READERS: dict[str, Reader] = {"lobster": lobster, "databento": databento, "itch": itch}

_BESIDE_FEEDS = re.compile(r"(\.(json|md|md5|md5sum|sha256|pdf)|symbology\.csv|readme.*)$", re.I)
_NAMED_AS_FEED = re.compile(r"itch|-v50|\.dbn|\.7z$", re.I)
_ARCHIVES = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"PK\x03\x04": ".zip"}


def find_sources(paths: Sequence[str], day: date | None) -> list[Source]:
    found = dict(item for path in paths for item in _files(path))
    by_vendor = defaultdict(list)
    for file, was_named in found.items():
        if vendor := next((name for name, it in READERS.items() if it.recognises(file)), None):
            by_vendor[vendor].append(file)
        elif was_named or (_NAMED_AS_FEED.search(file.name) and not file.name.endswith(".csv")):
            raise _not_a_feed(file)
        else:
            log.info("Skipped %s, which is not a feed.", file)
    sources = [it for name, own in by_vendor.items() for it in READERS[name].describe(own, day)]
    if not sources:
        raise InputError(f"{', '.join(paths)} holds no LOBSTER, ITCH or Databento records.")
    return sources


def _files(path: str) -> Iterator[tuple[File, bool]]:
    """Each file at a path, and whether the user named it."""
    path = path if files.is_remote(path) else str(Path(path).absolute())
    inside = files.files_under(path)
    for name in [path] if inside is None else inside:
        if members := [it for it in _members(name) if lobster.recognises(it)]:
            yield from ((member, True) for member in members)
        elif inside is None or not _BESIDE_FEEDS.search(File(name).name):
            yield File(name), inside is None


def _members(path: str) -> list[File]:
    if not path.lower().endswith(".zip"):
        return []
    with files.open_binary(path) as file:
        try:
            members = [File(path, name) for name in ZipFile(file).namelist()]
        except ZIP_DAMAGE as error:
            raise InputError(f"{path} is cut short or damaged: {error}") from None
    return [member for member in members if not member.name.startswith(".")]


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
