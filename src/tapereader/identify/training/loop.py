"""One loop trains every network: from nothing or further, resumably, and stopping if it worsens."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.errors import InputError
from tapereader.identify.networks.building import (
    as_array,
    build_network,
    load_weights,
    mixed_precision,
    run_network,
    weights_of,
)
from tapereader.identify.recipes import Blueprint, Weights
from tapereader.identify.scores import best_temperature, log_losses
from tapereader.identify.training.augmentation import cropped, drifted
from tapereader.io.checkpoints import Arrays, Checkpoint, prefixed, under
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar, log

CHECKS = 10
MOST_CHECKED = 1500
# Checks in a row that are clearly worse than the best, after which training stops and goes back.
PATIENCE = 3
WARM_UP = 0.05
# Windows that are seen once or twice bring drift enough of their own, and imitating more costs.
PASSES_FOR_FULL_DRIFT = 10
SECONDS_BETWEEN_CHECKPOINTS = 10.0


@dataclass(frozen=True)
class Course:
    """What a network is taught. Batches are drawn from `inputs` in proportion to `chances`."""

    name: str
    blueprint: Blueprint
    inputs: np.ndarray
    stocks: np.ndarray
    chances: np.ndarray
    batches: int
    seed: int
    rate: float = 1.0  # as a share of the recipe's
    checked: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass(frozen=True)
class Member:
    """A trained network. `curve` has a row a check: batch, loss, held-out loss and accuracy."""

    weights: Weights
    curve: np.ndarray


def teach(
    course: Course, starts: list[Weights] | None, compute: Compute, checkpoint: Checkpoint
) -> list[Member]:
    """Train every member of an ensemble, from `starts` or else from random weights."""
    begun = [start[name] for start in starts or () for name in sorted(start)]
    checkpoint = checkpoint.of(*vars(course).values(), *begun)
    places = [checkpoint.of(number) for number in range(course.blueprint.recipe.members)]
    states = [place.read() or {} for place in places]
    if any(states):
        log.info("%s: resuming from a checkpoint.", course.name)
    waiting = [number for number, state in enumerate(states) if "finished" not in state]
    local = compute.cluster is None
    with bar(course.name, course.batches * len(waiting)) as advance:
        jobs = [_Job(n, starts[n] if starts else None, states[n]) for n in waiting]
        # A worker's disk and terminal are not ours, so there a member is kept only when finished.
        if local:
            jobs = [replace(job, checkpoint=places[job.number], advance=advance) for job in jobs]
        trained = compute.map_jobs(partial(_train, course, compute), jobs)
        for number, state in zip(waiting, trained, strict=True):
            states[number] = state
            places[number].write(state)
            advance(0 if local else course.batches)
    return [Member(under("weights", state), state["curve"]) for state in states]


@dataclass(frozen=True)
class _Job:
    number: int
    start: Weights | None
    state: Arrays
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    advance: Callable[..., None] | None = None


def _train(course: Course, compute: Compute, job: _Job) -> Arrays:
    run = _Run(course, job, compute.torch_device())
    advance, saved = job.advance or (lambda batches: None), time.monotonic()
    advance(run.batch)
    while run.batch < course.batches and run.worse < PATIENCE:
        run.step()
        if run.batch * CHECKS % course.batches < CHECKS:
            run.check()
        if time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS:
            job.checkpoint.write(run.state())
            saved = time.monotonic()
        advance(1)
    advance(course.batches - run.batch)
    weights = run.best if run.worse else weights_of(run.network)
    return {"finished": np.ones(1), "curve": run.curve, **prefixed("weights", weights)}


class _Run:
    """One network in training, with the course's windows held on its device."""

    def __init__(self, course: Course, job: _Job, device: torch.device) -> None:
        self.course, self.recipe, self.device = course, course.blueprint.recipe, device
        self.seed = int(np.random.SeedSequence([course.seed, job.number]).generate_state(1)[0])
        self.inputs = torch.from_numpy(np.require(course.inputs, requirements="W")).to(device)
        self.stocks = torch.tensor(course.stocks, device=device)
        self.cumulative = torch.tensor(course.chances, dtype=torch.float64).cumsum(0)
        self.network = build_network(course.blueprint, job.start, self.seed).to(device)
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=self.recipe.weight_decay, fused=True
        )
        passes = course.batches * self.recipe.batch_size / np.count_nonzero(course.chances)
        self.drift = self.recipe.drift * min(1, passes / PASSES_FOR_FULL_DRIFT)
        self.batch = self.worse = 0
        self.loss = torch.zeros(1, device=device)
        self.curve = np.empty((0, 4))
        self.best: Weights = {}
        self.best_losses = np.empty(0)
        if job.state:
            self._restore(job.state)

    def step(self) -> None:
        # Each batch has its own seed, so that a resumed run draws what an unbroken one would.
        random = torch.Generator().manual_seed(self.seed + self.batch)
        inputs, stocks = self._draw(random)
        self.optimiser.param_groups[0]["lr"] = self._rate()
        self.network.train().zero_grad()
        with mixed_precision(self.recipe, self.device):
            loss = nn.functional.cross_entropy(self.network(inputs)[0], stocks)
        loss.backward()
        self.optimiser.step()
        self.loss += loss.detach()
        self.batch += 1

    def check(self) -> None:
        """Add a row to the curve, and compare the held-out windows' loss with the best so far."""
        last = self.curve[-1, 0] if len(self.curve) else 0
        row = [self.batch, self.loss.item() / (self.batch - last), np.nan, np.nan]
        self.loss.zero_()
        if not np.isfinite(row[1]):
            raise InputError(f"training diverged by batch {self.batch}. Lower learning_rate.")
        if len(self.course.checked):
            checked = self.course.checked[:: 1 + len(self.course.checked) // MOST_CHECKED]
            logits = run_network(self.network, self.course.inputs[checked])[0]
            stocks = self.course.stocks[checked]
            # Calibration will mend mere overconfidence, so that is no reason to stop.
            losses = log_losses(logits / best_temperature(logits, stocks), stocks)
            row[2:] = losses.mean(), np.mean(logits.argmax(axis=1) == stocks)
            self._compare(losses)
        self.curve = np.vstack([self.curve, row])

    def state(self) -> Arrays:
        state = {
            "counts": np.array([self.batch, self.worse]),
            "loss": as_array(self.loss),
            "curve": self.curve,
            "best_losses": self.best_losses,
            **prefixed("weights", weights_of(self.network)),
            **prefixed("best", self.best),
        }
        for number, moments in self.optimiser.state_dict()["state"].items():
            state |= prefixed(str(number), {name: as_array(m) for name, m in moments.items()})
        return state

    def _restore(self, state: Arrays) -> None:
        self.batch, self.worse = state["counts"].tolist()
        self.loss += float(state["loss"][0])
        self.curve, self.best_losses = state["curve"], state["best_losses"]
        self.best = under("best", state)
        load_weights(self.network, under("weights", state))
        saved = self.optimiser.state_dict()
        for number in saved["param_groups"][0]["params"]:
            saved["state"][number] = {
                name: torch.tensor(moment) for name, moment in under(str(number), state).items()
            }
        self.optimiser.load_state_dict(saved)

    def _draw(self, random: torch.Generator) -> tuple[Tensor, Tensor]:
        chance = torch.rand(self.recipe.batch_size, generator=random, dtype=torch.float64)
        drawn = torch.searchsorted(self.cumulative, chance * self.cumulative[-1], right=True)
        inputs = cropped(self.inputs, drawn, self.recipe.crop, random)
        if self.drift:
            inputs = drifted(inputs, self.drift, random)
        return inputs, self.stocks[drawn.to(self.device)]

    def _rate(self) -> float:
        rate, done = self.recipe.learning_rate * self.course.rate, self.batch / self.course.batches
        rising = (done + 1 / self.course.batches) / WARM_UP
        return rate * min(rising, (1 - done) / (1 - WARM_UP), 1) if self.recipe.anneal else rate

    def _compare(self, losses: np.ndarray) -> None:
        excess = losses - self.best_losses if self.best else -losses
        if excess.mean() <= 0:
            self.best, self.best_losses = weights_of(self.network), losses
        clearly_worse = excess.mean() > 2 * excess.std() / np.sqrt(len(excess))
        self.worse = self.worse + 1 if clearly_worse else 0
