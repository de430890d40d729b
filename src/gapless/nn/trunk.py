"""From screened readings to one hidden vector a step: the part that estimators and series classifiers share."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gapless.config import EstimatorConfig
from gapless.nn.intake import Recalled, features_of
from gapless.nn.rcft import RCFT, Coupling
from gapless.nn.shie import SHIE, FlatEmbedding
from gapless.table.schema import Schema


class Trust(nn.Module):
    """Blends each sensor's last reading with what the other sensors suggest, by its age and how far it strays."""

    def __init__(self, features: int) -> None:
        super().__init__()
        rank = max(1, min(16, features // 2))  # too narrow to copy a sensor through, so the guess leans on the rest
        self.guess = nn.Sequential(nn.Linear(features, rank, bias=False), nn.Linear(rank, features))
        self.weights = nn.ParameterList(torch.full((features,), start) for start in (3.0, -2.0, -2.0, -1.0))

    def forward(self, recalled: Recalled) -> tuple[Tensor, Tensor]:
        """The blended values `[..., feature]`, and them with their evidence, `[..., 4 * feature]`."""
        last, _, median, age = recalled
        guess = self.guess(median)
        stray, staleness = last - guess, age.clamp(max=50).log1p()
        bias, by_others, by_own_past, by_age = self.weights
        trust = torch.sigmoid(bias + by_others * stray.abs() + by_own_past * (last - median).abs() + by_age * staleness)
        value = guess + trust * stray
        return value, torch.cat([value, median - value, trust, torch.exp(-0.7 * staleness)], dim=-1)


class PatchEncoder(nn.Module):
    """The shape of the signal inside a step: two convolutions round the step's mean, pooled, with its spread."""

    taps: Tensor
    partner: Tensor

    def __init__(self, features: int, patch: int, outputs: int, width: int = 32) -> None:
        super().__init__()
        stride = max(2, patch // 16)
        kernel = min(patch, max(5, stride))
        firsts = torch.arange(patch - kernel, -1, -stride).flip(0)
        self.register_buffer("taps", firsts[:, None] + torch.arange(kernel), persistent=False)
        self.register_buffer("partner", (torch.arange(len(firsts)) - 2).clamp(min=0), persistent=False)
        self.first, self.second = nn.Linear(2 * features * kernel, width), nn.Linear(2 * width, width)
        self.project = nn.Linear(2 * width + 2 * features, outputs)

    def forward(self, values: Tensor, observed: Tensor) -> Tensor:
        mask = observed.float()
        wiggle, spread = within_step(values, mask)
        x = functional.relu(self.first(torch.cat([2 * wiggle, mask], dim=-1)[:, :, self.taps].flatten(3)))
        x = functional.relu(self.second(torch.cat([x, x.index_select(2, self.partner)], dim=-1)))
        return self.project(torch.cat([x.mean(dim=2), x.amax(dim=2), spread, mask.mean(dim=2)], dim=-1))


def within_step(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Deviations from each step's mean, `[batch, step, patch, feature]`, and the log of their mean size."""
    count = mask.sum(dim=2, keepdim=True).clamp(min=1)
    wiggle = (values - values.sum(dim=2, keepdim=True) / count) * mask
    return wiggle, 0.5 * torch.log((wiggle.abs() / count).sum(dim=2) + 0.01) * mask.amax(dim=2)


class ModalityEmbedding(nn.Module):
    """Lays one modality's features out as `[channel, subchannel]`, for SHIE or the flat baseline."""

    places: Tensor
    real: Tensor

    def __init__(self, channels: list[list[int]], depth: int, repeats: int, config: EstimatorConfig) -> None:
        """A feature has `depth` values, and a channel comes `repeats` times in a step."""
        super().__init__()
        widest = max(map(len, channels))
        padded = [channel + channel[:1] * (widest - len(channel)) for channel in channels]
        self.register_buffer("places", torch.tensor(padded), persistent=False)
        real = [[index < len(channel) for index in range(widest)] for channel in channels]
        self.register_buffer("real", torch.tensor(real).float(), persistent=False)
        sizes = (len(channels) * repeats, widest * depth, config.width)
        self.embed = SHIE(*sizes, config.sub_width) if config.shie else FlatEmbedding(*sizes)

    def forward(self, values: Tensor, observed: Tensor | None) -> Tensor:
        """`values` is `[batch, step, repeat, depth, feature]`, and `observed` the same without depth."""
        laid_out = (values[..., self.places] * self.real).transpose(3, 4).flatten(4).flatten(2, 3)
        if observed is not None:
            observed = (observed.float()[..., self.places].amin(dim=-1) > 0).flatten(2, 3)
        return self.embed(laid_out, observed)


class Calendar(nn.Module):
    """Phases of the given periods, from seconds in float64. An unknown time (NaN) has none."""

    speed: Tensor
    shift: Tensor

    def __init__(self, periods: list[float], outputs: int) -> None:
        super().__init__()
        speed = torch.tensor([2 * math.pi / period for period in periods], dtype=torch.float64)
        self.register_buffer("speed", speed.repeat(2), persistent=False)
        self.register_buffer("shift", torch.cat([speed * 0, speed * 0 + math.pi / 2]), persistent=False)
        self.project = nn.Linear(2 * len(periods), outputs, bias=False)

    def forward(self, seconds: Tensor) -> Tensor:
        waves = torch.sin(seconds[..., None] * self.speed + self.shift).float()
        return self.project(torch.where(waves.isnan(), 0.0, waves))


class Trunk(nn.Module):
    """Embedding, RCFT and coupling. With `config.memory`, the blended readings also skip straight to the output."""

    def __init__(self, schema: Schema, config: EstimatorConfig, periods: list[float]) -> None:
        super().__init__()
        places = features_of(schema)
        features = sum(map(len, places.values()))
        groups = [
            [[place for name in channel for place in places[name]] for channel in group]
            for group in schema.groups.values()
        ]
        self.branches, self.width = len(groups) if config.rcft else 1, config.width
        joint, hidden = self.branches * config.width, max(config.width, 64)
        self.trust = Trust(features) if config.memory else None
        self.dense, self.modalities = None, None
        if config.memory and not config.shie and not config.rcft:
            self.dense = nn.Sequential(nn.Linear(4 * features, hidden), nn.GELU(), nn.Linear(hidden, joint, bias=False))
        else:
            depth, repeats = (4, 1) if config.memory else (1, schema.patch)
            self.modalities = nn.ModuleList(ModalityEmbedding(group, depth, repeats, config) for group in groups)
        self.patches = PatchEncoder(features, schema.patch, joint) if config.memory and schema.patch > 1 else None
        self.calendar = Calendar(periods, joint) if periods else None
        self.rcft = RCFT(
            self.branches, config.width, config.layers, config.backbone, config.heads, config.window, config.causal
        )
        self.coupling = Coupling(self.branches, config.width, hidden)
        self.dropout = nn.Dropout(config.dropout or 0.0)
        self.skip = nn.Linear(features, min(features, 32), bias=False) if config.memory else None
        self.outputs = hidden + (self.skip.out_features if self.skip else 0)

    def forward(
        self, values: Tensor, observed: Tensor, recalled: Recalled, seconds: Tensor | None, state: Any = None
    ) -> tuple[Tensor, Tensor, Any]:
        """From `[batch, step, patch, feature]`: the hidden vectors, the best value of each feature, and the state."""
        blended = recalled.median
        if self.trust is None:
            x = self._by_modality(values.unsqueeze(3), observed)
        else:
            blended, evidence = self.trust(recalled)
            if self.dense is not None:
                x = self.dense(evidence)
            else:
                x = self._by_modality(torch.stack(evidence.chunk(4, dim=-1), dim=2).unsqueeze(2), None)
        if self.patches is not None:
            x = x + self.patches(values, observed)
        if self.calendar is not None:
            x = x + self.calendar(seconds)
        branches = torch.stack(x.chunk(self.branches, dim=-1), dim=2) if self.branches > 1 else x.unsqueeze(2)
        fused, state = self.rcft(branches, state)
        hidden = self.dropout(self.coupling(fused))
        return hidden if self.skip is None else torch.cat([hidden, self.skip(blended)], dim=-1), blended, state

    def _by_modality(self, values: Tensor, observed: Tensor | None) -> Tensor:
        embedded = [embed(values, observed) for embed in self.modalities or ()]
        return torch.cat(embedded, dim=-1) if self.branches > 1 else torch.stack(embedded).sum(dim=0)
