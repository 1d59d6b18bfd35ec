"""The settings of the stock classifier, its two recipes, and the shape that they give."""

from dataclasses import dataclass

import numpy as np

from tapereader.errors import InputError
from tapereader.settings import setting

Weights = dict[str, np.ndarray]
EMBEDDINGS = {"tokens": 96, "gru": 64}  # the numbers in which each network sums up a window


@dataclass(frozen=True)
class Recipe:
    network: str = setting(
        "tokens", "convolutions over market tokens, or CFM's GRU", choices=("tokens", "gru")
    )
    members: int = setting(4, "networks in the ensemble", low=1, high=64)
    width: int = setting(48, "numbers per event in the token network", low=8, high=512)
    layers: int = setting(2, "convolutions in the token network", low=0, high=8)
    batches: int = setting(0, "batches per network; 0 sizes them to the data", low=0, high=10**7)
    batch_size: int = setting(64, "windows per batch", low=2, high=65_536)
    learning_rate: float = setting(1e-2, "Adam's highest rate", low=1e-6, high=1)
    anneal: bool = setting(True, "warm the rate up, then lower it to zero")
    weight_decay: float = setting(0.15, "AdamW's decay", low=0, high=10)
    crop: float = setting(0.5, "share of a window's events that a batch reads", low=0.05, high=1)
    drift: float = setting(1.0, "strength of the drift imitated in training", low=0, high=4)
    hold_out: float = setting(0.15, "share of windows that stop and calibrate", low=0, high=0.5)
    catch_up: float = setting(
        1.0, "further batches on all windows, as a share of `batches`", low=0, high=10
    )
    recency: float = setting(
        100.0, "how many times likelier than the oldest the newest window is drawn", low=1
    )
    rounds: int = setting(3, "rounds of self-training when adapting", low=1, high=50)
    neighbours: int = setting(10, "windows that smooth each guess when adapting", low=0, high=200)

    def __post_init__(self) -> None:
        if self.drift and self.network != "tokens":
            raise InputError('setting "drift" needs the token network. Set it to 0 for the GRU.')


RECIPES = {
    "default": Recipe(),
    "published": Recipe(
        network="gru",
        members=1,
        batches=10_000,
        batch_size=1000,
        learning_rate=3e-3,
        anneal=False,
        weight_decay=0.0,
        crop=1.0,
        drift=0.0,
        hold_out=0.0,
        catch_up=0.0,
        recency=1.0,
    ),
}


@dataclass(frozen=True)
class Blueprint:
    """Everything that decides a network's shape."""

    recipe: Recipe
    venues: int
    stocks: int
