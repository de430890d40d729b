"""Objectives for the two filling networks."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from gapless.linear.kinds import Kind
from gapless.nn.cinr import CINRCA
from gapless.nn.corrector import Corrector
from gapless.training.loop import Objective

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


class Imputing(nn.Module):
    """CINR-CA's inference, on scaled values with NaN."""

    def __init__(self, network: CINRCA) -> None:
        super().__init__()
        self.network = network

    def forward(self, values: Tensor, times: Tensor | None = None) -> Tensor:
        return self.network.impute(values, ~values.isnan(), times)


class Standalone(nn.Module):
    """CINR-CA between raw float64 readings and the user's units, for a graph that runs with nothing around it.

    A column's learned limits and rounding hold in each window whose own readings obey them.
    """

    def __init__(
        self, network: CINRCA, centre: np.ndarray, scale: np.ndarray, kinds: list[Kind], bounds: np.ndarray
    ) -> None:
        super().__init__()
        self.imputing = Imputing(network)
        self.centre, self.scale, self.bounds = torch.tensor(centre), torch.tensor(scale), torch.tensor(bounds.T)
        self.circular = torch.tensor([kind.circular for kind in kinds])
        self.directions = self.circular.nonzero()[:, 0]
        self.cosine_of = self.circular.cumsum(0) + len(kinds) - 1
        rules = [[kind.low, kind.high, None if kind.decimals is None else 10**kind.decimals] for kind in kinds]
        self.low, self.high, self.grain = torch.tensor(np.array(rules, float).T)  # NaN where there is no rule

    def forward(self, readings: Tensor) -> Tensor:
        angles = (readings * (np.pi / 180)).float()
        values = torch.where(self.circular, angles.sin().double(), readings)
        values = torch.cat([values, angles.cos().double()[..., self.directions]], dim=-1)
        channels = self.imputing(((values - self.centre) / self.scale).float()).double() * self.scale + self.centre
        filled = channels[..., : readings.shape[-1]]
        degrees = torch.atan2(filled.float(), channels[..., self.cosine_of].float()).double() * (180 / np.pi)
        filled = torch.where(self.circular, degrees, filled)

        def unless_broken(broken: Tensor, rule: Tensor) -> Tensor:
            return torch.where(broken.any(1, keepdim=True), torch.nan, rule)

        grain = unless_broken((readings * self.grain - (readings * self.grain).round()).abs() > 1e-3, self.grain)
        filled = torch.where(grain.isnan(), filled, (filled * grain).round() / grain)
        filled = torch.where(self.circular & (filled < 0), filled + 360, filled)
        filled = torch.where(filled < unless_broken(readings < self.low, self.low), self.low, filled)
        filled = torch.where(filled > unless_broken(readings > self.high, self.high), self.high, filled)
        return torch.where(readings.isnan(), filled.maximum(self.bounds[0]).minimum(self.bounds[1]), readings)
