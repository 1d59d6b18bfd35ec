"""Noticing that a file has changed, as a model's do when the night's job updates it."""

from collections.abc import Sequence

from tapereader.errors import InputError
from tapereader.io import files


class Watch:
    """Some files or folders. Make it before they are first read, so that no change is missed."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._seen = self._stamps()

    def has_changed(self) -> bool:
        """Since the last time that this was asked."""
        before, self._seen = self._seen, self._stamps()
        return self._seen != before

    def _stamps(self) -> list[tuple[str, int, str]] | None:
        """None while one of them is missing."""
        try:
            found = [file for path in self._paths for file in files.files_under(path) or [path]]
            return [(file, *files.size_and_stamp(file)) for file in found]
        except (InputError, OSError):
            return None
