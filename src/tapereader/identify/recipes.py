"""The settings of the stock classifier, and its two recipes."""

from dataclasses import dataclass

from tapereader.errors import InputError
from tapereader.identify.features.encoding import TOKENS, Encoding
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.registry import NETWORKS
from tapereader.settings import setting


@dataclass(frozen=True)
class Recipe:
    network: str = setting(
        "tokens", "the network: convolutions over tokens, or CFM's GRU", choices=tuple(NETWORKS)
    )
    members: int = setting(1, "the number of networks in the ensemble", low=1, high=64)
    width: int = setting(
        48, "the size of an event's embedding in the token network", low=8, high=512
    )
    layers: int = setting(2, "the number of convolutions in the token network", low=0, high=8)
    batches: int = setting(
        0, "training batches for each network; 0 chooses by the size of the data", low=0, high=10**7
    )
    batch_size: int = setting(128, "the number of windows in a batch", low=2, high=65_536)
    learning_rate: float = setting(1e-2, "the highest learning rate", low=1e-6, high=1)
    anneal: bool = setting(True, "warm the learning rate up, and then lower it to zero")
    weight_decay: float = setting(0.15, "AdamW's weight decay", low=0, high=10)
    crop: float = setting(
        0.5, "the share of a window's events in each random training crop", low=0.05, high=1
    )
    drift: float = setting(
        1.0, "the strength of the data augmentation that imitates drift", low=0, high=4
    )
    hold_out: float = setting(
        0.15, "the share of windows held out for early stopping and calibration", low=0, high=0.5
    )
    catch_up: float = setting(
        1.0, "fine-tuning batches on all windows, as a share of `batches`", low=0, high=10
    )
    recency: float = setting(
        100.0, "how many times as often the newest window is sampled as the oldest", low=1
    )
    rounds: int = setting(3, "rounds of self-training when adapting", low=1, high=50)
    neighbours: int = setting(
        10, "nearest neighbours that smooth each pseudo-label when adapting", low=0, high=200
    )

    def __post_init__(self) -> None:
        if self.drift and self.encoding != TOKENS:
            raise InputError('setting "drift" needs the token network. Set it to 0 for the GRU.')

    @property
    def encoding(self) -> Encoding:
        return NETWORKS[self.network].encoding

    def config(self, venues: int, stocks: int) -> NetworkConfig:
        return NetworkConfig(self.network, venues, stocks, self.width, self.layers)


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
