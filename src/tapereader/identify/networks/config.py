"""What decides a network's shape."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkConfig:
    """`name` is the network's key in `registry.NETWORKS`."""

    name: str
    venues: int
    stocks: int
    width: int
    layers: int
