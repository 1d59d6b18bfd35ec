"""A stock classifier's way into and out of a model folder."""

from dataclasses import asdict, replace

import numpy as np
from safetensors.numpy import save

from tapereader.identify.features.summaries import summaries_of
from tapereader.identify.features.symptoms import SYMPTOMS
from tapereader.identify.features.units import Units
from tapereader.identify.model import Model, TrainingHistory
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.profile import TrainingProfile
from tapereader.identify.recipes import RECIPES
from tapereader.identify.references import References
from tapereader.identify.upgrade import upgraded
from tapereader.io.checkpoints import Arrays, prefixed, under
from tapereader.io.files import PathLike
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import finite_arrays, require, restored
from tapereader.io.versions import write_version
from tapereader.runtime.compute import Compute
from tapereader.settings import resolve
from tapereader.tables.origin import Origin

KIND = "identify"
_ARRAYS = ("familiarity", "stock_windows", "centres", "centre_noise", "fingerprints")


def save_model(model: Model, path: PathLike) -> Model:
    """Returns `model`, knowing the state of the folder that it has just written."""
    metadata = {
        "recipe": model.recipe_name,
        "settings": asdict(model.recipe),
        "stocks": model.stocks,
        "units": asdict(model.units),
        "origin": model.origin.to_dict(),
        "history": asdict(model.history),
        "temperature": model.temperature,
        "softening": model.softening,
        "calibrated_span": model.calibrated_span,
    }
    networks: Arrays = {}
    for number, weights in enumerate(model.members):
        networks |= prefixed(str(number), weights)
    arrays = {name: getattr(model, name) for name in _ARRAYS}
    if model.profile:
        arrays |= prefixed("profile", vars(model.profile))
    if model.references:
        arrays |= prefixed("references", vars(model.references))
    contents = {"networks.safetensors": save(networks), "training.safetensors": save(arrays)}
    return replace(model, revision=write_version(path, KIND, metadata, contents, model.revision))


def restore_model(stored: StoredModel) -> Model:
    networks = finite_arrays(stored.files["networks.safetensors"])
    metadata, arrays = upgraded(
        stored.metadata, finite_arrays(stored.files["training.safetensors"])
    )
    recipe = resolve(RECIPES, metadata["recipe"], metadata["settings"])
    profile, references = under("profile", arrays), under("references", arrays)
    model = Model(
        recipe_name=metadata["recipe"],
        recipe=recipe,
        stocks=restored(list[str], metadata["stocks"]),
        units=restored(Units, metadata["units"]),
        origin=restored(Origin, metadata["origin"]),
        history=restored(TrainingHistory, metadata["history"]),
        members=[under(str(number), networks) for number in range(recipe.members)],
        temperature=restored(float, metadata["temperature"]),
        profile=TrainingProfile(**profile) if profile else None,
        references=References(**references) if references else None,
        softening=restored(list[tuple[int, float]], metadata["softening"]),
        calibrated_span=restored(tuple[float, float] | None, metadata["calibrated_span"]),
        revision=stored.revision,
        checks="refuse",
        **{name: arrays[name] for name in _ARRAYS},
    )
    _check_parts(model)
    return model


def _check_parts(model: Model) -> None:
    count, encoding = len(model.stocks), model.recipe.encoding
    ensemble = Ensemble(model.config, model.members, Compute(1, "cpu"))  # which checks their shapes
    width = ensemble(np.zeros((1, 1, encoding.columns), encoding.dtype))[1].shape[1]
    require(
        count == len({name.strip().encode() for name in model.stocks} - {b""}) > 1, "stocks repeat"
    )
    require(model.temperature > 1e-3 and model.history.length > 0, "a size is not above zero")
    require(all(min(pair) >= 1 for pair in model.softening), "a length or its softening is below 1")
    steps = np.array([row[1:3] for row in model.history.curve], np.int64)
    require(len(steps), "it has no record of its training")
    require(
        model.centres.shape == (count, width)
        and model.stock_windows.shape == model.centre_noise.shape == (count,)
        and model.familiarity.ndim == model.fingerprints.ndim == 1
        and model.fingerprints.dtype == np.uint64
        and len(model.fingerprints),
        "the arrays do not match the stocks and networks",
    )
    profile, references = model.profile, model.references
    if profile:
        columns = len(summaries_of(model.units, model.origin))
        shapes = profile.means.shape, profile.deviations.shape, profile.symptom_counts.shape
        expected = (count, columns), (columns,), (count, len(SYMPTOMS))
        require(shapes == expected, "the profile does not match the stocks")
        require((profile.deviations > 0).all(), "a deviation is not above zero")
    if references:
        stocks = references.stocks
        require(references.embeddings.shape == (*stocks.shape, width), "references do not match")
        require(
            stocks.dtype == np.int64 and set(stocks) == set(range(count)),
            "a stock has no reference",
        )
