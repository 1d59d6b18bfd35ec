"""One model's part of a state folder: its refits, which served which day, and the days refused."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from tapereader.errors import InputError
from tapereader.io import outputs
from tapereader.live.model import LiveModel
from tapereader.live.state_folder import numbered, read_marker, write_marker
from tapereader.runtime.progress import log


class ModelStore:
    """Unless the model `takes_over` by the user's word, it must be a version of the folder's."""

    def __init__(self, folder: Path, model: LiveModel, takes_over: bool = False) -> None:
        self._folder, self._first = folder, model
        marker = read_marker(folder) or {}
        identity = {"model": model.digest, "target": model.target, "days": list(model.days)}
        if marker.get("model", identity["model"]) != identity["model"]:
            if not (takes_over or _is_another_version(model, marker)):
                raise InputError(
                    f"{folder} holds the state of another model. Use that model, an earlier or "
                    "later version of it, or a new folder."
                )
            self._supersede()
        if marker != identity:
            write_marker(folder, identity)

    def newest(self) -> LiveModel:
        versions = [version for version, _ in numbered(self._folder, "model")]
        return self._model(max([self._first.version, *versions]))

    def serving(self) -> dict[int, LiveModel]:
        """By day, for the last two."""
        return {day: self._model(version) for day, version, _ in numbered(self._folder, "serving")}

    def refused(self) -> set[int]:
        return {day for day, _ in numbered(self._folder, "refused")}

    def save(self, model: LiveModel) -> None:
        model.save(self._folder / f"model_{model.version}")

    def discard_after(self, model: LiveModel) -> None:
        for version, path in reversed(numbered(self._folder, "model")):
            if version > model.version:
                _remove(path)

    def set_serving(self, models: dict[int, LiveModel]) -> None:
        """Note which model serves each day, and remove the refits that are older than all."""
        versions = {day: model.version for day, model in models.items()}
        self._set_marks("serving", [f"{day}_model_{version}" for day, version in versions.items()])
        for version, path in numbered(self._folder, "model"):
            if version < min(versions.values()):
                _remove(path)

    def set_refused(self, days: Collection[int]) -> None:
        self._set_marks("refused", days)

    def _set_marks(self, kind: str, names: Iterable[object]) -> None:
        wanted = {self._folder / f"{kind}_{name}" for name in names}
        present = set(self._folder.glob(f"{kind}_*"))
        for path in wanted - present:
            path.touch()
        for path in present - wanted:
            path.unlink()

    def _model(self, version: int) -> LiveModel:
        if version == self._first.version:
            return self._first
        return self._first.reopened(self._folder / f"model_{version}")

    def _supersede(self) -> None:
        """The given model takes over from the earlier one and its refits."""
        self._set_marks("serving", ())
        self._set_marks("refused", ())
        first, kept = self._first, self._folder / "superseded_model"
        for version, path in numbered(self._folder, "model"):
            # The user may have named one of these very folders as the model.
            if version == first.version and first.reopened(path).digest == first.digest:
                continue
            shutil.rmtree(kept, ignore_errors=True)
            path.rename(kept)
        log.info("note: %s continues with version %d of the model.", self._folder, first.version)


def _is_another_version(model: LiveModel, marker: dict[str, Any]) -> bool:
    """Whether it can have come from the marker's model, by nightly updates and by rollbacks."""
    days, before = set(model.days), set(marker["days"])
    if model.target != marker["target"] or not before:
        return False
    is_later = bool(days - before) and max(days) >= max(before)
    # Updates keep the first day. Two models that were never updated are simply two models.
    is_rolled_back = min(days) == min(before) and (days < before or model.version > 1)
    return is_later or is_rolled_back


def _remove(model: Path) -> None:
    """In one step, so that a kill leaves no half of a model."""
    with outputs.scratch(model) as hidden:
        model.rename(hidden)
