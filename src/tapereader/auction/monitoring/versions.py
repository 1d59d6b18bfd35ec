"""A model's previous versions, each a whole model folder under versions/ in its own."""

import re

from tapereader.errors import InputError
from tapereader.io import files, outputs
from tapereader.io.files import PathLike
from tapereader.io.model_folder import MANIFEST, StoredModel, read_model, write_model

VERSIONS_KEPT = 10
_FOLDER = "versions"


def kept_versions(path: PathLike) -> list[int]:
    folder = _folder(path)
    names = files.files_under(folder) if files.exists(folder) else None
    found = (re.fullmatch(rf"/(\d+)/{MANIFEST}", name.removeprefix(folder)) for name in names or [])
    return sorted(int(it[1]) for it in found if it)


def keep_version(path: PathLike, stored: StoredModel) -> None:
    place = _folder(path, stored.metadata["version"])
    write_model(place, stored.kind, stored.metadata, stored.files)


def prune_versions(path: PathLike, current: int) -> None:
    """Later numbers are of versions that were rolled back, or of a model since trained anew."""
    for version in kept_versions(path):
        if not current - VERSIONS_KEPT <= version < current:
            outputs.remove(_folder(path, version))


def restore_version(path: PathLike, current: StoredModel, version: int | None) -> None:
    """Make a kept version the model, by default the one before it, and keep the present one."""
    present, kept = current.metadata["version"], kept_versions(path)
    version = present - 1 if version is None else version
    if version == present:
        raise InputError(f"{path} is already version {version}.")
    if version not in kept:
        others = ", ".join(str(it) for it in kept if it != present) or "no other"
        raise InputError(f"{path} is version {present}, and keeps {others}: it has no {version}.")
    wanted = read_model(_folder(path, version))
    if not _are_related(current, wanted):
        raise InputError(f"version {version} in {path} is of a model that has since been replaced.")
    keep_version(path, current)
    write_model(path, wanted.kind, wanted.metadata, wanted.files, current.revision)


def _are_related(*models: StoredModel) -> bool:
    """Whether one could have come from the other by updates, which only add days."""
    earlier, later = sorted((it.metadata for it in models), key=lambda it: it["version"])
    # The first release stored no target.
    is_same = all(earlier.get(it, later[it]) == later[it] for it in ("recipe", "seed", "target"))
    return is_same and set(earlier["days"]) <= set(later["days"])


def _folder(path: PathLike, version: int | None = None) -> str:
    return f"{str(path).rstrip('/')}/{_FOLDER}" + ("" if version is None else f"/{version}")
