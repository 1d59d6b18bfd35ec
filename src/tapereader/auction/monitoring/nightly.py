"""Updating a model in its folder: score the new days, keep the old version, and learn them."""

from dataclasses import replace

from tapereader.auction import updating
from tapereader.auction.candidates.wording import days_text
from tapereader.auction.evaluation.explanation import describe
from tapereader.auction.model import AuctionModel
from tapereader.auction.monitoring.status import daily_sums, decay_text, pooled
from tapereader.auction.monitoring.versions import keep_version, prune_versions
from tapereader.io.files import PathLike
from tapereader.io.outputs import canonical
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots


def update_folder(model: AuctionModel, table: Snapshots, compute: Compute, out: PathLike) -> Result:
    """`model` was loaded from a folder. If `out` is that folder, it keeps the version replaced."""
    assert model.stored is not None
    in_place = canonical(out) == canonical(model.stored.path)
    try:
        updated = updating.update(model, table, compute)
    except updating.NothingNew:
        if not in_place:
            model.save(out)
        return _described(model, out, f"Nothing in {table.name} is new.", {"new_days": 0})
    if in_place:
        keep_version(out, model.stored)
    updated.save(out)
    if in_place:
        prune_versions(out, updated.version)
    days = daily_sums(updated.scores[len(model.scores) :])
    new = pooled(days)
    sentence = (
        f"On {days_text(len(days), table.origin.simulated)} not yet learnt, the gain over "
        f"{model.task.target.baseline_name} was {new['gain'] or 0:+.2%}."
    )
    return _described(updated, out, sentence, {"new_days": len(days), "new_scores": new})


def _described(model: AuctionModel, name: PathLike, sentence: str, more: dict) -> Result:
    about, decay = describe(model, name), decay_text(model.scores)
    return replace(
        about,
        headline=f"{sentence} {about.headline}",
        summary=about.summary | more | {"decayed": decay is not None},
        notes=(decay,) if decay else (),
    )
