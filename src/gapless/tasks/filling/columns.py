"""Columns as the models' channels, and filled values made to respect what each column is."""

from dataclasses import dataclass

import numpy as np

from gapless.linear.kinds import Kind, find_kind
from gapless.linear.segments import Array
from gapless.table.schema import Schema
from gapless.tasks.filling.grid import Grid


@dataclass(frozen=True)
class Columns:
    """A direction becomes two channels: its sine in its own place, and its cosine after the last column."""

    kinds: list[Kind]
    bounds: list[tuple[float, float]]  # the user's, which hold whatever the readings show

    @classmethod
    def fit(cls, schema: Schema, grid: Grid) -> "Columns":
        kinds = [find_kind(name, x, grid.starts) for name, x in zip(schema.sensors, grid.values.T, strict=True)]
        return cls(kinds, [schema.limits(name) for name in schema.sensors])

    @property
    def circular(self) -> list[int]:
        return [index for index, kind in enumerate(self.kinds) if kind.circular]

    def channels_of(self, column: int) -> list[int]:
        return [column, len(self.kinds) + self.circular.index(column)] if self.kinds[column].circular else [column]

    def encode(self, grid: Grid) -> Grid:
        if not self.circular:
            return grid
        angles = np.radians(grid.values[:, self.circular])
        values = np.concatenate([grid.values, np.cos(angles)], axis=1)
        values[:, self.circular] = np.sin(angles)
        return Grid(values, grid.starts, grid.clock)

    def decode(self, column: int, readings: Array, channels: list[Array]) -> Array:
        """`[estimate, lower, upper]` rows of a column's channels, as those rows of the column itself."""
        kind = self.kinds[column].admitting(readings)
        result = _angles(*channels) if kind.circular else channels[0]
        if kind.decimals is not None:
            result[0] = result[0].round(kind.decimals) + 0.0  # adding 0 turns -0.0 into 0.0
        if kind.circular:
            result[1:] -= 360 * (result[0] // 360)
            result[0] %= 360
        elif kind.low is not None or kind.high is not None:
            result = np.clip(result, kind.low, kind.high)
        result = np.clip(result, *self.bounds[column])
        result[1], result[2] = np.minimum(result[1], result[0]), np.maximum(result[2], result[0])
        return result


def _angles(sine: Array, cosine: Array) -> Array:
    """Degrees. The bounds do not wrap, so they may pass 0 or 360."""
    angle = np.arctan2(sine[0], cosine[0])
    across = np.hypot((sine[2] - sine[1]) * np.cos(angle), (cosine[2] - cosine[1]) * np.sin(angle)) / 2
    half = np.minimum(across / (np.hypot(sine[0], cosine[0]) + 1e-9), np.pi)
    return np.degrees([angle, angle - half, angle + half])
