"""A trained stock classifier as plain data, and its way into and out of a model folder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from tapereader.checkpoints import prefixed, under
from tapereader.compute import Compute
from tapereader.files import PathLike
from tapereader.identify.encoding import encode
from tapereader.identify.networks import Blueprint, Ensemble, Weights
from tapereader.identify.recipes import Recipe
from tapereader.identify.units import Units
from tapereader.progress import bar
from tapereader.storage import StoredModel, write_model
from tapereader.tables.origin import Origin
from tapereader.tables.windows import Windows

KIND = "identify"


@dataclass(frozen=True)
class History:
    """What a model learned from. `curve` rows are as `CURVE` in `fitting` names them."""

    data: str
    windows: int
    length: int
    seed: int
    split: str | None  # how windows were held out, if any were
    last_time: float | None
    clock: list[str]  # the kinds of column that `last_time` came from
    adapted_to: str | None
    curve: list[list[Any]]


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    stocks: list[str]
    units: Units
    origin: Origin
    history: History
    members: list[Weights]
    temperature: float
    familiarity: np.ndarray  # percentiles of the held-out windows' highest logits
    stock_windows: np.ndarray  # how many each stock had in training
    centres: np.ndarray  # each stock's mean embedding in training
    centre_noise: np.ndarray  # the squared error to expect in each of those
    fingerprints: np.ndarray

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint(self.recipe, len(self.units.venues), len(self.stocks))

    def outputs(
        self, windows: Windows, compute: Compute
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each block's positions, logits before calibration, and embeddings."""
        self.origin.warn_if_other(windows.origin)
        ensemble = Ensemble(self.blueprint, self.members, compute.torch_device())
        with bar("Reading windows", len(windows)) as advance:
            for block in windows.blocks():
                yield block.positions, *ensemble(encode(block, self.units, self.recipe.network))
                advance(len(block.positions))


_ARRAYS = ("familiarity", "stock_windows", "centres", "centre_noise", "fingerprints")


def save_model(model: Model, path: PathLike, recipe_name: str) -> None:
    metadata = {
        "recipe": recipe_name,
        "settings": asdict(model.recipe),
        "stocks": model.stocks,
        "units": asdict(model.units),
        "origin": model.origin.to_dict(),
        "history": asdict(model.history),
        "temperature": model.temperature,
    }
    networks: Weights = {}
    for number, weights in enumerate(model.members):
        networks |= prefixed(str(number), weights)
    contents = {
        "networks.safetensors": save(networks),
        "training.safetensors": save({name: getattr(model, name) for name in _ARRAYS}),
    }
    write_model(path, KIND, metadata, contents)


def restore_model(stored: StoredModel) -> Model:
    metadata, networks = stored.metadata, load(stored.files["networks.safetensors"])
    recipe = Recipe(**metadata["settings"])
    return Model(
        recipe=recipe,
        stocks=metadata["stocks"],
        units=Units(**metadata["units"]),
        origin=Origin(**metadata["origin"]),
        history=History(**metadata["history"]),
        members=[under(str(number), networks) for number in range(recipe.members)],
        temperature=metadata["temperature"],
        **load(stored.files["training.safetensors"]),
    )
