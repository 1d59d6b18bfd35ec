"""Paths, folders and zips into described sources."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from zipfile import ZipFile

from tapereader.errors import InputError
from tapereader.feeds.vendors import itch, lobster
from tapereader.feeds.vendors.databento import dbn, exports
from tapereader.feeds.vendors.source import ZIP_DAMAGE, File, Source
from tapereader.io import files
from tapereader.runtime.progress import log

_HEAD_BYTES = 1 << 14
_BESIDE_FEEDS = re.compile(r"(\.(json|md|md5|md5sum|sha256|pdf)|symbology\.csv|readme.*)$", re.I)
_NAMED_AS_FEED = re.compile(r"itch|-v50|\.dbn|\.7z$", re.I)
_ARCHIVES = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"PK\x03\x04": ".zip"}


def find_sources(paths: Sequence[str], day: date | None) -> list[Source]:
    """Describe every feed file. `day` is for ITCH: a single file's, or those named without one."""
    found = dict(item for path in paths for item in _files(path))
    sources = lobster.pair_up([file for file in found if lobster.NAME.fullmatch(file.name)])
    for file, was_named in found.items():
        if not lobster.NAME.fullmatch(file.name):
            own_day = day if len(found) == 1 else itch.date_in_name(file.name) or day
            sources += filter(None, [_describe(file, was_named, own_day)])
    if not sources:
        raise InputError(f"{', '.join(paths)} holds no LOBSTER, ITCH or Databento records.")
    return [_with_symbols(source, sources) for source in sources if source.role != "definitions"]


def _files(path: str) -> Iterator[tuple[File, bool]]:
    """Each file at a path, and whether the user named it."""
    path = path if files.is_remote(path) else str(Path(path).absolute())
    inside = files.files_under(path)
    for name in [path] if inside is None else inside:
        if members := _lobster_members(name):
            yield from ((File(name, member), True) for member in members)
        elif inside is None or not _BESIDE_FEEDS.search(File(name).name):
            yield File(name), inside is None
    if inside is None and lobster.NAME.fullmatch(File(path).name):
        folder = path.removesuffix(File(path).name)
        for part in ("_message_", "_orderbook_"):
            if files.exists(
                partner := folder + re.sub("_(message|orderbook)_", part, File(path).name)
            ):
                yield File(partner), True


def _lobster_members(path: str) -> list[str]:
    if not path.lower().endswith(".zip"):
        return []
    with files.open_binary(path) as file:
        try:
            members = [File(path, name) for name in ZipFile(file).namelist()]
        except ZIP_DAMAGE as error:
            raise InputError(f"{path} is cut short or damaged: {error}") from None
    return [
        str(file.member)
        for file in members
        if lobster.NAME.fullmatch(file.name) and not file.name.startswith(".")
    ]


def _describe(file: File, was_named: bool, day: date | None) -> Source | None:
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    if head.startswith(b"DBN"):
        return dbn.describe(file)
    if head.startswith(b"PAR1") or re.search(rb"publisher.?id|ts.?recv", head, re.IGNORECASE):
        return exports.describe(file)
    if itch.looks_like_itch(head):
        return itch.describe(file, head, day)
    if not was_named and (not _NAMED_AS_FEED.search(file.name) or file.name.endswith(".csv")):
        log.info("Skipped %s, which is not a feed.", file)
        return None
    for magic, suffix in _ARCHIVES.items():
        if head.startswith(magic):
            raise InputError(f"{file} is compressed, so its name must end in {suffix}.")
    if head.startswith(b"7z"):
        raise InputError(f"{file} is a 7z archive. Unpack it and give the folder.")
    if not head:
        raise InputError(f"{file} is empty.")
    raise InputError(
        f"{file}, byte 0: this is not ITCH 5.0, DBN, or a Databento export in UTF-8. LOBSTER files "
        "must keep their names, such as AAPL_2012-06-21_34200000_57600000_message_1.csv."
    )


def _with_symbols(source: Source, sources: Sequence[Source]) -> Source:
    """Attach what names the instruments of a Databento file that does not name them itself."""
    if source.vendor != "databento" or source.symbols or source.role == "definitions":
        return source
    companions = [
        other.file
        for other in sources
        if other.role == "definitions"
        and other.venue == source.venue
        and other.start < source.end
        and source.start < other.end
    ]
    beside = source.file.path.removesuffix(source.file.name) + "symbology.json"
    if not companions and files.exists(beside):
        companions = [File(beside)]
    return replace(source, companions=tuple(companions))
