"""Unfinished work kept on disk, under a name made from everything that decides its result."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from tapereader.errors import InputError
from tapereader.io.files import PathLike, is_remote
from tapereader.io.outputs import atomic_file, scratch
from tapereader.version import __version__

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Checkpoint:
    """A place for one piece of work. Without a folder it keeps nothing."""

    folder: Path | None = None
    name: str = ""

    @classmethod
    def at(cls, folder: PathLike | None) -> "Checkpoint":
        """Refuses a folder that cannot be written, before any work is done."""
        if folder is None:
            return cls()
        if is_remote(folder):
            raise InputError(f"checkpoints need a folder on this machine, not {folder}.")
        with scratch(Path(folder, "checkpoint")):
            return cls(Path(folder))

    def of(self, *causes: object) -> "Checkpoint":
        """The place for a part of this work. Arrays count by content, all else by its repr."""
        if self.folder is None:
            return self
        digest = hashlib.sha256(__version__.encode())
        for cause in causes:
            if isinstance(cause, np.ndarray):
                digest.update(np.ascontiguousarray(cause).data)
            else:
                digest.update(repr(cause).encode())
        return replace(self, name=f"{self.name}{digest.hexdigest()[:16]}.")

    def read(self) -> Arrays | None:
        """What was last written, unless it is absent or damaged."""
        if self.folder is not None:
            with suppress(OSError, SafetensorError):
                return load((self.folder / f"{self.name}checkpoint").read_bytes())
        return None

    def write(self, arrays: Arrays) -> None:
        if self.folder is not None:
            with atomic_file(self.folder / f"{self.name}checkpoint") as temporary:
                temporary.write_bytes(save(arrays))

    def discard(self) -> None:
        """Remove this work's files and its parts', and the folder if that empties it."""
        if self.folder is not None:
            for file in self.folder.glob(f"{self.name}*checkpoint"):
                file.unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays that `prefixed` put under `prefix`."""
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
