"""Windows held in memory as a network reads them, with all else that one pass over them gives."""

from dataclasses import dataclass

import numpy as np

from tapereader.identify.features.fingerprints import fingerprints
from tapereader.identify.features.units import Units
from tapereader.identify.profile import Measurements
from tapereader.identify.recipes import Recipe
from tapereader.identify.training.splits import top_depth
from tapereader.runtime.compute import Compute
from tapereader.runtime.resources import require_memory
from tapereader.tables import WindowBlock, Windows, map_blocks

# PyTorch, a block of events and the index; and the GRU's gates and states for one event.
BASE_BYTES, ACTIVATION_BYTES = 0.8e9, 3000
OTHER_BYTES_A_WINDOW = 400


@dataclass(frozen=True)
class Encoded:
    inputs: np.ndarray
    measured: Measurements
    top_depth: np.ndarray
    fingerprints: np.ndarray


def require_room(windows: int, length: int, recipe: Recipe) -> None:
    per_event = recipe.encoding.columns * np.dtype(recipe.encoding.dtype).itemsize + 1
    held = windows * (length * per_event + OTHER_BYTES_A_WINDOW)
    batch = recipe.batch_size * length * ACTIVATION_BYTES
    require_memory(BASE_BYTES + held + batch, f"Training on {windows:,} windows")


def encode_all(windows: Windows, units: Units, recipe: Recipe, compute: Compute) -> Encoded:
    encoding, measured = recipe.encoding, Measurements(windows, units)
    inputs: np.ndarray = np.empty((len(windows), windows.length, encoding.columns), encoding.dtype)
    depths = np.empty(len(windows))

    def encode(block: WindowBlock) -> np.ndarray:
        inputs[block.positions], depths[block.positions] = encoding(block, units), top_depth(block)
        measured.add(block)
        return fingerprints(block)

    prints = np.concatenate(list(map_blocks(windows, encode, compute, "Encoding")))
    return Encoded(inputs, measured, depths, np.sort(prints))


def shortened(
    windows: Windows, lengths: list[int], units: Units, recipe: Recipe
) -> list[np.ndarray]:
    """For each of `lengths`, the inputs of the windows' first events, as if they ended there."""
    encoding = recipe.encoding
    parts: list[np.ndarray] = [
        np.empty((len(windows), n, encoding.columns), encoding.dtype) for n in lengths
    ]
    for block in windows.blocks():
        for length, inputs in zip(lengths, parts, strict=True):
            inputs[block.positions] = encoding(block.first(length), units)
    return parts
