"""Opening a model folder of either job."""

from collections.abc import Callable
from typing import Any

from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.model_folder import read_model


def load(
    path: PathLike,
    function: Callable[[Any], Any] | None = None,
    *,
    kind: str | None = None,
    **params: Any,
) -> Any:
    """Open a saved model. Nothing in the folder is run.

    An auction model trained with a feature function needs that `function` again. `kind` refuses
    the other job's models, and `params` (threads, device, cluster) say where this one runs.
    """
    stored = read_model(path)
    if kind is not None and stored.kind != kind:
        raise InputError(f"{path} is an {stored.kind} model, and this needs an {kind} model.")
    model: Any
    try:
        if stored.kind == "auction":
            from tapereader.auction.forecaster import AuctionForecaster

            model = AuctionForecaster.from_stored(stored, function)
        else:
            from tapereader.identify.classifier import StockClassifier

            model = StockClassifier.from_stored(stored)
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path} does not hold a valid {stored.kind} model: {error}") from None
    except Exception as error:
        # The checksums matched, so another program wrote this folder; it may fail in any way.
        raise InputError(f"{path} does not hold a valid {stored.kind} model: {error!r}") from None
    return model.set_params(**params)
