"""The networks that the `network` setting can name."""

from tapereader.identify.networks.base import Network, NetworkConfig
from tapereader.identify.networks.gru import PublishedGRU
from tapereader.identify.networks.token_network import TokenNetwork
from tapereader.runtime.torch_training import seeded

NETWORKS: dict[str, type[Network]] = {"tokens": TokenNetwork, "gru": PublishedGRU}


def build_network(config: NetworkConfig, seed: int = 0) -> Network:
    with seeded(seed):
        return NETWORKS[config.name](config)
