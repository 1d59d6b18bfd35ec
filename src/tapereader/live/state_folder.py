"""The names in a state folder, and the marker that says whose state it is."""

import json
from pathlib import Path
from typing import Any

from tapereader.errors import InputError
from tapereader.io import outputs
from tapereader.io.model_folder import FORMAT_VERSION

_MARKER = "session.json"


def numbered(folder: Path, kind: str) -> list[tuple[Any, ...]]:
    """The entries of that kind in order, each as the numbers in its name and then its path."""
    paths = folder.glob(f"{kind}_[-0-9]*")
    return sorted((*map(int, path.stem.split("_")[1::2]), path) for path in paths)


def read_marker(folder: Path) -> dict[str, Any] | None:
    """As the present format has it. A folder of format 1 is upgraded first."""
    path = folder / _MARKER
    if not path.is_file():
        return None
    try:
        marker = dict(json.loads(path.read_bytes()))
        version = marker.pop("format_version")
        is_known = version <= FORMAT_VERSION
    except (KeyError, TypeError, ValueError):
        is_known = False
    if not is_known:
        raise InputError(f"{path} is damaged, or was written by a newer tapereader.")
    return _from_format_1(folder, marker) if version == 1 else marker


def write_marker(folder: Path, marker: dict[str, Any]) -> None:
    with outputs.atomic_file(folder / _MARKER) as temporary:
        temporary.write_text(json.dumps({"format_version": FORMAT_VERSION} | marker))


def _from_format_1(folder: Path, marker: dict[str, Any]) -> dict[str, Any]:
    """It wrote the serving version in the name of a day's messages, and not the days learnt.

    A model that has learnt the first day of messages is surely a later one.
    """
    for day, *version, path in numbered(folder, "day"):
        if version:
            (folder / f"serving_{day}_model_{version[0]}").touch()
            path.rename(folder / f"day_{day}.jsonl")
    return marker | {"target": "wap", "days": [day for day, _ in numbered(folder, "day")[:1]]}
