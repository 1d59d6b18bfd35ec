"""What one model, or one table of answers made elsewhere, made of labelled windows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.identify.evaluation.noise import StretchSums
from tapereader.identify.evaluation.similarity import stock_map
from tapereader.identify.labels import known_stocks, numbered_stocks, places_among
from tapereader.identify.model import Model, time_since_training
from tapereader.identify.profile import Measurements
from tapereader.io.tabular.chunks import data_name, read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.ids import id_text
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Windows
from tapereader.tables.labels import refuse_twin_labels

_ANSWERS = {
    "obs_id": Column("id"),
    "stock": Column("id", required=False),
    "eqt_code_cat": Column("id", required=False),
    "probability": Column("number", required=False, gaps=True, low=0, high=1),
}
# Among this many stocks or fewer, the true one is always among the three likeliest.
TOP = 3
# A probability that a file rounds to zero would make the log loss infinite.
LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Outcomes:
    """`rows` has one for each window, and `index` has those windows' own columns."""

    rows: pl.DataFrame
    index: pl.DataFrame
    tables: dict[str, pl.DataFrame]


def outcomes(model: Model, windows: Windows, compute: Compute, fold: int = 1) -> Outcomes:
    """Windows of a stock that the model does not know count as wrong, and have no log loss."""
    (names, stocks), truth = numbered_stocks(windows), known_stocks(model.stocks, windows)
    predicted, figures = np.empty(len(windows), np.int64), np.empty((len(windows), 3))
    sums, measured = (
        StretchSums(len(names), model.centres.shape[1], 1),
        Measurements(windows, model.units),
    )
    ageing = model.ageing(windows)
    for positions, logits, embeddings in model.measured_outputs(measured, compute):
        logs = model.log_probabilities(logits, windows.length, ageing[positions])
        predicted[positions] = logs.argmax(axis=1)
        figures[positions] = np.column_stack(
            [np.exp(logs.max(axis=1)), *_of_truth(logs, truth[positions])]
        )
        sums.add(stocks[positions], np.zeros(len(positions), np.int64), embeddings)
    since = time_since_training(model.history, windows)
    rows = _rows(windows, pl.Series(model.stocks).gather(predicted), *figures.T).with_columns(
        fold=fold, is_unseen=truth < 0, since=pl.lit(since, pl.Float64)
    )
    tables = {"training_curve": model.curve, "map": stock_map(model, names, sums.means()[0])}
    if model.profile and model.is_comparable(windows):
        tables["changes"] = model.profile.changes(measured.summaries, truth, measured.columns)
    return Outcomes(rows, windows.index, tables)


class OutsideAnswers:
    """A table that names each window's stock: a submission, or what `predict` writes."""

    def __init__(self, data: Data) -> None:
        self.name, self.table = data_name(data), read_whole(data, _ANSWERS)
        if "stock" not in self.table:
            if "eqt_code_cat" not in self.table:
                raise InputError(f"{self.name} has no column stock or eqt_code_cat.")
            self.table = self.table.rename({"eqt_code_cat": "stock"})

    def places(self, windows: Windows) -> pl.Series:
        """The row that answers each window, or null."""
        wanted, offered = id_text(windows.index["obs_id"]), id_text(self.table["obs_id"])
        if wanted.equals(offered):
            return pl.int_range(len(wanted), eager=True)
        for name, ids in ((self.name, offered), (windows.name, wanted)):
            repeated = ids.filter(ids.is_duplicated())
            if len(repeated):
                raise InputError(
                    f"{name} repeats the obs_id {repeated[0]}, so answers can only be matched if "
                    "both tables have the same windows in the same order."
                )
        return wanted.replace_strict(offered, np.arange(len(offered)), default=None)

    def outcomes(self, windows: Windows, places: pl.Series) -> Outcomes:
        """Log loss needs a column `p_STOCK` for every stock, and calibration `probability`."""
        table, names = self.table[places], numbered_stocks(windows)[0]
        named = id_text(table["stock"])
        refuse_twin_labels(self.name, {*names, *named.unique()})
        if not named.is_in(names).any():
            raise InputError(
                f'{self.name} names no stock of {windows.name}: it has "{named[0]}", where the '
                f'labels are such as "{names[0]}".'
            )
        confidence, loss, top3 = np.full((3, len(windows)), np.nan)
        if "probability" in table:
            confidence = table["probability"].to_numpy()
        stated = [column.removeprefix("p_") for column in table.columns if column.startswith("p_")]
        if set(names) <= set(stated):
            probabilities = (
                table.select(f"p_{stock}" for stock in stated)
                .cast(pl.Float64, strict=False)
                .to_numpy()
            )
            if not ((probabilities >= 0) & (probabilities <= 1)).all():
                raise InputError(f"{self.name}: a column p_STOCK has a value outside 0 to 1.")
            logs = np.log(probabilities.clip(min=LEAST_PROBABILITY))
            loss, top3 = _of_truth(logs, places_among(stated, windows.index["stock"]))
        rows = _rows(windows, named, confidence, loss, top3)
        rows = rows.with_columns(fold=1, is_unseen=False, since=pl.lit(None, pl.Float64))
        return Outcomes(rows, windows.index, {})


def _of_truth(logs: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each window's log loss, and whether its stock is among the three likeliest."""
    own = logs[np.arange(len(logs)), truth]
    top3 = (truth >= 0) & ((logs > own[:, None]).sum(axis=1) < TOP)
    return np.where(truth >= 0, -own, np.nan), np.where(logs.shape[1] > TOP, top3, np.nan)


def _rows(
    windows: Windows, named: pl.Series, confidence: np.ndarray, loss: np.ndarray, top3: np.ndarray
) -> pl.DataFrame:
    stocks, times = id_text(windows.index["stock"]), windows.times
    columns = {
        "stock": stocks,
        "named": named,
        "correct": named == stocks,
        "top3": top3,
        "confidence": confidence,
        "loss": loss,
        "seconds": np.zeros(len(windows)) if times is None else times,
    }
    if "date" in windows.index.columns:
        columns["date"] = windows.index["date"]
    return pl.DataFrame(columns, nan_to_null=True)
