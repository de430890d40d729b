"""A record laid out for forecasting, and windows cut from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapless.linear import segments
from gapless.linear.segments import Array

FOLDS = 5
HELD = FOLDS - 1  # the fold that ends the record


@dataclass(frozen=True)
class Track:
    """Segments laid end to end. An origin is the last slot of a look-back, and offset 1 is the first lead."""

    clock: Array  # [slot] nanoseconds
    starts: Array  # [segment + 1]
    step: int  # nanoseconds

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        return segments.limits(self.starts)

    def locate(self, origins: Array, offsets: Array) -> tuple[Array, Array]:
        """`[origin, offset]` slots, held within each origin's segment, and by how many steps they were moved."""
        first, last = self.limits
        wanted = origins[:, None] + offsets
        slots = np.clip(wanted, first[origins, None], last[origins, None])
        return slots, wanted - slots

    def cut(self, table: Array, origins: Array, offsets: Array, outside: float = np.nan) -> Array:
        """`[origin, offset, ...]` rows of `table`. Nothing is read from another segment."""
        slots, moved = self.locate(origins, offsets)
        rows = table.take(slots, axis=0)
        rows[moved != 0] = outside
        return rows

    def times(self, origins: Array, offsets: Array) -> Array:
        slots, moved = self.locate(origins, offsets)
        return self.clock[slots] + moved * self.step


@dataclass(frozen=True)
class Folds:
    """Blocks spread over the record. A forecast belongs to the fold of the slot it is for, so folds share no truth."""

    track: Track
    horizon: int
    of_slot: Array

    @classmethod
    def spread(cls, track: Track, horizon: int, rounds: int = 6) -> "Folds":
        slots = len(track.clock)
        rounds = int(np.clip(slots // (4 * FOLDS * horizon), 1, rounds))
        return cls(track, horizon, (np.arange(slots) * (FOLDS * rounds) // slots % FOLDS).astype(np.int8))

    def origins(self, readable: Array, held: bool | None = None) -> Array:
        """Slots whose horizon has a `readable` slot: in the held fold, outside it, or (None) anywhere."""
        wanted = readable if held is None else readable & ((self.of_slot == HELD) == held)
        before = np.append(0, np.cumsum(wanted))
        slots = np.arange(len(wanted))
        return np.flatnonzero(before[np.minimum(slots + self.horizon, self.track.limits[1]) + 1] > before[slots + 1])

    def only(self, table: Array, held: bool) -> Array:
        """`table` with NaN on the other side of the split."""
        return np.where(((self.of_slot == HELD) == held)[:, None], table, np.nan)


def thinned(origins: Array, most: int) -> Array:
    """At most `most` origins, evenly spread but at no fixed stride, which could lock on to a cycle."""
    if len(origins) <= most:
        return origins
    golden = np.arange(most) * 0.6180339887 % 1
    return np.unique(origins[((np.arange(most) + golden) * len(origins) / most).astype(np.int64)])
