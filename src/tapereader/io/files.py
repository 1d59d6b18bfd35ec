"""Finding and opening files, on a disk or at a URL such as s3://."""

import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from tapereader.errors import InputError

PathLike = str | os.PathLike[str]

COMPRESSED = (".gz", ".zst", ".zip")


def is_remote(path: PathLike) -> bool:
    return "://" in str(path)


def filesystem(path: PathLike) -> Any:
    """The fsspec filesystem that serves `path`."""
    import fsspec

    try:
        return fsspec.url_to_fs(str(path), use_listings_cache=False)[0]
    except (ImportError, ValueError) as error:
        raise InputError(f"{path} cannot be reached: {error}") from None


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn a failure to reach `path` into an error that names it."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except Exception as error:
        # Storage clients raise their own types for absent credentials and dead endpoints.
        if is_remote(path) and not isinstance(error, InputError):
            raise InputError(f"{path} cannot be read: {error}") from None
        raise


def files_under(path: PathLike, hidden: str = "._") -> list[str] | None:
    """A folder's files in name order, or None if it is a file.

    Links are followed. Names that start with one of the characters in `hidden` are left out.
    """
    with reading(path):
        if is_remote(path):
            store = filesystem(path)
            about = store.info(str(path))
            if about["type"] != "directory":
                return None
            inner = [name[len(about["name"]) :].lstrip("/") for name in store.find(str(path))]
        elif Path(path).is_dir():
            found = _walk(Path(path), hidden, set())
            inner = [file.relative_to(path).as_posix() for file in found]
        else:
            return None
    # S3's console marks a folder with an empty key that ends in a slash.
    visible = (name for name in inner if not any(part[:1] in hidden for part in name.split("/")))
    return [f"{str(path).rstrip('/')}/{name}" for name in sorted(visible)]


def _walk(folder: Path, hidden: str, seen: set[Path]) -> Iterator[Path]:
    """A folder that several links lead to, or that links to itself, is walked once."""
    real = folder.resolve()
    if real in seen:
        return
    seen.add(real)
    for entry in sorted(path for path in folder.iterdir() if path.name[0] not in hidden):
        if entry.is_file():
            yield entry
        elif entry.is_dir():
            yield from _walk(entry, hidden, seen)
        elif entry.is_symlink() and not entry.exists():
            raise InputError(f"{entry} is a link to {entry.readlink()}, which does not exist.")


def exists(path: PathLike) -> bool:
    with reading(path):
        return bool(filesystem(path).exists(str(path))) if is_remote(path) else Path(path).exists()


def size_and_stamp(path: PathLike) -> tuple[int, str]:
    """A file's size, and its storage's checksum or else its time of change."""
    with reading(path):
        if not is_remote(path):
            status = Path(path).stat()
            return status.st_size, str(status.st_mtime)
        about = filesystem(path).info(str(path))
        return about["size"], str(about.get("ETag") or about.get("mtime"))


def open_binary(path: PathLike) -> IO[bytes]:
    with reading(path):
        return filesystem(path).open(str(path), "rb") if is_remote(path) else Path(path).open("rb")


def read_bytes(path: PathLike) -> bytes:
    with open_binary(path) as file, reading(path):
        return file.read()


@contextmanager
def open_decompressed(path: PathLike) -> Iterator[IO[bytes]]:
    """Open `path`, unpacking it by its suffix. A damaged archive raises InputError when read."""
    with open_binary(path) as file, decompressed(file, path) as stream:
        yield stream


@contextmanager
def decompressed(file: Any, path: PathLike) -> Iterator[IO[bytes]]:
    """The same for a file that is open already, such as a zip's member."""
    suffix = Path(path).suffix.lower()
    with ExitStack() as stack:
        damage: Any = ()
        try:
            if suffix == ".gz":
                from isal import igzip, isal_zlib

                damage = (EOFError, igzip.BadGzipFile, isal_zlib.error)
                file = stack.enter_context(igzip.open(file))
            elif suffix == ".zst":
                if sys.version_info >= (3, 14):
                    from compression import zstd
                else:
                    from backports import zstd

                damage = (EOFError, zstd.ZstdError)
                file = stack.enter_context(zstd.open(file))
            elif suffix == ".zip":
                damage = (EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(_only_member(archive, path)))
            yield cast(IO[bytes], file)
        except damage as error:
            raise InputError(f"{path} is cut short or damaged: {error}") from None


def _only_member(archive: zipfile.ZipFile, path: PathLike) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and Path(member.filename).name[0] not in "._"
    ]
    if len(members) != 1:
        raise InputError(f"{path} holds {len(members)} files. Unzip it and name the one you mean.")
    if members[0].flag_bits & 1:
        raise InputError(f"{path} needs a password. Unzip it first.")
    return members[0]
