"""Training an ensemble's members: anew or further, with checkpoints and early stopping."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.errors import InputError
from tapereader.identify.model import CurveRow
from tapereader.identify.networks.base import as_array
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.registry import build_network
from tapereader.identify.recipes import Recipe
from tapereader.identify.scores import best_temperature, log_losses
from tapereader.identify.training.augmentation import cropped, drifted
from tapereader.io.checkpoints import Arrays, Checkpoint, prefixed, under
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar, log
from tapereader.runtime.side_by_side import Advance, side_by_side
from tapereader.runtime.torch_training import Trainer, torch_session, warm_up_then_decay

VALIDATIONS = 10
MOST_VALIDATION_WINDOWS = 1500
# Validations in a row that are clearly worse than the best, after which training goes back to it.
PATIENCE = 3
WARM_UP = 0.05
# Windows that are seen once or twice bring drift enough of their own, and imitating more costs.
EPOCHS_FOR_FULL_DRIFT = 10
SECONDS_BETWEEN_CHECKPOINTS = 10.0


@dataclass(frozen=True)
class TrainingStage:
    """Batches are drawn from `inputs` in proportion to `sample_weights`."""

    stage: str
    recipe: Recipe
    config: NetworkConfig
    inputs: np.ndarray
    stocks: np.ndarray
    sample_weights: np.ndarray
    batches: int
    seed: int
    rate_share: float = 1.0  # of the recipe's learning rate
    validation: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


def train(
    plan: TrainingStage, starts: list[Arrays] | None, compute: Compute, checkpoint: Checkpoint
) -> tuple[list[Arrays], list[CurveRow]]:
    """Each member's weights and their learning curves, from `starts` or from random weights."""
    begun = [start[name] for start in starts or () for name in sorted(start)]
    checkpoint = checkpoint.of(*vars(plan).values(), *begun)
    places = [checkpoint.of(number) for number in range(plan.recipe.members)]
    states = [place.read() or {} for place in places]
    if any(states):
        log.info("%s: resuming from a checkpoint.", plan.stage.capitalize())
    waiting = [number for number, state in enumerate(states) if "finished" not in state]
    local = compute.cluster is None
    with bar(plan.stage.capitalize(), plan.batches * len(waiting)) as advance:
        jobs = [
            _Job(n, states[n] or prefixed("weights", starts[n] if starts else {})) for n in waiting
        ]
        # A worker's disk and terminal are not ours, so there a member is kept only when finished.
        trained = compute.map_jobs(partial(_train_member, plan, compute=compute), jobs)
        if local:
            jobs = [replace(job, checkpoint=places[job.number]) for job in jobs]
            at_once = plan.recipe.members if compute.is_on_cpu else 1
            trained = side_by_side(partial(_train_member, plan), jobs, compute, at_once, advance)
        for number, state in zip(waiting, trained, strict=True):
            states[number] = state
            places[number].write(state)
            advance(0 if local else plan.batches)
    curve: list[Any] = [
        (plan.stage, number, int(batch), *(None if np.isnan(score) else score for score in scores))
        for number, state in enumerate(states)
        for batch, *scores in state["curve"].tolist()
    ]
    return [under("weights", state) for state in states], curve


@dataclass(frozen=True)
class _Job:
    number: int
    state: Arrays  # its checkpoint's, or else only the weights to start from
    checkpoint: Checkpoint = field(default_factory=Checkpoint)


def _train_member(
    plan: TrainingStage, job: _Job, compute: Compute, advance: Advance = lambda batches: None
) -> Arrays:
    rates = np.full(plan.batches, plan.recipe.learning_rate * plan.rate_share)
    if plan.recipe.anneal:
        rates = warm_up_then_decay(rates[0], plan.batches, WARM_UP)
    with torch_session(compute, gradients=True) as device:
        run, saved = _MemberRun(plan, job, device), time.monotonic()
        advance(run.batch)
        for loss in run.trainer.steps(rates[run.batch :], range(run.batch, plan.batches), run.loss):
            run.record(loss)
            if run.worse == PATIENCE:
                break
            if time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS:
                job.checkpoint.write(run.state())
                saved = time.monotonic()
            advance(1)
        weights = run.best if run.worse else run.network.weights()
    advance(plan.batches - run.batch)
    return {"finished": np.ones(1), "curve": run.curve, **prefixed("weights", weights)}


