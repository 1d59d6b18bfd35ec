"""Machine learning on exchange order flow: closing-auction forecasts and stock identification.

Names load on first use, so importing the package loads none of PyTorch, LightGBM or Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tapereader.errors import DataWarning, InputError
from tapereader.version import __version__

_EXPORTS = {
    "Snapshots": "tables",
    "Windows": "tables",
    "read_snapshots": "tables",
    "read_windows": "tables",
    "write_table": "tables",
    "KFold": "validation.splitters",
    "PurgedKFold": "validation.splitters",
    "WalkForward": "validation.splitters",
    "Result": "report.result",
    "load": "loading",
    "convert_auction": "feeds",
    "convert_events": "feeds",
    "forecast_feed": "streaming",
    "simulate_auction": "simulate.auction",
    "simulate_events": "simulate.events",
    "simulate_feed": "simulate.feed",
    "AuctionForecaster": "auction.forecaster",
    "AuctionFeatures": "auction.features.table",
    "auction_features": "auction.features.table",
    "find_leaks": "auction.features.custom",
    "index_weights": "auction.index",
    "evaluate_auction": "auction.evaluation",
    "LocalEnvironment": "auction.contest",
    "run_contest": "auction.contest",
    "StockClassifier": "identify.classifier",
    "evaluate_identify": "identify.evaluation",
    "profile_stocks": "identify.profiles",
    "similar_stocks": "identify.similarity",
}

__all__ = ["DataWarning", "InputError", "__version__", *_EXPORTS]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'tapereader' has no attribute '{name}'")
    return getattr(import_module(f"tapereader.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
