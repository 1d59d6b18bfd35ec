"""A trained stock classifier as plain data, and its way into and out of a model folder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import polars as pl
from safetensors.numpy import save
from scipy.special import log_softmax

from tapereader.errors import InputError
from tapereader.identify.features.units import Units
from tapereader.identify.networks.base import NetworkConfig
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.recipes import RECIPES, Recipe
from tapereader.io.checkpoints import Arrays, prefixed, under
from tapereader.io.files import PathLike
from tapereader.io.model_folder import StoredModel, write_model
from tapereader.io.stored_values import finite_arrays, require, restored
from tapereader.runtime.compute import Compute
from tapereader.runtime.resources import require_memory
from tapereader.settings import resolve
from tapereader.tables.origin import Origin
from tapereader.tables.windows import WindowBlock, Windows, map_blocks

KIND = "identify"
CurveRow = tuple[str, int, int, float | None, float | None, float | None]
_CURVE = {
    "stage": pl.String,
    **dict.fromkeys(["member", "batch"], pl.Int64),
    **dict.fromkeys(["loss", "held_out_loss", "held_out_accuracy"], pl.Float64),
}


@dataclass(frozen=True)
class History:
    """What a model learned from. `curve` rows are as `_CURVE` names them."""

    data: str
    windows: int
    length: int
    seed: int
    split: str | None  # how windows were held out, if any were
    last_time: float | None
    clock: list[str]  # the kinds of column that `last_time` came from
    adapted_to: str | None
    curve: list[CurveRow]


@dataclass(frozen=True)
class Model:
    recipe_name: str
    recipe: Recipe
    stocks: list[str]
    units: Units
    origin: Origin
    history: History
    members: list[Arrays]
    temperature: float
    familiarity: np.ndarray  # percentiles of the held-out windows' highest logits
    stock_windows: np.ndarray  # how many each stock had in training
    centres: np.ndarray  # each stock's mean embedding in training
    centre_noise: np.ndarray  # the squared error to expect in each of those
    fingerprints: np.ndarray

    @property
    def config(self) -> NetworkConfig:
        return self.recipe.config(len(self.units.venues), len(self.stocks))

    @property
    def curve(self) -> pl.DataFrame:
        return pl.DataFrame(self.history.curve, _CURVE, orient="row")

    def outputs(
        self, windows: Windows, compute: Compute
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each block's positions, logits before calibration, and embeddings."""
        self.origin.warn_if_other(windows.origin)
        ensemble = Ensemble(self.config, self.members, compute)

        def predicted(block: WindowBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            logits, embeddings = ensemble(self.recipe.encoding(block, self.units))
            if not (np.isfinite(logits).all() and np.isfinite(embeddings).all()):
                raise InputError(f"the model's weights overflow on {windows.name}. Train it anew.")
            return block.positions, logits, embeddings

        return map_blocks(windows, predicted, compute, "Reading windows")

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_softmax(logits.astype(np.float64) / self.temperature, axis=1)

    def probabilities(self, windows: Windows, compute: Compute) -> np.ndarray:
        result = _room_for(len(windows), len(self.stocks), np.float64)
        for positions, logits, _ in self.outputs(windows, compute):
            result[positions] = np.exp(self.log_probabilities(logits))
        return result

    def embeddings(self, windows: Windows, compute: Compute) -> np.ndarray:
        result = _room_for(len(windows), self.centres.shape[1], np.float32)
        for positions, _, embeddings in self.outputs(windows, compute):
            result[positions] = embeddings
        return result


def _room_for(windows: int, columns: int, dtype: type) -> np.ndarray:
    size = windows * columns * np.dtype(dtype).itemsize
    require_memory(size, f"The result for {windows:,} windows")
    return np.empty((windows, columns), dtype)


def clock_of(windows: Windows) -> list[str]:
    """The columns that give the windows their times, with their types."""
    schema = windows.index.schema
    return [f"{name}: {schema[name]}" for name in ("date", "time") if name in schema]


_ARRAYS = ("familiarity", "stock_windows", "centres", "centre_noise", "fingerprints")


def save_model(model: Model, path: PathLike) -> None:
    metadata = {
        "recipe": model.recipe_name,
        "settings": asdict(model.recipe),
        "stocks": model.stocks,
        "units": asdict(model.units),
        "origin": model.origin.to_dict(),
        "history": asdict(model.history),
        "temperature": model.temperature,
    }
    networks: Arrays = {}
    for number, weights in enumerate(model.members):
        networks |= prefixed(str(number), weights)
    contents = {
        "networks.safetensors": save(networks),
        "training.safetensors": save({name: getattr(model, name) for name in _ARRAYS}),
    }
    write_model(path, KIND, metadata, contents)


def restore_model(stored: StoredModel) -> Model:
    metadata, networks = stored.metadata, finite_arrays(stored.files["networks.safetensors"])
    recipe = resolve(RECIPES, metadata["recipe"], metadata["settings"])
    model = Model(
        recipe_name=metadata["recipe"],
        recipe=recipe,
        stocks=restored(list[str], metadata["stocks"]),
        units=restored(Units, metadata["units"]),
        origin=restored(Origin, metadata["origin"]),
        history=restored(History, metadata["history"]),
        members=[under(str(number), networks) for number in range(recipe.members)],
        temperature=restored(float, metadata["temperature"]),
        **finite_arrays(stored.files["training.safetensors"]),
    )
    _check_parts(model)
    return model


def _check_parts(model: Model) -> None:
    count, encoding = len(model.stocks), model.recipe.encoding
    ensemble = Ensemble(model.config, model.members, Compute(1, "cpu"))  # which checks their shapes
    width = ensemble(np.zeros((1, 1, encoding.columns), encoding.dtype))[1].shape[1]
    require(count == len({it.strip().encode() for it in model.stocks} - {b""}) > 1, "stocks repeat")
    require(model.temperature > 1e-3 and model.history.length > 0, "a size is not above zero")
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
