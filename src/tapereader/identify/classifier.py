"""The estimator that names the stock behind a window of order-book events."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, TransformerMixin

from tapereader.errors import CHECKS, InputError, require_choice
from tapereader.identify.description import describe
from tapereader.identify.labels import known_stocks, numbered_stocks
from tapereader.identify.model import Model
from tapereader.identify.predictions import OutputOptions, predict, predicted_stocks
from tapereader.identify.recipes import RECIPES
from tapereader.identify.storage import restore_model, save_model
from tapereader.identify.training.adaptation import adapt_model, check_adaptable
from tapereader.identify.training.fitting import fit_model
from tapereader.identify.training.mix import Mix, read_mix
from tapereader.identify.training.updating import update_model
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.io.model_folder import StoredModel, check_destination
from tapereader.io.tabular.frames import FrameKind
from tapereader.io.tabular.ids import typed_ids
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.estimator import Estimator
from tapereader.settings import resolve
from tapereader.tables import Data, Frame, Windows, read_windows


class StockClassifier(ClassifierMixin, TransformerMixin, Estimator):
    """Names the stock behind each window of order-book events.

    It is a scikit-learn classifier whose `X` is anything that `read_windows` takes. The answer for
    a window never depends on the other windows in `X`.

    Args:
        recipe: The named set of settings: "default" or "published".
        settings: A dict of changes to the recipe's settings, such as `{"members": 2}`.
        seed: The random seed of training.
        threads: The most cores to use. None uses every core that the process may.
        device: Where PyTorch networks run: "auto", "cpu", "cuda" or "mps". "auto" takes CUDA if
            there is one.
        cluster: A Dask scheduler's address, or a `distributed.Client`, to share the work with.
            With None, the work stays on this machine.
        checks: What to do with windows that are in other units than training's: "refuse" or "warn".

    >>> from tapereader.simulate.events import simulate_events
    >>> classifier = StockClassifier(settings={"batches": 20})
    >>> classifier.fit(simulate_events(stocks=3, days=2)).classes_.tolist()
    [0, 1, 2]
    >>> classifier.predict_proba(simulate_events(stocks=3, days=1, first_day=2)).shape
    (60, 3)
    """

    model_: Model

    def __init__(
        self,
        recipe: str = "default",
        settings: dict[str, Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        cluster: Any = None,
        checks: str = "refuse",
    ) -> None:
        super().__init__(recipe, settings, seed, threads, device, cluster)
        self.checks = checks

    def fit(
        self,
        X: Data | Windows,
        y: Data | ArrayLike | None = None,
        *,
        adapt_to: Data | Windows | None = None,
        mix: Mix | None = None,
        checkpoints: PathLike | None = None,
        save_to: PathLike | None = None,
    ) -> Self:
        """Learn from windows `X`, labelled by `y` or by their own stock column.

        `adapt_to` is a later period's windows, whose labels are never read. `mix` states their
        stocks' shares if these are known: "equal", or a mapping from stock to share.

        With a `checkpoints` folder, the same call resumes after a kill. The checkpoints are removed
        once the model is whole, or once it is saved if `save_to` names its folder.
        """
        recipe = resolve(RECIPES, self.recipe, self.settings)
        require_choice("checks", self.checks, CHECKS)
        if save_to is not None:
            check_destination(save_to)
        windows = read_windows(X, y)
        later = None if adapt_to is None else read_windows(adapt_to)
        names, stocks = numbered_stocks(windows)
        shares = None if mix is None else read_mix(mix, names)
        if later is not None:
            check_adaptable(windows, later)
        elif mix is not None:
            raise InputError("a mix describes the windows to adapt to, and none are given.")
        checkpoint = Checkpoint.at(checkpoints).of(stocks, recipe, self.seed)
        model = fit_model(windows, self.recipe, recipe, self.seed, self.compute, checkpoint)
        if later is not None:
            model = model.with_checks(self.checks)
            model = adapt_model(model, windows, later, shares, self.compute, checkpoint)
        self.model_ = model
        if save_to is not None:
            self.save(save_to)
        checkpoint.discard()
        return self

    def update(self, X: Data | Windows, y: Data | ArrayLike | None = None) -> Self:
        """Also learn from newer labelled windows, which may be of new stocks.

        It takes a small part of the time of `fit`, and needs none of the earlier windows. If it
        fails, the classifier is as it was.
        """
        self.model_ = update_model(self._model, read_windows(X, y), self.compute)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The stocks, in the order of `predict_proba`'s columns."""
        return typed_ids(self.model_.stocks).to_numpy()

    @property
    def curve_(self) -> pl.DataFrame:
        """Each member's loss as training went on, and its scores on the held-out windows."""
        return self.model_.curve

    def predict(self, X: Data | Windows) -> np.ndarray:
        """Each window's likeliest stock."""
        return predicted_stocks(self._model, read_windows(X), self._here).to_numpy()

    def predict_proba(self, X: Data | Windows) -> np.ndarray:
        """Each window's probability of being each of `classes_`."""
        return self._model.probabilities(read_windows(X), self._here)

    def predict_table(
        self,
        X: Data | Windows,
        *,
        top: int = 1,
        probabilities: bool = False,
        group_by: str | None = None,
        unknown: bool = False,
        submission: bool = False,
        match: bool = False,
    ) -> Frame:
        """A frame with each window's `obs_id`, likeliest `stock` and its `probability`.

        `top=K` adds the runners-up, as `stock_2`, `probability_2` and so on. `probabilities` adds a
        column `p_STOCK` for every stock. `group_by` names a column whose equal values mark windows
        of one stock, and gives one row for each group. `unknown` allows the answer "unknown", and
        adds each window's `novelty`. `submission` gives only CFM's `obs_id` and `eqt_code_cat`.
        `match` gives each group a different stock, by the best assignment, and adds its `margin`.
        """
        model, windows = self._model, read_windows(X)
        options = OutputOptions(top, probabilities, group_by, unknown, submission, match)
        return windows.like_input(predict(model, windows, options, self._here).table)

    def embed(self, X: Data | Windows) -> np.ndarray:
        """An array with each window's embedding. Windows that trade alike lie close together."""
        return self._model.embeddings(read_windows(X), self._here)

    def transform(self, X: Data | Windows) -> Any:
        """`embed`, for pipelines. A pandas frame of events gives one with a row for each window."""
        embeddings, kind = self.embed(X), FrameKind.of(X)
        if kind.library != "pandas":
            return embeddings
        # Given an array, scikit-learn's pandas output would take the events' index for it.
        return FrameKind("pandas").from_matrix(embeddings.T, list(self.get_feature_names_out()))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The names of `transform`'s columns: e0, e1 and so on."""
        return np.array(self._model.embedding_names, object)

    def describe(self, name: PathLike = "the model") -> Result:
        """A `Result` that says what this model was trained on. Its headline calls it `name`."""
        return describe(self._model, name)

    @property
    def version_(self) -> int:
        """1 after `fit`, and one more after each `update`."""
        return self.model_.version

    def score(self, X: Data | Windows, y: Data | ArrayLike | None = None) -> float:
        """Accuracy. Unlike `evaluate_identify`, it also scores windows that it trained on."""
        model, windows = self._model, read_windows(X, y)
        truth = known_stocks(model.stocks, windows)
        return float(np.mean((truth >= 0) & (self.predict(windows) == self.classes_[truth])))

    def save(self, path: PathLike) -> None:
        """Write the model to the folder `path`. An update keeps the version that it replaces."""
        self.model_ = save_model(self._model, path)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Self:
        model = restore_model(stored)
        changed = dict(asdict(model.recipe).items() - asdict(RECIPES[model.recipe_name]).items())
        classifier = cls(
            model.recipe_name, dict(sorted(changed.items())) or None, model.history.seed
        )
        classifier.model_ = model
        return classifier

    @property
    def _model(self) -> Model:
        self._require_fitted()
        return self.model_.with_checks(self.checks)

    @property
    def _here(self) -> Compute:
        """Predicting is quick, so it needs no cluster, which may be closed by then."""
        return Compute(self.threads, self.compute.torch_device().type)
