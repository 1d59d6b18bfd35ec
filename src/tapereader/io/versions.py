"""A model's previous versions, each a whole model folder under versions/ in its own."""

import re
from typing import Any

from tapereader.errors import InputError
from tapereader.io import files, outputs
from tapereader.io.files import PathLike
from tapereader.io.model_folder import MANIFEST, Revision, StoredModel, read_model, write_model

VERSIONS_KEPT = 10
_FOLDER = "versions"


def write_version(
    path: PathLike,
    kind: str,
    metadata: dict[str, Any],
    contents: dict[str, bytes],
    based_on: Revision | None = None,
) -> Revision:
    """As `write_model`, but an update of the model at `path` keeps the version that it replaces."""
    version = version_of(StoredModel(kind, metadata, contents))
    is_home = based_on is not None and based_on.folder == outputs.canonical(path)
    present = read_model(path) if is_home and _holds_a_model(path) else None
    if present is None or present.revision != based_on or version_of(present) >= version:
        return write_model(path, kind, metadata, contents, based_on)
    _keep(path, present)
    revision = write_model(path, kind, metadata, contents, based_on)
    _prune(path, version)
    return revision


def kept_versions(path: PathLike) -> list[int]:
    """The versions of a saved model that `rollback` can restore.

    Args:
        path: The model folder, of either job.
    """
    present = read_model(path)
    others = [version for version in _numbers(path) if version != version_of(present)]
    return [version for version in others if _are_related(present, read_version(path, version))]


def rollback(path: PathLike, to: int | None = None) -> int:
    """Go back to a version of a saved model from before an update, and return its number.

    The version that it replaces is kept until the next update, so a rollback can be undone.

    Args:
        path: The model folder, of either job.
        to: The version to restore. None is the latest one before the present.
    """
    current = read_model(path)
    present, kept = version_of(current), _numbers(path)
    if to is None:
        to = max((version for version in kept if version < present), default=present - 1)
    if to == present:
        raise InputError(f"{path} is already version {to}.")
    if to not in kept:
        others = ", ".join(str(version) for version in kept if version != present) or "no other"
        raise InputError(f"{path} is version {present}, and keeps {others}: it has no {to}.")
    wanted = read_version(path, to)
    if not _are_related(current, wanted):
        raise InputError(f"version {to} in {path} is of a model that has since been replaced.")
    _keep(path, current)
    write_model(path, wanted.kind, wanted.metadata, wanted.files, current.revision)
    return to


def read_version(path: PathLike, version: int) -> StoredModel:
    """One of the kept versions."""
    return read_model(_folder(path, version))


def version_of(stored: StoredModel) -> int:
    """1 after training, and one more after each update."""
    if stored.kind == "auction":
        return stored.metadata["version"]
    return 1 + len(stored.metadata["history"].get("updated_with", []))


def _are_related(one: StoredModel, other: StoredModel) -> bool:
    """Whether one could have come from the other by updates, which only add to a model's record."""
    if one.kind != other.kind:
        return False
    earlier, later = (stored.metadata for stored in sorted((one, other), key=version_of))
    if one.kind == "identify":
        curve = earlier["history"]["curve"]
        return curve == later["history"]["curve"][: len(curve)]
    is_same = all(earlier[key] == later[key] for key in ("recipe", "seed"))
    # The first release stored no target.
    targets = {_target_name(about["target"]) for about in (earlier, later) if "target" in about}
    return is_same and len(targets) < 2 and set(earlier["days"]) <= set(later["days"])


def _target_name(target: dict[str, Any]) -> tuple[str, int | None]:
    """An update may fit a target's own numbers anew, but never changes what it is."""
    return target.get("column", target["kind"]), target.get("horizon")


def _keep(path: PathLike, stored: StoredModel) -> None:
    write_model(_folder(path, version_of(stored)), stored.kind, stored.metadata, stored.files)


def _prune(path: PathLike, current: int) -> None:
    """Later numbers are of versions that were rolled back, or of a model since trained anew."""
    earlier = [version for version in _numbers(path) if version < current]
    for version in set(_numbers(path)) - set(earlier[-VERSIONS_KEPT:]):
        outputs.remove(_folder(path, version))


def _numbers(path: PathLike) -> list[int]:
    folder = _folder(path)
    names = files.files_under(folder) if files.exists(folder) else None
    found = (re.fullmatch(rf"/(\d+)/{MANIFEST}", name.removeprefix(folder)) for name in names or [])
    return sorted(int(match[1]) for match in found if match)


def _holds_a_model(path: PathLike) -> bool:
    return files.exists(f"{str(path).rstrip('/')}/{MANIFEST}")


def _folder(path: PathLike, version: int | None = None) -> str:
    return f"{str(path).rstrip('/')}/{_FOLDER}" + ("" if version is None else f"/{version}")
