"""From a training table and the user's wishes to a `Layout`, or to a message with the numbers that would work."""

import warnings
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import numpy as np

from gapless.errors import GaplessError, GaplessWarning, listed
from gapless.linear import segments
from gapless.linear.forecast_history import Track
from gapless.linear.kinds import Kind, find_kind
from gapless.linear.segments import Array
from gapless.runtime.forecast import output_names
from gapless.runtime.forecast_layout import Layout, limit
from gapless.runtime.forecast_scene import Record
from gapless.table.clock import spell
from gapless.table.learning import duration
from gapless.table.readings import Readings
from gapless.table.scaling import Scaling
from gapless.table.schema import Schema

LOOKBACK = 512
LONGEST = 10_000  # horizon or look-back, in steps
_FIT_CELLS = 4_000_000
_FIT_SLOTS = (30_000, 200_000)


def steps_in(given: int | str | timedelta, schema: Schema, role: str) -> int:
    """A count of steps such as 96, or a duration such as "4d", which is rounded up to whole steps."""
    text = str(given).strip().removesuffix(".0")
    if text.lstrip("-").replace(".", "", 1).isdigit():
        steps = int(text) if text.isdigit() else 0
    elif schema.time is None:
        raise GaplessError(f"the {role} {given!r} needs times, and the table has none; give a number of rows")
    else:
        steps = -(-(duration(given, role) - schema.step // 20) // schema.step) or 1
    if not 1 <= steps <= LONGEST:
        remedy = "choose a coarser step" if steps else "write it as 96 or 4d"
        raise GaplessError(f"the {role} must be a whole number of steps from 1 to {LONGEST:,}, not {given!r}; {remedy}")
    return steps


def rows_needed(horizon: int) -> int:
    return 4 * horizon + 24


def check_length(starts: Array, horizon: int, schema: Schema) -> None:
    """Learning a horizon takes stretches longer than it, and several of them."""
    sizes = np.diff(starts)
    if sizes[sizes > horizon + 1].sum() >= rows_needed(horizon):
        return
    possible = [h for h in range(1, min(horizon, sizes.max())) if sizes[sizes > h + 1].sum() >= rows_needed(h)]
    unit = "rows" if schema.time is None else f"steps of {spell(schema.step)}"
    needs, has = f"{rows_needed(horizon):,} {unit}", f"{sizes.sum():,}"
    if len(sizes) > 1:
        needs, has = f"{needs}, in series of at least {horizon + 2:,}", f"{has}, in series of up to {sizes.max():,}"
    remedy = f"add history, or choose a horizon of at most {possible[-1]}" if possible else "add history"
    raise GaplessError(f"a horizon of {horizon:,} needs {needs}, and the table has {has}; {remedy}")


def plan(
    readings: Readings, schema: Schema, horizon: int, lookback: int | None, target: list[str], known: list[str]
) -> Layout:
    names, values = schema.columns, readings.values
    if both := [name for name in target if name in known]:
        raise GaplessError(f"{listed(both)} cannot be both a target and known ahead; leave it out of one")
    if text := [name for name in target if name not in schema.sensors]:
        raise GaplessError(f"target {listed(text)} is not a numeric input; choose from {listed(schema.sensors)}")
    possible = np.array([schema.limits(name) for name in names]).T
    values = np.where((values < possible[0]) | (values > possible[1]), np.nan, values)
    empty = [name for name, column in zip(names, values.T, strict=True) if np.isnan(column).all()]
    if chosen := [name for name in target if name in empty]:
        raise GaplessError(f"target {listed(chosen)} has no reading to learn from; leave it out")
    sensors = [names.index(name) for name in schema.sensors if name not in known and name not in empty]
    if not sensors:
        raise GaplessError(f"there is no numeric column with readings to forecast among {listed(names)}; add one")
    outputs = output_names(target or [names[column] for column in sensors])
    if clashing := [
        name for name, count in Counter([*outputs, schema.time, schema.series]).items() if name and count > 1
    ]:
        raise GaplessError(f"two output columns would be named {listed(clashing)}; rename or ignore that column")
    if empty:
        warnings.warn(f"no reading in {listed(empty)}: not forecast", GaplessWarning, stacklevel=3)

    sizes = -(-np.diff(readings.starts) // schema.patch)
    starts = np.append(0, np.cumsum(sizes))
    check_length(starts, horizon, schema)
    if lookback is None:
        lookback = max(min(LOOKBACK, segments.typical_length(starts) - horizon, int(starts[-1]) // 3), 4)
    elif lookback >= sizes.max():
        raise GaplessError(
            f"a look-back of {lookback:,} is longer than any history; choose at most {sizes.max() - 1:,}"
        )

    scaling = Scaling.fit(values)
    chosen_slots, chosen_starts = segments.sample(readings.starts, _FIT_SLOTS[1])
    kinds = [
        find_kind(name, values[chosen_slots, column], chosen_starts).admitting(values[:, column])
        if column in sensors
        else Kind()
        for column, name in enumerate(names)
    ]
    return Layout(
        horizon=horizon,
        lookback=lookback,
        sensors=sensors,
        targets=[names.index(name) for name in target] or sensors,
        known=[names.index(name) for name in known],
        circular=[column for column, kind in enumerate(kinds) if kind.circular],
        meters=[column for column, kind in enumerate(kinds) if kind.meter],
        levels=[len(schema.categories.get(name, ())) for name in names],
        centre=scaling.center.tolist(),
        scale=scaling.scale.tolist(),
        possible=[[limit(value, -1) for value in possible[0]], [limit(value, 1) for value in possible[1]]],
        usual=[[limit(kind.low, -1) for kind in kinds], [limit(kind.high, 1) for kind in kinds]],
    )


def to_record(readings: Readings, schema: Schema, layout: Layout) -> Record:
    """The readings at the model's step. Each segment's steps are counted back from its end, as in a look-back."""
    values, track = layout.plausible(readings.values), Track(readings.clock, readings.starts, schema.tick)
    if schema.patch > 1:
        spans = zip(readings.starts[:-1], readings.starts[1:], strict=True)
        ends = [np.arange(stop - 1, start - 1, -schema.patch)[::-1] for start, stop in spans]
        ticks = track.cut(values, np.concatenate(ends), np.arange(1 - schema.patch, 1))
        values = layout.coarsen(ticks, list(range(values.shape[1])), schema.patch)[:, 0]
        track = Track(readings.clock[np.concatenate(ends)], np.cumsum([0, *map(len, ends)]), schema.step)
    return Record(layout, values, track)


def for_fitting(record: Record) -> Record:
    """Without rare wild readings and, from a very long record, stretches spread over it."""
    layout, track = record.layout, record.track
    window = layout.lookback + layout.horizon
    most = max(int(np.clip(_FIT_CELLS // len(layout.sensors), *_FIT_SLOTS)), 32 * window)
    chosen, starts = segments.sample(track.starts, most, pieces=int(np.clip(most // (8 * window), 4, 24)))
    values = record.values[chosen]
    scaling = Scaling.fit(values)
    wild = ((values < scaling.low) | (values > scaling.high)) & np.isin(np.arange(values.shape[1]), layout.sensors)
    values = np.where(wild, np.nan, values)
    return replace(record, values=values, track=Track(track.clock[chosen], starts, track.step))
