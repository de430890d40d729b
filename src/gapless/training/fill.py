"""Training of the two filling networks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gapless.nn.cinr import CINRCA
from gapless.nn.corrector import Corrector
from gapless.training import export
from gapless.training.devices import seeded
from gapless.training.fill_graphs import window_graph
from gapless.training.loop import Objective, Schedule, train

Weights = dict[str, np.ndarray]
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # windows with NaN, the cells to hide, and each row's time


class CorrectorObjective(Objective):
    """Absolute error on hidden readings. `cells` is features, channel, target, weight; the last `held` validate."""

    features: Tensor
    channel: Tensor
    target: Tensor
    weight: Tensor

    def __init__(self, network: Corrector, cells: tuple[np.ndarray, ...], held: int, batch: int) -> None:
        super().__init__()
        self.network, self.batch, self.count = network, batch, len(cells[0]) - held
        for name, array in zip(("features", "channel", "target", "weight"), cells, strict=True):
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def _errors(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        correction, spread = self.network(self.features.index_select(0, rows).float(), self.channel[rows])
        return (correction - self.target[rows]).abs(), spread

    def forward(self, rng: np.random.Generator) -> Tensor:
        rows = torch.from_numpy(rng.integers(self.count, size=self.batch)).to(self.target.device)
        error, spread = self._errors(rows)
        laplace = spread + (error.detach().clamp(max=100) + 0.05) * torch.exp(-spread.clamp(min=-4))
        return (error * self.weight[rows]).mean() + 0.1 * laplace.mean()

    def validate(self) -> float:
        rows = torch.arange(self.count, len(self.target), device=self.target.device)
        return float((self._errors(rows)[0] * self.weight[rows]).mean())


class WindowObjective(Objective):
    """CINR-CA's two-term loss. `draw(rng)` gives a batch with fresh gaps, and `held` is one to validate on."""

    network: CINRCA

    def __init__(
        self, network: CINRCA, draw: Callable[[np.random.Generator], Batch], held: Batch, alpha: float, beta: float
    ) -> None:
        super().__init__()
        self.network, self.draw, self.held, self.alpha, self.beta = network, draw, held, alpha, beta

    def _tensors(self, batch: Batch) -> list[Tensor]:
        truth, hidden, times = (torch.from_numpy(part).to(self.network.head.weight.device) for part in batch)
        return [truth, ~truth.isnan() & ~hidden, ~truth.isnan() & hidden, times]

    def forward(self, rng: np.random.Generator) -> Tensor:
        truth, shown, hidden, times = self._tensors(self.draw(rng))
        if (times == times[:1]).all():  # on a regular grid all windows share one table of distances
            times = times[:1]
        return CINRCA.loss(self.network(truth, shown, times), truth, shown, hidden, self.alpha, self.beta)

    def validate(self) -> float:
        truth, shown, hidden, times = self._tensors(self.held)
        return float((self.network.impute(truth, shown, times) - truth)[hidden].abs().mean())


def _train(objective: Objective, schedule: Schedule, start: Weights | None, run: dict[str, Any]) -> Weights:
    """From scratch or, more gently, from `start`."""
    if start:
        export.set_weights(objective.network, start)
        steps, decay = schedule.steps // 2 + 1, schedule.weight_decay / 10
        schedule = replace(schedule, steps=steps, learning_rate=2e-3, weight_decay=decay, keep_start=True)
    train(objective, schedule, **run, label="learning to fill")
    return export.weights_of(objective.network)


def train_corrector(
    sizes: tuple[int, int, int, int],
    cells: tuple[np.ndarray, ...],
    held: int,
    steps: int,
    start: Weights | None,
    run: dict[str, Any],
) -> tuple[Weights, bytes]:
    """The weights and the graph of `Corrector(*sizes)`."""
    with seeded(run["seed"]):
        network = Corrector(*sizes)
    objective = CorrectorObjective(network, (*cells[:3], cells[3] / cells[3].mean()), held, batch=1024)
    schedule = Schedule(steps, 1.2e-2, weight_decay=0.4, muon=True, checks=4, averaging=0.15, keep_start=True)
    weights, axes = _train(objective, schedule, start, run), {0: "cell"}
    inputs = {"features": (objective.features[:2].float(), axes), "channel": (objective.channel[:2], axes)}
    return weights, export.to_onnx(network, inputs, {"correction": axes, "spread": axes})


def train_windows(
    sizes: dict[str, Any],
    draw: Callable[[np.random.Generator], Batch],
    held: Batch,
    balance: tuple[float, float],
    steps: int,
    start: Weights | None,
    run: dict[str, Any],
) -> tuple[Weights, bytes]:
    """The weights and the graph of `CINRCA(**sizes)`."""
    with seeded(run["seed"]):
        network = CINRCA(**sizes)
    weights = _train(WindowObjective(network, draw, held, *balance), Schedule(steps, 1e-2, muon=True), start, run)
    return weights, window_graph(network, held[0].shape[1])
