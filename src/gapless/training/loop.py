"""The one training loop, for every task."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn

from gapless.errors import GaplessError
from gapless.training.checkpoint import Checkpoint, Standing
from gapless.training.devices import choose_device, from_first, join_job, seeded
from gapless.training.optimizers import Optimizer


class Objective(nn.Module):
    """A network with its data. Register large tensors as non-persistent buffers, so that they move to the device."""

    network: nn.Module

    def forward(self, rng: np.random.Generator) -> Tensor:
        """Draw one batch and return its loss."""
        raise NotImplementedError

    def validate(self) -> float:
        """The error on held-out data; lower is better."""
        raise NotImplementedError


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    muon: bool = False  # orthogonalised updates for matrices, which small networks converge faster on
    checks: int = 8  # validations, evenly spaced
    patience: int = 4  # checks without a gain before stopping early
    averaging: float = 0.05  # weights are averaged over about this share of the steps; 0 for none
    keep_start: bool = False  # for fine-tuning: the starting weights stay unless validation improves

    def for_tuning(self) -> "Schedule":
        """Half as long and half as fast, keeping the starting weights unless they are beaten."""
        return replace(self, steps=max(1, self.steps // 2), learning_rate=self.learning_rate / 2, keep_start=True)

    def rate_at(self, step: int) -> float:
        """A short warm-up, then a cosine decay."""
        warm = min(1.0, (step + 1) / (0.05 * self.steps + 1))
        return self.learning_rate * warm * (0.01 + 0.99 * (1 + math.cos(math.pi * step / self.steps)) / 2)


@dataclass(frozen=True)
class Outcome:
    score: float  # of the weights that the network is left with
    step: int  # when they were taken; 0 means the starting weights


def train(
    objective: Objective,
    schedule: Schedule,
    *,
    seed: int = 0,
    device: str | None = None,
    checkpoint: str | None = None,
    label: str = "training",
) -> Outcome:
    """Train the parameters that require gradients, and leave the best validated weights in place, on the CPU."""
    place = choose_device(device)
    rank, processes = join_job(place)
    saved = Checkpoint(checkpoint if rank == 0 else None, _identity(objective, schedule, seed, processes))
    objective.to(place)
    weights = [weight for weight in objective.parameters() if weight.requires_grad]
    optimizer = Optimizer(weights, schedule.weight_decay, schedule.muon)
    standing = Standing(averaged=_copies(weights), best=_copies(weights))
    if not saved.resume(standing, weights, optimizer.state) and schedule.keep_start:
        standing.best_score = from_first(_validate(objective))
    model: nn.Module = objective.train()
    if processes > 1:
        model = nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False, find_unused_parameters=True)
    interval = math.ceil(schedule.steps / schedule.checks)
    shown = rank == 0 and sys.stderr.isatty()

    with seeded(seed), Progress(console=Console(stderr=True), transient=True, disable=not shown) as progress:
        bar = progress.add_task(label, total=schedule.steps)
        while standing.step < schedule.steps and standing.step - standing.best_step < schedule.patience * interval:
            # Seeds depend on the step alone, so that a resumed run draws what an unbroken one would.
            rng = np.random.default_rng([seed, rank, standing.step])
            torch.manual_seed(int(rng.integers(2**62)))
            with torch.autocast(place.type, torch.bfloat16, enabled=_has_bfloat16(place)):
                loss = model(rng) if objective.training else model.train()(rng)
            objective.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimizer.step(schedule.rate_at(standing.step))
            standing.step += 1
            with torch.no_grad():
                memory = min(schedule.averaging * schedule.steps, standing.step / 4)
                torch._foreach_lerp_(standing.averaged, [*weights], 1 / max(1.0, memory))
            if standing.step % interval == 0 or standing.step == schedule.steps:
                _check(objective, weights, standing)
                saved.write(standing, weights, optimizer.state)
            elif saved.is_due():
                saved.write(standing, weights, optimizer.state)
            progress.update(bar, completed=standing.step)

    if not math.isfinite(standing.best_score):
        raise GaplessError("training gave no finite validation error; look for extreme values in the table")
    _assign(weights, standing.best)
    objective.cpu().eval()
    return Outcome(standing.best_score, standing.best_step)


def _identity(objective: Objective, *settings: object) -> Iterator[bytes]:
    """What tells this run from any other. The two losses stand for the data and damage that are not in buffers."""
    with seeded(0), torch.no_grad():
        losses = float(objective.train()(np.random.default_rng(0))), _validate(objective)
    yield repr((settings, objective, [f"{loss:.5g}" for loss in losses])).encode()
    for tensor in (*objective.parameters(), *objective.buffers()):
        yield tensor.detach().cpu().numpy().tobytes()


def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def _copies(weights: list[nn.Parameter]) -> list[Tensor]:
    return [weight.detach().clone() for weight in weights]


@torch.no_grad()
def _assign(weights: list[nn.Parameter], values: list[Tensor]) -> None:
    for weight, value in zip(weights, values, strict=True):
        weight.copy_(value)


@torch.no_grad()
def _validate(objective: Objective) -> float:
    return float(objective.eval().validate())


def _check(objective: Objective, weights: list[nn.Parameter], standing: Standing) -> None:
    """Validate the averaged weights, and note them if they are the best so far."""
    live = _copies(weights)
    _assign(weights, standing.averaged)
    score = from_first(_validate(objective))  # all must stop on the same step
    if score < standing.best_score:
        standing.best, standing.best_score, standing.best_step = _copies(weights), score, standing.step
    _assign(weights, live)
