"""CINR-CA as ONNX graphs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gapless.linear.kinds import Kind
from gapless.linear.prior import Prior
from gapless.nn.cinr import CINRCA
from gapless.training import export
from gapless.training.devices import seeded

_AXES = {0: "batch", 1: "time"}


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

    def __init__(self, network: CINRCA, prior: Prior, kinds: list[Kind], bounds: np.ndarray) -> None:
        super().__init__()
        self.imputing = Imputing(network)
        self.centre, self.scale, self.bounds = (
            torch.tensor(prior.centre),
            torch.tensor(prior.scale),
            torch.tensor(bounds.T),
        )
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


def window_graph(network: CINRCA, length: int) -> bytes:
    values, times = torch.full((2, length, network.head.out_features), torch.nan), torch.zeros(2, length)
    return export.to_onnx(Imputing(network), {"values": (values, _AXES), "times": (times, _AXES)}, {"filled": _AXES})


def standalone_graph(
    sizes: dict[str, Any],
    weights: dict[str, np.ndarray],
    length: int,
    prior: Prior,
    kinds: list[Kind],
    bounds: np.ndarray,
) -> bytes:
    with seeded(0):
        network = CINRCA(**sizes)
    export.set_weights(network, weights)
    example = torch.full((2, length, len(kinds)), torch.nan, dtype=torch.float64)
    return export.to_onnx(Standalone(network, prior, kinds, bounds), {"readings": (example, _AXES)}, {"filled": _AXES})
