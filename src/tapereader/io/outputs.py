"""Writing outputs whole or not at all, on a disk or at a URL such as s3://."""

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tapereader.errors import InputError
from tapereader.io.files import PathLike, filesystem, is_remote

_ABANDONED_AFTER_SECONDS = 24 * 3600
_unfinished: set[Path] = set()


def refuse_overwrite(out: PathLike | None, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is one of `inputs`, lies in one of them, or holds one of them."""
    if out is None:
        return
    target = canonical(out)
    for given in filter(None, inputs):
        source = canonical(given)
        if source == target or source.is_relative_to(target):
            raise InputError(f"{out} would replace the input {given}. Choose another path.")
        if target.is_relative_to(source):
            raise InputError(f"{out} is inside the input folder {given}. Choose another path.")


def canonical(path: PathLike) -> Path:
    return Path(path) if is_remote(path) else Path(path).resolve()


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block ends without an error."""
    if is_remote(path):
        with scratch(Path(tempfile.gettempdir(), Path(path).name)) as temporary:
            yield temporary
            filesystem(path).put_file(str(temporary), str(path))
        return
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    with scratch(target) as temporary:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)


@contextmanager
def scratch(beside: Path) -> Iterator[Path]:
    """Yield an unused hidden path next to `beside`, and remove whatever is left there."""
    try:
        beside.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, FileNotFoundError, PermissionError) as error:
        raise InputError(f"{beside} cannot be written: {error.strerror}.") from None
    if not os.access(beside.parent, os.W_OK):
        raise InputError(f"{beside} cannot be written: its folder is read-only.")
    for left_by_a_kill in beside.parent.glob(".*.tapereader-partial"):
        with suppress(OSError):
            if time.time() - left_by_a_kill.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                remove(left_by_a_kill)
    path = beside.with_name(f".{uuid.uuid4().hex}.tapereader-partial")
    _unfinished.add(path)
    try:
        yield path
    except OSError as error:
        # Such as a full disk. The error would otherwise name our hidden path, or none.
        raise OSError(
            error.errno, f"{beside} could not be written: {error.strerror or error}"
        ) from None
    finally:
        remove(path)
        _unfinished.discard(path)


def _discard_unfinished() -> None:
    for path in list(_unfinished):
        remove(path)


# What to do before the process ends abruptly, as the command line's does on Ctrl-C.
cleanups: list[Callable[[], None]] = [_discard_unfinished]


def remove(path: PathLike) -> None:
    """A file or a whole folder, if it is there."""
    if is_remote(path):
        with suppress(FileNotFoundError):
            filesystem(path).rm(str(path), recursive=True)
    elif Path(path).is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        Path(path).unlink(missing_ok=True)