class _MemberRun:
    """One network in training, with the plan's windows held on its device."""

    def __init__(self, plan: TrainingStage, job: _Job, device: torch.device) -> None:
        self.plan, self.recipe = plan, plan.recipe
        self.seed = int(np.random.SeedSequence([plan.seed, job.number]).generate_state(1)[0])
        self.inputs = torch.from_numpy(np.require(plan.inputs, requirements="W")).to(device)
        self.stocks = torch.tensor(plan.stocks, device=device)
        self.cumulative = torch.tensor(plan.sample_weights, dtype=torch.float64).cumsum(0)
        self.network = build_network(plan.config, self.seed).to(device)
        weights = under("weights", job.state)
        if weights:
            self.network.with_weights(weights)
        self.trainer = Trainer(self.network, self.recipe.weight_decay, under("adam", job.state))
        epochs = plan.batches * self.recipe.batch_size / np.count_nonzero(plan.sample_weights)
        self.drift = self.recipe.drift * min(1, epochs / EPOCHS_FOR_FULL_DRIFT)
        self.batch, self.worse = map(int, job.state.get("counts", (0, 0)))
        self.summed_loss = torch.tensor(job.state.get("summed_loss", [0.0]), device=device)
        self.curve = job.state.get("curve", np.empty((0, 4)))
        self.best = under("best", job.state)
        self.best_losses = job.state.get("best_losses", np.empty(0))

    def state(self) -> Arrays:
        return {
            "counts": np.array([self.batch, self.worse]),
            "summed_loss": as_array(self.summed_loss),
            "curve": self.curve,
            "best_losses": self.best_losses,
            **prefixed("weights", self.network.weights()),
            **prefixed("best", self.best),
            **prefixed("adam", self.trainer.moments()),
        }

    def loss(self, batch: int) -> Tensor:
        # Each batch has its own seed, so that a resumed run draws what an unbroken one would.
        random = torch.Generator().manual_seed(self.seed + batch)
        uniform = torch.rand(self.recipe.batch_size, generator=random, dtype=torch.float64)
        drawn = torch.searchsorted(self.cumulative, uniform * self.cumulative[-1], right=True)
        inputs = cropped(self.inputs, drawn, self.recipe.crop, random)
        if self.drift:
            inputs = drifted(inputs, self.drift, random)
        return nn.functional.cross_entropy(self.network(inputs)[0], self.stocks[drawn])

    def record(self, loss: Tensor) -> None:
        """Count a batch, and add a row to the learning curve if one is due."""
        self.batch += 1
        self.summed_loss += loss
        if self.batch * VALIDATIONS % self.plan.batches >= VALIDATIONS:
            return
        last = self.curve[-1, 0] if len(self.curve) else 0
        mean_loss = self.summed_loss.item() / (self.batch - last)
        if not np.isfinite(mean_loss):
            raise InputError(f"training diverged by batch {self.batch}. Lower learning_rate.")
        self.summed_loss.zero_()
        scores = self._validate() if len(self.plan.validation) else (np.nan, np.nan)
        self.curve = np.vstack([self.curve, [self.batch, mean_loss, *scores]])

    def _validate(self) -> tuple[float, float]:
        """The held-out windows' loss and accuracy. Keeps the weights if they are the best yet."""
        held = self.plan.validation[:: 1 + len(self.plan.validation) // MOST_VALIDATION_WINDOWS]
        logits = self.network.eval().predict(self.plan.inputs[held])[0]
        stocks = self.plan.stocks[held]
        # Calibration will mend mere overconfidence, so that is no reason to stop.
        losses = log_losses(logits / best_temperature(logits, stocks), stocks)
        excess = losses - self.best_losses if self.best else -losses
        if excess.mean() <= 0:
            self.best, self.best_losses = self.network.weights(), losses
        clearly_worse = excess.mean() > 2 * excess.std() / np.sqrt(len(excess))
        self.worse = self.worse + 1 if clearly_worse else 0
        return losses.mean(), np.mean(logits.argmax(axis=1) == stocks)
