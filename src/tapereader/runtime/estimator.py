"""What both jobs' estimators add to scikit-learn's base class.

scikit-learn takes a second to import, so the command line uses the fitted models directly.
"""

from copy import deepcopy
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tapereader.errors import InputError, suggest
from tapereader.runtime.compute import Compute


class NotFitted(InputError, NotFittedError):
    """Both our error and the one that scikit-learn expects."""


class Estimator(BaseEstimator):
    """Holds the parameters that both jobs share. Fitted attributes end in `_`."""

    def __init__(
        self,
        recipe: str = "default",
        settings: dict[str, Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        cluster: Any = None,
    ) -> None:
        self.recipe = recipe
        self.settings = settings
        self.seed = seed
        self.threads = threads
        self.device = device
        self.cluster = cluster

    def set_params(self, **params: Any) -> Self:
        """Change parameters. A name such as `settings__leaves` changes one setting."""
        known = self.get_params(deep=False)
        for name in params:
            if name.partition("__")[0] not in known:
                raise InputError(f'no parameter "{name}". {suggest(name, known)}')
        nested = [name for name in params if name.startswith("settings__")]
        settings = {name.removeprefix("settings__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if settings:
            self.settings = (self.settings or {}) | settings
        return self

    @property
    def compute(self) -> Compute:
        return Compute(self.threads, self.device, self.cluster)

    def _require_fitted(self) -> None:
        if not any(name.endswith("_") for name in vars(self)):
            raise NotFitted(f"this {type(self).__name__} is not fitted. Call fit first.")

    def __getstate__(self) -> dict[str, Any]:
        # A Dask client belongs to the process that made it.
        return super().__getstate__() | {"cluster": None}

    def __sklearn_clone__(self) -> Self:
        # The usual deep copy would refuse a Dask client, and copy frames of index weights.
        twin = type(self)(**self.get_params(deep=False))
        # What is neither a parameter nor fitted was configured, as by `set_output`.
        for name in vars(self).keys() - vars(twin).keys():
            if not name.endswith("_"):
                setattr(twin, name, deepcopy(getattr(self, name)))
        return twin
