"""What happens to readings before anything is learned from them: scaling, screening, memory and health."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gapless.table.scaling import Scaling
from gapless.table.schema import Schema

NEVER = 1e6  # the age, in steps, that a sensor starts with; float32 counts exactly well past it
KNEE = 3.0  # scaled readings grow only logarithmically beyond about this


def squash(scaled: Tensor) -> Tensor:
    return KNEE * torch.asinh(scaled / KNEE)


def unsquash(squashed: Tensor) -> Tensor:
    return KNEE * torch.sinh(squashed / KNEE)


def features_of(schema: Schema) -> dict[str, list[int]]:
    """Where each column lands among the screened features: one place for a sensor, one per level for a category."""
    places, count = {}, 0
    for name in schema.columns:
        size = len(schema.categories.get(name, [name]))
        places[name] = list(range(count, count + size))
        count += size
    return places


def in_patches(raw: Tensor, patch: int) -> Tensor:
    """`[batch, step, patch * column] -> [batch, step, patch, column]`."""
    return raw.reshape(raw.shape[0], raw.shape[1], patch, int(raw.shape[2]) // patch) if patch > 1 else raw.unsqueeze(2)


class Intake(nn.Module):
    """Raw readings to scaled ones (`scale`), and those to features with a mask (`forward`)."""

    center: Tensor
    unit: Tensor
    limits: Tensor  # [low, high] of what is believed, scaled
    familiar: Tensor  # [low, high] of what training saw, with a margin, scaled
    seen: Tensor  # [low, high] of what a rebuilt reading may be, in the user's units
    source: Tensor
    level: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.schema, columns = schema, len(schema.columns)
        for name in ("center", "unit"):
            self.register_buffer(name, torch.zeros(columns, dtype=torch.float64))
        for name in ("limits", "familiar"):
            self.register_buffer(name, torch.zeros(2, columns))
        self.register_buffer("seen", torch.zeros(2, columns, dtype=torch.float64))
        places = features_of(schema)
        source = [index for index, name in enumerate(schema.columns) for _ in places[name]]
        level = [code for name in schema.columns for code in range(len(places[name]))]
        self.features = len(source)
        self.register_buffer("source", torch.tensor(source), persistent=False)
        self.register_buffer("level", torch.tensor(level).float(), persistent=False)

    def learn(self, values: np.ndarray) -> None:
        """Take the scaling and the limits from `[row, column]` training values."""
        scaling, sensors = Scaling.fit(values), len(self.schema.sensors)
        scaling.center[sensors:], scaling.scale[sensors:] = 0, 1
        margin = np.maximum(scaling.scale, 0.15 * (scaling.high - scaling.low))
        familiar = np.array([scaling.low - margin, scaling.high + margin])
        familiar[:, sensors:] = [[0], [1e6]]
        given = np.array([self.schema.limits(name) for name in self.schema.columns]).T
        limits = np.where(np.isinf(given), familiar, given)
        self.seen.copy_(torch.tensor(np.array([np.maximum(limits[0], scaling.floor), limits[1]])))
        limits[:, np.isnan(values).all(axis=0)] = [[1], [-1]]  # nothing was learned of it, so believe none of it
        self.center.copy_(torch.tensor(scaling.center))
        self.unit.copy_(torch.tensor(scaling.scale))
        self.limits.copy_(torch.tensor(scaling.apply(limits)))
        self.familiar.copy_(torch.tensor(scaling.apply(familiar)))

    def scale(self, raw: Tensor) -> Tensor:
        """Centred in float64, so that a large meter keeps its last digits."""
        return ((raw - self.center) / self.unit).float()

    def forward(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        """`[..., column] -> [..., feature]`. NaN and impossible readings are missing, and their value is 0."""
        observed = (scaled >= self.limits[0]) & (scaled <= self.limits[1])
        scaled = torch.where(observed, scaled, 0.0)
        if not self.schema.categories:
            return squash(scaled), observed
        scaled, observed = scaled.index_select(-1, self.source), observed.index_select(-1, self.source)
        one_hot = ((scaled == self.level) & observed).float()
        return torch.where(self.source < len(self.schema.sensors), squash(scaled), one_hot), observed


class Steps(NamedTuple):
    """Each feature over one step, `[batch, step, feature]`."""

    mean: Tensor
    observed: Tensor


def per_step(values: Tensor, observed: Tensor) -> Steps:
    """Summarise `[batch, step, patch, feature]`."""
    if int(values.shape[2]) == 1:
        return Steps(values.squeeze(2), observed.squeeze(2))
    count = observed.float().sum(dim=2)
    return Steps(values.sum(dim=2) / count.clamp(min=1), count > 0)


class Recalled(NamedTuple):
    """For each step and feature, from that step and earlier ones."""

    last: Tensor  # the latest reading, or 0 before the first
    previous: Tensor  # the one before it
    median: Tensor  # of the latest three, which no single bad reading moves
    age: Tensor  # steps since the latest


def recall(steps: Steps, state: Tensor | None) -> tuple[Recalled, Tensor]:
    """Hold each feature's last readings through its gaps, for a whole chunk at once and with no loop.

    The state is `[batch, 5 * feature]`: the latest three readings, how many there have been, and `NEVER` less the age.
    """
    values, observed = steps
    features = int(values.shape[2])
    if state is None:
        state = values.new_zeros(values.shape[0], 5 * features)
    first, second, latest, count, youth = state.unsqueeze(1).split(features, dim=2)
    # Readings are packed in order of arrival behind the three from before, so the nth latest is a plain look-up.
    # A missing cell writes what is there already into the third place.
    newest = observed.long().cumsum(dim=1) + 2
    place, shelf = torch.where(observed, newest, 2), torch.cat([first, second, latest, values], dim=1)
    packed = shelf.scatter(1, place, torch.where(observed, values, latest))
    oldest = torch.minimum((3 - count).long(), newest)  # with under three readings so far, the first stands in
    last = packed.gather(1, newest)
    previous, third = (packed.gather(1, torch.maximum(newest - back, oldest)) for back in (1, 2))
    now = torch.ones_like(values).cumsum(dim=1)
    age = now - shelf.scatter(1, place, torch.where(observed, now, youth - NEVER)).gather(1, newest)
    median = third.clamp(torch.minimum(last, previous), torch.maximum(last, previous))
    after = torch.cat([third, previous, last, count + (newest - 2), NEVER - age], dim=2)[:, -1]
    return Recalled(last, previous, median, age), after


class Health(nn.Module):
    """0 (ok), 1 (degraded) or 2 (stale) for each step, judged against how regularly each sensor used to report."""

    patience: Tensor  # [feature] steps of silence that are usual
    weight: Tensor  # [feature] share in the verdict; none for held or never-seen columns
    bars: Tensor  # the usual silence of all sensors at once, and the overdue share that is too much

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("patience", torch.zeros(features))
        self.register_buffer("weight", torch.zeros(features))
        self.register_buffer("bars", torch.zeros(2))

    def learn(self, observed: np.ndarray, counted: np.ndarray) -> None:
        """From training's `[step, feature]` mask. Only the `counted` features show that a feed is alive."""

        def usual_silence(seen: np.ndarray) -> float:
            silences = np.diff(np.flatnonzero(seen)) - 1
            return float(np.quantile(silences, 0.8, method="higher")) if len(silences) else 0.0

        counted = counted & observed.any(axis=0)
        counted = counted if counted.any() else np.ones_like(counted)
        patience = np.array([usual_silence(column) for column in observed.T])
        step = np.arange(len(observed), dtype=np.int32)[:, None]
        overdue = step - np.maximum.accumulate(np.where(observed, step, -1)) > patience
        usual_share = float(np.median(overdue[:, counted].mean(axis=1)))
        self.patience.copy_(torch.tensor(patience))
        self.weight.copy_(torch.tensor(counted / counted.sum()))
        self.bars.copy_(
            torch.tensor([usual_silence(observed[:, counted].max(axis=1)), usual_share + 0.3 * (1 - usual_share)])
        )

    def forward(self, age: Tensor, strange: Tensor) -> Tensor:
        """`strange` is `[batch, step, 1]`: the share of this step's readings that are outside what training saw."""
        overdue = (age > self.patience).float() @ self.weight[:, None]
        heard = (age <= self.bars[0]).float() @ self.weight[:, None] + strange
        degraded = (overdue > self.bars[1]) | (strange > 0.02)
        return torch.where(heard > 0, degraded.float(), 2.0)
