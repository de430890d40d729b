"""Which missing cells may be filled honestly."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gapless.linear import segments
from gapless.linear.segments import Array
from gapless.table.clock import ticks_between

if TYPE_CHECKING:
    from gapless.table.readings import Readings

ALWAYS_STEPS = 10  # by default a gap is left only if it is over this, and over a tenth of its column's readings
_FEWEST_SPACINGS = 6


@dataclass(frozen=True)
class Limit:
    """The longest gap to fill: in a column's own steps, in nanoseconds, or, with neither, from its readings."""

    steps: int | None = None
    duration: int | None = None

    def in_steps(self, readings: int, step: float) -> float:
        if self.duration is not None:
            return self.duration / step + 0.01
        return max(ALWAYS_STEPS, readings / 10) if self.steps is None else self.steps


def due_slots(observed: Array, starts: Array, ticks: Array) -> tuple[Array, float]:
    """The slots at which one sensor should have reported, and the ticks between its readings."""
    slots = np.flatnonzero(observed)
    if len(slots) > _FEWEST_SPACINGS:
        spacings = np.diff(slots)
        usual = float(np.quantile(spacings, 0.5, method="lower"))
        regular = np.abs(spacings - usual) <= 0.1 * usual
        if usual >= 2 and regular.mean() >= 0.6 and np.mean(spacings < 0.9 * usual) < 0.1:
            return _evenly(observed, starts, spacings[regular].mean()), spacings[regular].mean()
        for burst in (2, 3):  # such as two readings in a row, once an hour
            cycle = int(np.median(slots[burst:] - slots[:-burst]))
            counts = np.bincount(ticks[slots] % cycle, minlength=cycle)
            active = counts > counts.max() / 4
            if active.mean() <= 2 / 3 and counts.max() > _FEWEST_SPACINGS and counts[active].sum() >= 0.95 * len(slots):
                return active[ticks % cycle], 1 / active.mean()
    return np.ones(len(observed), bool), 1.0


def _evenly(observed: Array, starts: Array, spacing: float) -> Array:
    """Slots spread evenly through each gap, about `spacing` apart."""
    before, after = (side[:, 0] for side in segments.nearest(observed[:, None], starts))
    anchor = np.where(before >= 0, before, np.where(after >= 0, after, segments.limits(starts)[0]))
    span = np.maximum(after - before, 1)
    stride = np.where((before >= 0) & (after >= 0), span / np.maximum((span / spacing).round(), 1), spacing)
    offset = np.arange(len(observed)) - anchor
    return offset == ((offset / stride).round() * stride).round()


def too_long(observed: Array, series_starts: Array, elapsed: Array, spacing: float, most: float) -> Array:
    """The slots of one column that lie in a gap of over `most` steps. `elapsed` counts ticks, absent ones too."""
    begins, ends = segments.runs(~observed, series_starts)
    opens, closes = np.isin(begins, series_starts), np.isin(ends, series_starts)
    span = elapsed[ends - closes] - elapsed[begins - ~opens] + (opens * 1 + closes) * spacing
    long = (span / spacing).round() - 1 > most
    flags = np.zeros(len(observed), bool)
    flags[segments.slots_in(begins[long], ends[long])] = True
    return flags


def choose(readings: "Readings", missing: Array, tick: int, limit: Limit | None, keeping: bool) -> tuple[Array, Array]:
    """Of the `missing` cells, those to fill, and those in gaps that are too long.

    With `keeping`, absent rows count, and each sensor is filled at its own rate; without, existing rows are filled.
    """
    wanted, left = missing.copy(), np.zeros_like(missing)
    if not keeping:
        wanted &= ~np.isnan(readings.on_grid(np.zeros((len(readings.slot_of_row), 1))))
    if limit is None:
        return wanted, left
    series_starts = readings.starts[np.flatnonzero(np.diff(readings.series_of_segment, prepend=-1, append=-1))]
    elapsed = np.append(0, np.cumsum(ticks_between(np.diff(readings.clock), tick)))
    ticks = (readings.clock + tick // 2) // tick
    for column in np.flatnonzero(missing.any(0)):
        observed = ~np.isnan(readings.values[:, column])
        due, spacing = due_slots(observed, readings.starts, ticks)
        most = limit.in_steps(int(observed.sum()), spacing * tick)
        left[:, column] = too_long(~missing[:, column], series_starts, elapsed, spacing, most)
        if keeping:
            wanted[:, column] &= due
    return wanted & ~left, left
