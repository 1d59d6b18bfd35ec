"""A live session: one instant in, its forecasts out, with exactly the backtest's numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from tapereader.errors import InputError, require_choice, suggest
from tapereader.execution.planner import Limits
from tapereader.io.files import PathLike
from tapereader.live.journal import Journal
from tapereader.live.model import LiveForecasts, LiveModel, Servable
from tapereader.live.model_session import ModelSession
from tapereader.live.orders import LiveOrders
from tapereader.live.outcomes import read_outcomes
from tapereader.live.runner import Runner
from tapereader.market.extras import Extras, Quantiles
from tapereader.market.target import OUTCOMES
from tapereader.tables import Data, Rows, SnapshotBlock
from tapereader.tables.instants import read_day_so_far, read_instant
from tapereader.tables.snapshot_block import flags
from tapereader.tables.units import SIZES

Models = Servable | Mapping[str, Servable]


class LiveSession:
    """Forecasts one instant at a time, in time order. `model.live()` makes one for one model.

    With several models, the forecasts have a column for each. `session["mid"]` then has the
    `forecasts`, `quality`, `reasons`, `columns()`, `interval()`, `features` and `version` of the
    model named "mid". With a model of `close_size`, `session.orders` plans a desk's orders: it has
    `add()`, `fill()`, `children`, `notes` and `progress()`.

    Args:
        models: A fitted `AuctionForecaster`, or a dict of names and forecasters to serve side by
            side.
        refit_every: Refit on revealed outcomes after this many finished days. The refit runs in the
            background, and its model takes over at the start of the next day on which it is ready.
            None never refits.
        state: A folder in which each instant is recorded before it is answered. A new session on
            that folder continues where the last one stopped. Close such a session, or use it in
            `with`. None keeps nothing on disk.
        interval: Have `columns` give `low` and `high`, for this share of outcomes.
        quantiles: Have `columns` give each of these, such as `q10` for 0.1.
        probability: Have `columns` give `p_up`, for each model of a price.
        sizes: The unit of the rows' sizes: "dollars" or "shares". None takes the forecasters'.
        checks: What to do about sizes in another unit than in training: "refuse" leaves their
            forecasts empty, and "warn" makes them. None takes each forecaster's.
        orders: Orders to plan, as in `plan_orders`. Undated ones are for the next instant's day.
        max_share: The most of a stock's cross that its orders should be, from 0 to 1.
        risk: The greatest chance that they turn out to be more.
    """

    def __init__(
        self,
        models: Models,
        refit_every: int | None = None,
        state: PathLike | None = None,
        *,
        interval: float | None = None,
        quantiles: Quantiles = None,
        probability: bool = False,
        sizes: str | None = None,
        checks: str | None = None,
        orders: Data | None = None,
        max_share: float = Limits.max_share,
        risk: float = Limits.risk,
    ) -> None:
        if refit_every is not None and refit_every < 1:
            raise InputError(f"refit_every is {refit_every}; it must be at least 1.")
        self.is_named = isinstance(models, Mapping)
        self._refit_every, self._checks = refit_every, checks
        served = _served(models, checks)
        self.sizes = sizes or _sizes_of(served)
        require_choice("sizes", self.sizes, SIZES)
        self.extras = Extras.of(interval, quantiles, probability)
        self.extras.check_targets({model.target: model.has_direction for model in served.values()})
        self._journal: Journal | None = None
        self.orders = LiveOrders(Limits(max_share, risk))
        self._run(served, None)
        if orders is not None:
            self.orders.add(orders)
        if state is not None:
            self.keep_state(state)

    def update(self, rows: Rows) -> np.ndarray:
        """Forecasts for one instant's rows, in their order. A refused instant changes nothing."""
        return self.take(read_instant(rows, self._own_numbers))

    def take(self, instant: SnapshotBlock) -> np.ndarray:
        """`update`, for rows that are already checked."""
        self._runner.take(instant)
        self.orders.follow(self.last)
        return self._side_by_side([model.forecasts for model in self.models.values()])

    def catch_up(self, rows: Data) -> np.ndarray:
        """Take the day's rows so far, in any order, and return their forecasts.

        The day starts afresh from them, so this also mends a session that began mid-day.
        """
        instants, places = read_day_so_far(rows, self._own_numbers)
        return self.take_day(instants)[np.argsort(places)]

    def take_day(self, instants: Sequence[SnapshotBlock]) -> np.ndarray:
        """`catch_up`, for instants that are already checked and in order."""
        by_model = [
            np.concatenate([forecasts.columns()["forecast"] for forecasts in day.forecasts])
            for day in self._runner.take_day(instants)
        ]
        self.orders.follow(self.last)
        return self._side_by_side(by_model)

    def reveal(self, targets: Data) -> int:
        """Give the session outcomes, and return how many match rows that it forecast.

        The rows have the key columns, and any of `target`, `cross_price`, `cross_size` and a
        model's own target column, in the units of the day's rows. Rows with only the cross need no
        second. They may come all at once or in pieces. The contest's frame of revealed targets is
        accepted too.
        """
        own = [name for model in self.models.values() for name in model.given.outcome_columns]
        return self._runner.reveal(read_outcomes(targets, list(dict.fromkeys([*OUTCOMES, *own]))))

    def take_up(self, models: Models) -> None:
        """Serve other versions of the same models, such as the night's, from the next day on."""
        served = _served(models, self._checks)
        targets = {name: model.given.target for name, model in self.models.items()}
        if {name: model.target for name, model in served.items()} != targets:
            raise InputError("the new models must have the names and targets of the session's.")
        self.wait()
        for name, model in served.items():
            store = self._journal.store(name, model, takes_over=True) if self._journal else None
            self.models[name].give(model, self._refit_every, store)
        self._runner.offer_again()

    def wait(self) -> None:
        """Wait for any refit under way, so that the next day is sure to use it."""
        for model in self.models.values():
            model.refitter.wait()

    def close(self) -> None:
        """Wait for any refit under way, and free the state folder for another session."""
        self.wait()
        if self._journal:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> ModelSession:
        if name not in self.models:
            raise InputError(f'the session has no model "{name}". {suggest(name, self.models)}')
        return self.models[name]

    def columns(
        self, interval: float | None = None, quantiles: Quantiles = None, probability: bool = False
    ) -> dict[str, np.ndarray]:
        """The last instant's columns of `predict_frame`. By default, those the session asks for."""
        return self._only.columns(interval, quantiles, probability)

    def interval(self, interval: float = 0.8) -> np.ndarray:
        """The low and high ends of the last forecasts' prediction intervals, a row for each."""
        return self._only.interval(interval)

    @property
    def quality(self) -> np.ndarray:
        """The `quality` of each of the last forecasts, as text."""
        return self._side_by_side([model.quality for model in self.models.values()])

    @property
    def reasons(self) -> list[str | None]:
        """For each of the last rows, why it is invalid, if it is."""
        return self._only.reasons

    @property
    def features(self) -> np.ndarray:
        """The features behind the last forecasts, a row for each."""
        return self._only.features

    @property
    def version(self) -> int:
        """The version of the model that made the last forecasts, or that will make the first."""
        return self._only.version

    @property
    def incomplete(self) -> np.ndarray:
        """For each of the last forecasts, whether the start of its day was never seen."""
        is_incomplete = flags(self.last.cells, "incomplete")[self.last.rows.argsort()]
        return is_incomplete | self._runner.timeline.today.began_late

    @property
    def stale(self) -> np.ndarray:
        """For each of the last forecasts, whether its row falls in a gap or a frozen feed."""
        return self.last.stale[self.last.rows.argsort()]

    def warm_up(self) -> None:
        """Compile and load everything now, so that the first instant is as fast as the rest."""
        for model in self.models.values():
            model.refitter.newest.warm_up()

    @property
    def last(self) -> SnapshotBlock:
        return self._runner.timeline.today.blocks[-1]

    @property
    def state(self) -> Path | None:
        """The state folder, while the session holds it."""
        return self._journal.folder.resolve() if self._journal and self._journal.is_open else None

    def is_past(self, day: int, second: int) -> bool:
        """Whether the session has taken that instant or a later one."""
        return self._runner.timeline.is_past(day, second)

    def day_so_far(self) -> Iterator[tuple[SnapshotBlock, dict[str, LiveForecasts]]]:
        """Each of today's instants with each model's forecasts, worked out again when asked."""
        instants = [block for day in self._runner.timeline.days[-1:] for block in day.blocks]
        if not instants:
            return iter(())
        again = {name: model.forecast_again(instants) for name, model in self.models.items()}
        return ((block, {name: next(own) for name, own in again.items()}) for block in instants)

    def keep_state(self, folder: PathLike) -> None:
        """Continue from a state folder, and record in it. The session must not have begun."""
        is_again = self._journal and self._journal.folder.resolve() == Path(folder).resolve()
        if self.state or (self._runner.timeline.days and not is_again):
            raise InputError(f"{folder} cannot be the state of a session that has already begun.")
        journal = Journal(folder, self.is_named)
        try:
            self._run({name: model.given for name, model in self.models.items()}, journal)
        except BaseException:
            journal.close()
            raise

    def _run(self, served: dict[str, LiveModel], journal: Journal | None) -> None:
        models = {}
        for name, model in served.items():
            store = journal.store(name, model) if journal else None
            models[name] = ModelSession(model, self._refit_every, store, self.extras)
        refits = bool(self._refit_every)
        runner = Runner(list(models.values()), refits, self.sizes, self.orders.check, journal)
        self.orders.run_with(models, journal)
        self._runner, self.models, self._journal = runner, models, journal

    @property
    def _only(self) -> ModelSession:
        if len(self.models) > 1:
            first = next(iter(self.models))
            raise InputError(f'the session has several models. Name one: session["{first}"].')
        return next(iter(self.models.values()))

    @property
    def _own_numbers(self) -> set[str]:
        return {name for model in self.models.values() for name in model.given.own_numbers}

    def _side_by_side(self, by_model: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(by_model) if self.is_named else by_model[0]


def _served(models: Models, checks: str | None) -> dict[str, LiveModel]:
    named = models if isinstance(models, Mapping) else {"": models}
    if not named or not all(hasattr(model, "as_served") for model in named.values()):
        raise InputError("a live session takes a fitted AuctionForecaster, or a dict of them.")
    served = {str(name): model.as_served() for name, model in named.items()}
    return {name: model.checking(checks) if checks else model for name, model in served.items()}


def _sizes_of(served: dict[str, LiveModel]) -> str:
    sizes = {model.sizes for model in served.values()}
    if len(sizes) > 1:
        raise InputError("the models expect sizes in different units. Give the session `sizes`.")
    return sizes.pop()
