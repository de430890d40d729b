"""An estimator's whole network, from raw readings to answers in the user's units."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_flatten, tree_unflatten

from gapless.config import EstimatorConfig
from gapless.nn.intake import Health, Intake, Recalled, in_patches, per_step, recall, unsquash
from gapless.nn.shie import MirroredOutput
from gapless.nn.trunk import Trunk
from gapless.runtime.targets import Targets
from gapless.table.schema import Schema


class Beliefs(NamedTuple):
    """What the network makes of each step, in scaled units: `[batch, step, ...]`."""

    value: Tensor  # of each number target
    spread: Tensor  # half the width of its interval, before calibration
    logits: list[Tensor]  # for each class target
    blended: Tensor  # the best value of each input feature
    fault: Tensor  # logits, where inputs are repaired
    age: Tensor


class Repair(nn.Module):
    """Each input as the hidden state would have it, and a verdict on its reading from how the two differ."""

    def __init__(self, hidden: int, features: int) -> None:
        super().__init__()
        self.read = nn.Linear(hidden, 4 * features)
        self.judge = nn.Sequential(nn.Linear(9, 16), nn.ReLU(), nn.Linear(16, 4))

    def forward(self, hidden: Tensor, blended: Tensor, recalled: Recalled) -> tuple[Tensor, Tensor]:
        last, previous, median, age = recalled
        own, *hints = self.read(hidden).chunk(4, dim=-1)
        candidates = torch.stack([own, median, last], dim=-1)
        jumps = [(0.02 + (last - other).abs()).log() for other in (own, blended, median, previous)]
        evidence = torch.stack([*hints, *jumps, (last == previous).float(), age.clamp(max=50).log1p()], dim=-1)
        verdict = self.judge(evidence)
        fault = 4 * verdict[..., 3] - 3
        condemned = ((fault >= 0) & (age == 0)).float()  # a reading has no part in its own replacement
        shares = torch.cat([3 * verdict[..., :2], 3 * verdict[..., 2:3] - 30 * condemned[..., None]], dim=-1)
        return (shares.softmax(dim=-1) * candidates).sum(dim=-1), fault


class EstimationNetwork(nn.Module):
    center: Tensor  # [number] and the next three: to the user's units
    unit: Tensor
    limits: Tensor
    widening: Tensor  # what calibration found each spread must be multiplied by
    by_target: Tensor
    sharpness: Tensor  # [class target] inverse temperatures

    def __init__(self, schema: Schema, targets: Targets, config: EstimatorConfig, periods: list[float]) -> None:
        super().__init__()
        self.patch, self.periods, numbers = schema.patch, periods, len(targets.numbers)
        self.intake = Intake(schema)
        self.health = Health(self.intake.features)
        self.trunk = Trunk(schema, config, periods)
        hidden = self.trunk.outputs
        self.numbers: nn.Module | None = None
        if numbers:
            self.numbers = (
                MirroredOutput(hidden, numbers, 2, config.sub_width) if config.shie else nn.Linear(hidden, 2 * numbers)
            )
        self.classes = nn.ModuleList(nn.Linear(hidden, len(labels)) for labels in targets.classes.values())
        self.repair = Repair(hidden, self.intake.features) if targets.repaired else None
        self.repaired = len(targets.repaired)
        for name, shape in (("center", (numbers,)), ("unit", (numbers,)), ("limits", (2, numbers))):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("by_target", torch.arange(3 * numbers).view(3, numbers).T.flatten(), persistent=False)
        self.register_buffer("widening", torch.ones(numbers))
        self.register_buffer("sharpness", torch.ones(len(self.classes)))

    def believe(self, scaled: Tensor, seconds: Tensor | None, state: Any = None, lead: int = 0) -> tuple[Beliefs, Any]:
        """From `[batch, step, patch, column]` scaled readings. The first `lead` steps only fill the memory."""
        memory, layers = state or (None, None)
        values, observed = self.intake(scaled)
        recalled, memory = recall(per_step(values, observed), memory)
        if lead:
            values, observed = values[:, lead:], observed[:, lead:]
            recalled, seconds = (
                Recalled(*(part[:, lead:] for part in recalled)),
                None if seconds is None else seconds[:, lead:],
            )
        hidden, blended, layers = self.trunk(values, observed, recalled, seconds, layers)
        value = spread = fault = hidden[..., :0]
        if self.numbers is not None:
            both = self.numbers(hidden)
            value, spread = both.unbind(-1) if both.ndim == 4 else both.chunk(2, dim=-1)
            spread = functional.softplus(spread)
        if self.repair is not None:
            blended, fault = self.repair(hidden, blended, recalled)
        logits = [head(hidden) for head in self.classes]
        return Beliefs(value, spread, logits, blended, fault, recalled.age), [memory, layers]

    def forward(self, raw: Tensor, seconds: Tensor | None = None, state: Any = None) -> tuple[Tensor, Any]:
        """`[batch, step, patch * column]` float64 with NaN, to `[batch, step, output]` as `Targets.columns` names."""
        raw = in_patches(raw, self.patch)
        scaled = self.intake.scale(raw)
        beliefs, state = self.believe(scaled, seconds, state)
        strange = (scaled < self.intake.familiar[0]) | (scaled > self.intake.familiar[1])
        parts = []
        if self.numbers is not None:
            reach = beliefs.spread * self.widening
            bounded = torch.cat([beliefs.value, beliefs.value - reach, beliefs.value + reach], dim=-1)
            center, unit, low, high = (
                part[:, None].expand(-1, 3).flatten() for part in (self.center, self.unit, *self.limits)
            )
            parts.append((bounded.index_select(-1, self.by_target).double() * unit + center).clamp(low, high))
        for logits, sharpness in zip(beliefs.logits, self.sharpness, strict=True):
            parts += [logits.argmax(dim=-1, keepdim=True).double(), (logits * sharpness).softmax(dim=-1).double()]
        if self.repair is not None:
            parts.append(self._cleaned(raw.squeeze(2), scaled.squeeze(2), beliefs))
        parts.append(self.health(beliefs.age, strange.float().mean(dim=(2, 3)).unsqueeze(-1)).double())
        return torch.cat(parts, dim=-1), state

    def _cleaned(self, raw: Tensor, scaled: Tensor, beliefs: Beliefs) -> Tensor:
        """Each sensor's reading, untouched unless it is missing or faulty, and its fault flag."""
        sensors, intake = slice(self.repaired), self.intake
        raw, believed = raw[..., sensors], beliefs.age[..., sensors] == 0
        good = believed & (beliefs.fault[..., sensors] < 0)
        low, high = intake.seen[:, sensors]
        rebuilt = unsquash(beliefs.blended[..., sensors]).double() * intake.unit[sensors] + intake.center[sensors]
        faulty = ~good & ~scaled[..., sensors].isnan()
        return torch.stack(
            [torch.where(good, raw, rebuilt.maximum(low).minimum(high)), faulty.double()], dim=-1
        ).flatten(2)


class PackedState(nn.Module):
    """The same forward with its state as one `[batch, size]` tensor, all zeros at the start, for export."""

    def __init__(self, network: EstimationNetwork, example: Tensor, seconds: Tensor) -> None:
        super().__init__()
        self.network = network
        parts, self.structure = tree_flatten(network(example, seconds)[1])
        self.shapes = [tuple(part.shape[1:]) for part in parts]
        self.sizes = [part[0].numel() for part in parts]

    def forward(self, raw: Tensor, state: Tensor, seconds: Tensor | None = None) -> tuple[Tensor, Tensor]:
        parts = state.split(self.sizes, dim=1)
        shaped = [
            part.reshape(-1, *shape) if shape[1:] else part for part, shape in zip(parts, self.shapes, strict=True)
        ]
        outputs, after = self.network(raw, seconds, tree_unflatten(shaped, self.structure))
        return outputs, torch.cat([part.flatten(1) for part in tree_flatten(after)[0]], dim=1)
