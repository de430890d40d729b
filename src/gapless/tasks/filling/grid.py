"""The arrays that the parts of the imputer pass to each other."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gapless.linear import segments
from gapless.linear.segments import Array


@dataclass(frozen=True)
class Grid:
    """`values[slot, channel]` with NaN; `starts` and `clock` as in `Readings`."""

    values: Array
    starts: Array
    clock: Array

    def sample(self, most: int, shift: float = 0.5) -> "Grid":
        chosen, starts = segments.sample(self.starts, most, shift)
        return Grid(self.values[chosen], starts, self.clock[chosen])

    def hiding(self, cells: Array) -> "Grid":
        return replace(self, values=np.where(cells, np.nan, self.values))

    def line(self, channel: int) -> Array:
        """One channel with straight lines across its gaps; NaN in a segment that has no reading."""
        return segments.interpolate(self.values[:, channel, None], self.starts, np.nan, self.clock)[:, 0]


@dataclass(frozen=True)
class Split:
    """A table in channels, and the readings held out of it, which all lie in the stretches of `trial`."""

    grid: Grid
    held: Array
    trial_slots: int

    def shown(self) -> Grid:
        return self.grid.hiding(self.held)

    def trial(self) -> tuple[Grid, Array]:
        return self.grid.sample(self.trial_slots), self.held[segments.sample(self.grid.starts, self.trial_slots)[0]]


@dataclass
class Network:
    """A trained network, as the model file holds it."""

    kind: str
    width: int
    weights: dict[str, Array]
    graphs: dict[str, bytes]
    extras: dict[str, Array] = field(default_factory=dict)


Run = dict[str, Any]  # seed, device and checkpoint, for `training.loop.train`
