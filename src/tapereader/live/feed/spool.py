"""Records that wait to be read, in the order in which they came, and on disk once they are many."""

import tempfile
from collections import deque
from threading import Condition
from typing import IO

from tapereader.errors import InputError

BLOCK_BYTES = 1 << 20


class Spool:
    """A queue of whole records that never makes its writer wait, and keeps one block in memory.

    One thread may write while another reads.
    """

    def __init__(self) -> None:
        self._newest = bytearray()
        self._file: IO[bytes] | None = None
        self._spilled: deque[int] = deque()  # the length of each block in the file
        self._read_at = self._write_at = 0
        self._has_records = Condition()

    def write(self, records: bytes) -> None:
        with self._has_records:
            if not self._newest:
                self._has_records.notify()
            self._newest += records
            if len(self._newest) >= BLOCK_BYTES:
                self._spill()

    def read(self, wait: float = 0) -> bytes:
        """The oldest block, or nothing if none has come after waiting that many seconds."""
        with self._has_records:
            if wait and not (self._spilled or self._newest):
                self._has_records.wait(wait)
            if not (self._spilled and self._file):
                block, self._newest = bytes(self._newest), bytearray()
                return block
            self._file.seek(self._read_at)
            block = self._file.read(self._spilled.popleft())
            self._read_at += len(block)
            if not self._spilled:
                self._read_at = self._write_at = self._file.truncate(0)
            return block

    def close(self) -> None:
        with self._has_records:
            if self._file:
                self._file.close()

    def _spill(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
            self._file.seek(self._write_at)
            self._file.write(self._newest)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"the feed's waiting records cannot be kept in {tempfile.gettempdir()}: "
                f"{error.strerror}. Free some room, or set TMPDIR."
            ) from None
        self._write_at += len(self._newest)
        self._spilled.append(len(self._newest))
        self._newest = bytearray()
