"""The model folder: a JSON manifest and the files that it lists, none of which holds code.

Each file's name carries its checksum, so a new model's files sit beside the old one's until the
manifest is replaced in one step. A reader therefore always finds one whole model.
"""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from tapereader.errors import InputError
from tapereader.io import files, outputs
from tapereader.io.files import PathLike
from tapereader.io.stored_values import restored
from tapereader.runtime.host import refuse_if_forked
from tapereader.version import __version__

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
_STORED_NAME = re.compile(r"[\w-]+\.[0-9a-f]{12}\.[\w.]+")

Model = TypeVar("Model")


@dataclass(frozen=True)
class Revision:
    """One state of one model folder. A model keeps it, so that saving it loses no one's work."""

    folder: Path
    manifest_checksum: str


@dataclass(frozen=True)
class StoredModel:
    kind: str
    metadata: dict[str, Any]
    files: dict[str, bytes]
    path: str = "the model"
    revision: Revision | None = None


@dataclass(frozen=True)
class _Manifest:
    """What every manifest has, whichever job it is for."""

    kind: Literal["auction", "identify"]
    files: dict[str, str]


def check_destination(path: PathLike) -> None:
    """Refuse a path that holds anything but a model. Call it before training, too."""
    if files.is_remote(path):
        with files.reading(path):
            keys = files.filesystem(path).find(str(path))
        names = [Path(key).name for key in keys if not key.endswith("/")]
    elif Path(path).is_dir():
        names = [entry.name for entry in Path(path).iterdir()]
    elif Path(path).exists():
        raise InputError(f"{path} is a file. A model needs a folder of its own.")
    else:
        with outputs.scratch(Path(path).resolve()):
            return
    others = [name for name in names if name[0] != "." and not _STORED_NAME.fullmatch(name)]
    if others and not (MANIFEST in names and b'"tapereader"' in files.read_bytes(_in(path))):
        raise InputError(
            f"{path} holds {others[0]} and is not a tapereader model. Choose another folder."
        )


def write_model(
    path: PathLike,
    kind: str,
    metadata: dict[str, Any],
    contents: dict[str, bytes],
    based_on: Revision | None = None,
) -> Revision:
    """Replace the model at `path`, unless it has changed since the state this is `based_on`."""
    check_destination(path)
    sums = {name: _checksum(content) for name, content in contents.items()}
    manifest = {
        "tapereader": __version__,
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "files": sums,
        "metadata": json.loads(json.dumps(metadata)),
    }
    manifest["checksum"] = _manifest_checksum(manifest)
    stored = {_stored_name(name, sums[name]): content for name, content in contents.items()}
    stored[MANIFEST] = json.dumps(manifest, indent=1).encode()
    if files.is_remote(path):
        _write_remote(path, stored, based_on)
    elif Path(path).exists() or not _made_whole(Path(path).resolve(), stored):
        _replace_local(path, stored, based_on)
    return _revision(path, stored[MANIFEST])


def _revision(path: PathLike, manifest: bytes) -> Revision:
    return Revision(outputs.canonical(path), _checksum(manifest))


def _refuse_if_changed(path: PathLike, based_on: Revision | None) -> None:
    is_same_folder = based_on and based_on.folder == outputs.canonical(path)
    if (
        is_same_folder
        and files.exists(_in(path))
        and based_on != _revision(path, files.read_bytes(_in(path)))
    ):
        raise InputError(
            f"{path} was changed by another run since this model was read from it, and saving "
            "would undo that run's work. Nothing was written. Run this again on the new model."
        )


def _replace_local(path: PathLike, stored: dict[str, bytes], based_on: Revision | None) -> None:
    from filelock import FileLock

    folder = Path(path).resolve()
    with FileLock(folder / ".lock"):
        _refuse_if_changed(path, based_on)
        _write_all(folder, stored)
        for file in folder.iterdir():
            if _STORED_NAME.fullmatch(file.name) and file.name not in stored:
                file.unlink()


