"""Networks that give a whole series one label."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gapless.config import EstimatorConfig
from gapless.nn.intake import Intake, in_patches, per_step, recall
from gapless.nn.rcft import AttentionPool
from gapless.nn.stacked import StackedLinear
from gapless.nn.trunk import Trunk, within_step
from gapless.table.schema import Schema

_STATISTICS = 7  # that `summarise` gives


def _up_to_last_reading(observed: Tensor) -> Tensor:
    """`[batch, step]`: false on the empty steps that end a series, so that padding changes nothing."""
    heard = observed.float().amax(dim=(2, 3))
    before = heard.cumsum(dim=1) - heard
    return before < heard.sum(dim=1, keepdim=True).clamp(min=1)


class SequenceMember(nn.Module):
    """The estimator's trunk, pooled over time by attention."""

    def __init__(self, schema: Schema, config: EstimatorConfig, classes: int) -> None:
        super().__init__()
        self.trunk = Trunk(schema, config, periods=[])
        self.pool = AttentionPool(self.trunk.outputs)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(self.trunk.outputs, classes))

    def forward(self, values: Tensor, observed: Tensor) -> Tensor:
        hidden, _, _ = self.trunk(values, observed, recall(per_step(values, observed), None)[0], None)
        return self.head(self.pool(hidden, _up_to_last_reading(observed)))


def summarise(values: Tensor, observed: Tensor) -> Tensor:
    """`[batch, step, patch, feature] -> [batch, feature, statistic]`: level, extremes, end, start and count."""
    level, seen = per_step(values, observed)
    mask = seen.float()
    if int(values.shape[2]) > 1:
        level, mask = torch.cat([level, within_step(values, observed.float())[1]], dim=-1), mask.repeat(1, 1, 2)
    valid = _up_to_last_reading(observed).float()[..., None]
    lateness = torch.exp(12 * valid.cumsum(dim=1) / valid.sum(dim=1, keepdim=True) - 6)
    level = torch.asinh(level * 1.3)
    height = torch.exp(2 * level)

    def mean(weight: Tensor) -> Tensor:
        return (level * weight).sum(dim=1) / (weight.sum(dim=1) + 1e-20)

    middle, count = mean(mask), mask.sum(dim=1)
    return torch.stack(
        [
            middle,
            mean(mask * height) - middle,
            mean(mask / height) - middle,
            mean(mask * lateness),
            mean(mask / lateness) - middle,
            count.clamp(max=1) - 0.5,
            (count / (count.mean(dim=1, keepdim=True) + 0.1)).log1p() - 0.5,
        ],
        dim=-1,
    )


class SummaryPanel(nn.Module):
    """Small networks on each sensor's summary, expanded on its own as in SHIE. They need few labelled series.

    Their weights are stacked, so that all train in the time that one would take.
    """

    def __init__(self, members: int, features: int, classes: int, expansion: int = 4, width: int = 32) -> None:
        super().__init__()
        self.members = members
        self.expand = nn.Parameter(0.3 * torch.randn(members, features, _STATISTICS, expansion))
        self.offset = nn.Parameter(torch.zeros(members * features * expansion))
        self.hidden = StackedLinear(members, features * expansion, width)
        self.head = StackedLinear(members, width, classes)
        self.direct = nn.Parameter(torch.zeros(members, features * (_STATISTICS + expansion), classes))

    def forward(self, summary: Tensor) -> Tensor:
        """`[member, batch, feature, statistic] -> [member, batch, class]`."""
        if self.training:
            summary = summary * functional.dropout(torch.ones_like(summary[..., :1]), 0.1)
        expanded = (summary.transpose(1, 2) @ self.expand).transpose(1, 2).flatten(2)
        expanded = functional.gelu(expanded + self.offset.view(self.members, 1, -1))
        hidden = functional.gelu(self.hidden(expanded[:, None]))
        deep = self.head(functional.dropout(hidden, 0.3, self.training))[:, 0]
        return deep + 0.3 * torch.cat([expanded, summary.flatten(2)], dim=-1) @ self.direct


class Committee(nn.Module):
    """Raw series `[batch, step, patch * column]` (float64, NaN for missing) to class probabilities."""

    weights: Tensor  # of the sequence members' mean logits, and of the panel's
    bias: Tensor

    def __init__(self, schema: Schema, config: EstimatorConfig, classes: int, sequences: int, summaries: int) -> None:
        super().__init__()
        self.patch, self.intake = schema.patch, Intake(schema)
        self.sequences = nn.ModuleList(SequenceMember(schema, config, classes) for _ in range(sequences))
        features = self.intake.features * (2 if schema.patch > 1 else 1)
        self.panel = SummaryPanel(summaries, features, classes) if summaries else None
        self.register_buffer("weights", torch.ones(2))
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, raw: Tensor) -> Tensor:
        values, observed = self.intake(self.intake.scale(in_patches(raw, self.patch)))
        opinions = torch.stack([member(values, observed) for member in self.sequences])
        logits = self.bias + self.weights[0] * opinions.mean(dim=0)
        if self.panel is not None:
            summary = torch.stack([summarise(values, observed)] * self.panel.members)
            logits = logits + self.weights[1] * self.panel(summary).mean(dim=0)
        return logits.double().softmax(dim=-1)
