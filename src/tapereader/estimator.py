"""scikit-learn's estimator habits, without the second that importing scikit-learn costs."""

import inspect
from typing import Any, Self

from tapereader.errors import InputError, suggest
from tapereader.runtime.compute import Compute
from tapereader.runtime.forks import fork_safe

_COMPUTING = ("fit", "update", "predict", "transform", "score", "embed", "write")


class Estimator:
    """Holds the parameters that both jobs share. Fitted attributes end in `_`."""

    def __init_subclass__(cls) -> None:
        for name, method in list(vars(cls).items()):
            if name.startswith(_COMPUTING) and inspect.isfunction(method):
                setattr(cls, name, fork_safe(method))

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

    @property
    def compute(self) -> Compute:
        return Compute(self.threads, self.device, self.cluster)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name, value in params.items():
            if name not in known:
                raise InputError(f'no parameter "{name}". {suggest(name, known)}')
            setattr(self, name, value)
        return self

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"this {type(self).__name__} is not fitted. Call fit first.")

    def __getstate__(self) -> dict[str, Any]:
        # A Dask client belongs to the process that made it.
        return vars(self) | {"cluster": None}

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params())

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if value is not defaults[name].default and name != "recipe"
        )
        return f"{type(self).__name__}({', '.join([f'recipe={self.recipe!r}', *changed])})"