def _write_remote(path: PathLike, stored: dict[str, bytes], based_on: Revision | None) -> None:
    """Storage has no locks. S3 instead replaces the manifest only if its ETag is the one seen."""
    _write_all(path, {name: content for name, content in stored.items() if name != MANIFEST})
    store, condition = files.filesystem(path), {}
    if based_on and based_on.folder == outputs.canonical(path) and files.exists(_in(path)):
        etag = store.info(_in(path)).get("ETag")
        condition = {"IfMatch": etag} if etag else {}
    _refuse_if_changed(path, based_on)
    try:
        store.pipe_file(_in(path), stored[MANIFEST], **condition)
    except OSError:
        _refuse_if_changed(path, based_on)
        raise


def _made_whole(folder: Path, stored: dict[str, bytes]) -> bool:
    """Make a new folder in one step, unless another writer gets there first."""
    with outputs.scratch(folder) as draft:
        _write_all(draft, stored)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
            return False
    return True


def read_model(path: PathLike) -> StoredModel:
    refuse_if_forked()
    if not files.is_remote(path) and not Path(path).is_dir():
        cause = "is not a model folder" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {cause}.")
    while True:
        text = files.read_bytes(_in(path))
        try:
            return replace(
                _read_listed(path, _parse_manifest(text, _in(path))), revision=_revision(path, text)
            )
        except InputError:
            # A writer may have replaced the model between our two reads.
            if files.read_bytes(_in(path)) == text:
                raise


def load_model(path: PathLike, kind: str | None, restore: Callable[[StoredModel], Model]) -> Model:
    """What `restore` makes of a folder. The command line calls this to spare scikit-learn."""
    stored = read_model(path)
    if kind is not None and stored.kind != kind:
        raise InputError(f"{path} is an {stored.kind} model, and this needs an {kind} model.")
    try:
        return restore(stored)
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path} does not hold a valid {stored.kind} model: {error}") from None
    except Exception as error:
        # The checksums matched, so another program wrote this folder; it may fail in any way.
        raise InputError(f"{path} does not hold a valid {stored.kind} model: {error!r}") from None


def _parse_manifest(text: bytes, name: str) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
        version = manifest["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{name} has format version {version}, and this tapereader reads up to "
                f"{FORMAT_VERSION}. Upgrade tapereader."
            )
        if manifest.pop("checksum") == _manifest_checksum(manifest):
            restored(_Manifest, manifest)
            return manifest
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise InputError(f"{name} is damaged or was edited. Copy the model again, or train it anew.")


def _read_listed(path: PathLike, manifest: dict[str, Any]) -> StoredModel:
    contents = {}
    for name, checksum in manifest["files"].items():
        stored = _stored_name(name, checksum)
        if not _STORED_NAME.fullmatch(stored):
            raise InputError(f'{_in(path)} lists "{name}", which is not a file of the model.')
        contents[name] = files.read_bytes(_in(path, stored))
        if _checksum(contents[name]) != checksum:
            raise InputError(
                f"{_in(path, stored)} is damaged: it does not match its checksum. "
                "Copy the model again, or train it anew."
            )
    return StoredModel(manifest["kind"], manifest.get("metadata", {}), contents, str(path))


def _write_all(folder: PathLike, stored: dict[str, bytes]) -> None:
    for name, content in stored.items():
        with outputs.atomic_file(_in(folder, name)) as temporary:
            temporary.write_bytes(content)


def _in(folder: PathLike, name: str = MANIFEST) -> str:
    return f"{str(folder).rstrip('/')}/{name}"


def _stored_name(name: str, checksum: str) -> str:
    stem, _, suffix = name.partition(".")
    return f"{stem}.{checksum[:12]}.{suffix}"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _manifest_checksum(manifest: dict[str, Any]) -> str:
    return _checksum(json.dumps(manifest, sort_keys=True).encode())
