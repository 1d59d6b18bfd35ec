"""Opening a model folder of either job."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, overload

from tapereader.io.files import PathLike
from tapereader.io.model_folder import StoredModel, load_model

if TYPE_CHECKING:
    from tapereader.auction.forecaster import AuctionForecaster
    from tapereader.identify.classifier import StockClassifier

Function = Callable[..., Any] | None


@overload
def load(
    path: PathLike, function: Function = None, *, kind: Literal["auction"], **params: Any
) -> AuctionForecaster: ...
@overload
def load(path: PathLike, *, kind: Literal["identify"], **params: Any) -> StockClassifier: ...
@overload
def load(
    path: PathLike, function: Function = None, *, kind: None = None, **params: Any
) -> AuctionForecaster | StockClassifier: ...
def load(
    path: PathLike,
    function: Function = None,
    *,
    kind: str | None = None,
    estimator: Any = None,
    daily: Any = None,
    aliases: Any = None,
    **params: Any,
) -> AuctionForecaster | StockClassifier:
    """Open a saved `AuctionForecaster` or `StockClassifier`. Nothing in the folder is run.

    Args:
        path: The model folder.
        function: The feature function that an auction model was trained with, if it had one.
        kind: "auction" or "identify", to refuse a model of the other job.
        estimator: The fitted regressor, for an auction model that was trained with your own.
        daily: Newer rows for an auction model's table of daily values.
        aliases: Further ticker changes for an auction model.
        params: `threads`, `device` and `cluster`, which say where the model runs.
    """

    def restore(stored: StoredModel) -> AuctionForecaster | StockClassifier:
        if stored.kind == "auction":
            from tapereader.auction.forecaster import AuctionForecaster

            return AuctionForecaster.from_stored(stored, function, estimator)
        from tapereader.identify.classifier import StockClassifier

        return StockClassifier.from_stored(stored)

    if daily is None and aliases is None:
        return load_model(path, kind, restore).set_params(**params)
    return load(path, function, kind="auction", estimator=estimator, **params).extend(
        daily, aliases
    )
