"""The estimator that names the stock behind a window of order-book events."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.identify.answers import Question, answer
from tapereader.identify.labels import numbered_stocks, places_among
from tapereader.identify.model import Model, restore_model, save_model
from tapereader.identify.recipes import RECIPES
from tapereader.identify.scores import softmax
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.io.model_folder import StoredModel, check_destination
from tapereader.io.tabular.ids import typed_ids
from tapereader.runtime.estimator import Estimator
from tapereader.runtime.resources import require_memory
from tapereader.settings import resolve
from tapereader.tables import Windows, read_windows

Mix = str | Mapping[Any, float] | None


class StockClassifier(Estimator):
    """Names the stock behind each window. `recipe` is "default" or "published".

    Windows are anything that `read_windows` takes. A window's result never depends on the others
    that it is given with.

    >>> from tapereader.simulate.events import simulate_events
    >>> classifier = StockClassifier(settings={"batches": 20, "members": 1})
    >>> classifier.fit(simulate_events(stocks=3, days=2)).classes_.tolist()
    [0, 1, 2]
    >>> classifier.predict_proba(simulate_events(stocks=3, days=1, first_day=2)).shape
    (60, 3)
    """

    model_: Model

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        adapt_to: Any = None,
        mix: Mix = None,
        checkpoints: PathLike | None = None,
        save_to: PathLike | None = None,
    ) -> Self:
        """Learn from windows `X`, labelled by `y` or by their own stock column.

        `adapt_to` is a later period's windows, whose labels are never read. `mix` states their
        stocks' shares if these are known: "equal", or a mapping from stock to share.

        With a `checkpoints` folder, the same call resumes after a kill. The checkpoints are removed
        once the model is whole, or once it is saved if `save_to` names its folder.
        """
        from tapereader.identify.training.adaptation import adapt_model, check_adaptable, stated_mix
        from tapereader.identify.training.fitting import fit_model

        recipe = resolve(RECIPES, self.recipe, self.settings)
        if save_to is not None:
            check_destination(save_to)
        windows = read_windows(X, y)
        later = None if adapt_to is None else read_windows(adapt_to)
        names, stocks = numbered_stocks(windows)
        shares = None if mix is None else stated_mix(mix, names)
        if later is not None:
            check_adaptable(windows, later)
        elif mix is not None:
            raise InputError("a mix describes the windows to adapt to, and none are given.")
        checkpoint = Checkpoint.at(checkpoints).of(stocks, recipe, self.seed)
        model = fit_model(windows, recipe, self.seed, self.compute, checkpoint)
        if later is not None:
            model = adapt_model(model, windows, later, shares, self.compute, checkpoint)
        self.model_ = model
        if save_to is not None:
            self.save(save_to)
        checkpoint.discard()
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The stocks, in the order of `predict_proba`'s columns."""
        return typed_ids(self.model_.stocks).to_numpy()

    @property
    def curve_(self) -> pl.DataFrame:
        """Each member's loss as training went on, and its scores on the held-out windows."""
        return self.model_.curve

    def predict(self, X: Any) -> np.ndarray:
        """Each window's likeliest stock."""
        return self._answer(read_windows(X), Question())["stock"].to_numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each window's probability of being each of `classes_`."""
        self._require_fitted()
        windows, model = read_windows(X), self.model_
        probabilities = _room_for(len(windows), len(model.stocks), np.float64)
        for positions, logits, _ in model.outputs(windows, self.compute):
            probabilities[positions] = softmax(logits.astype(np.float64) / model.temperature)
        return probabilities

    def predict_table(
        self,
        X: Any,
        *,
        top: int = 1,
        probabilities: bool = False,
        group_by: str | None = None,
        unknown: bool = False,
        submission: bool = False,
    ) -> Any:
        """A frame of obs_id, stock and probability, of the kind that `X` is.

        `top` adds runners-up as stock_2, probability_2 and so on, and `probabilities` a column
        p_STOCK for every stock. `group_by` names a column whose equal values mark windows of one
        stock, and gives a row for each group. `unknown` gives that answer where the windows are
        unlike every stock trained on. `submission` gives only CFM's obs_id and eqt_code_cat.
        """
        windows = read_windows(X)
        question = Question(top, probabilities, group_by, unknown, submission)
        return windows.like_input(self._answer(windows, question))

    def embed(self, X: Any) -> np.ndarray:
        """A vector for each window; windows that trade alike lie close together."""
        self._require_fitted()
        windows = read_windows(X)
        vectors = _room_for(len(windows), self.model_.centres.shape[1], np.float32)
        for positions, _, embeddings in self.model_.outputs(windows, self.compute):
            vectors[positions] = embeddings
        return vectors

    def score(self, X: Any, y: Any = None) -> float:
        """The share of windows named rightly. Unlike `evaluate_identify`, it scores all of them."""
        windows = read_windows(X, y)
        names, stocks = numbered_stocks(windows)
        named = self._answer(windows, Question())["stock"]
        return float(np.mean(places_among(names, named) == stocks))

    def save(self, path: PathLike) -> None:
        self._require_fitted()
        save_model(self.model_, path, self.recipe)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Self:
        model, name = restore_model(stored), stored.metadata["recipe"]
        changed = dict(asdict(model.recipe).items() - asdict(RECIPES[name]).items())
        classifier = cls(name, dict(sorted(changed.items())) or None, model.history.seed)
        classifier.model_ = model
        return classifier

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _answer(self, windows: Windows, question: Question) -> pl.DataFrame:
        self._require_fitted()
        return answer(self.model_, windows, question, self.compute)


def _room_for(windows: int, columns: int, kind: type) -> np.ndarray:
    require_memory(
        windows * columns * np.dtype(kind).itemsize, f"The result for {windows:,} windows"
    )
    return np.empty((windows, columns), kind)
