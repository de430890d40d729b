"""What is in a table: its span, step, series and groups, and the health of each sensor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gapless.files import Source
from gapless.linear import faults, segments
from gapless.table import Readings, Schema, learn_schema, to_readings
from gapless.table.clock import find_tick, ticks_between
from gapless.table.schema import SECOND

SEARCHED_CELLS = 1_000_000
_MOST_LISTED = 20


def inspect(source: Source, map_width: int = 48, thorough: bool = False) -> dict[str, Any]:
    """A summary that `json.dumps` takes as it is. Durations are in seconds, or in rows if there is no time.

    Unless `thorough`, a large table is searched for suspect readings in its last `SEARCHED_CELLS` cells only.
    """
    frame, understood = source.frame, source.frame.attrs["gapless"]
    schema = learn_schema(frame)
    readings = to_readings(frame, replace(schema, hold=[]))
    grid = _Grid(frame, schema, readings, map_width)
    searched, suspects = _find_suspects(schema, readings, thorough)
    sensors = {
        name: {
            **grid.describe(name, channel),
            "markers": source.markers.get(name, []),
            "suspects": grid.describe_suspects(suspects.get(name), searched, channel),
        }
        for channel, name in enumerate(schema.columns)
    }
    others = [name for name in frame.columns if name not in (*sensors, schema.time, schema.series)]
    first, last = readings.clock.argmin(), readings.clock.argmax()
    return {
        "source": source.name,
        "rows": len(frame),
        "absent_rows": len(readings.clock) - len(frame),
        "time": schema.time,
        "first": grid.time_at(first),
        "last": grid.time_at(last),
        "span": float(int(readings.clock[last]) - int(readings.clock[first])) / SECOND,
        "step": schema.tick / SECOND,
        "breaks": grid.breaks(),
        "series": schema.series and {"column": schema.series, **grid.describe_series()},
        "groups": {name: [part for channel in group for part in channel] for name, group in schema.groups.items()},
        "sensors": sensors,
        "not_sensors": {name: source.ignored.get(name, "unused") for name in others},
        "searched_share": 1 - searched / len(readings.clock),
        "notes": understood["notes"],
    }


def _find_suspects(schema: Schema, readings: Readings, thorough: bool) -> tuple[int, dict[str, np.ndarray]]:
    """The first slot searched, and the kind of fault in each slot from there on, by sensor."""
    names = [name for name in schema.sensors if name not in schema.hold]
    if not names:
        return 0, {}
    start = 0 if thorough else max(0, len(readings.clock) - max(500, SEARCHED_CELLS // len(names)))
    place = {name: channel for channel, name in enumerate(schema.sensors)}
    values = readings.values[start:, [place[name] for name in names]]
    starts = np.unique(np.maximum(readings.starts - start, 0))
    found = faults.find_faults(values, starts, readings.clock[start:], schema.tick if schema.time else None, names)
    return start, dict(zip(names, found.T, strict=True))


@dataclass
class _Grid:
    frame: pd.DataFrame
    schema: Schema
    readings: Readings
    map_width: int

    def __post_init__(self) -> None:
        self.segment = self.readings.segment_of_slot
        self.rows_by_slot = np.argsort(self.readings.slot_of_row, kind="stable")
        self.slots_of_rows = self.readings.slot_of_row[self.rows_by_slot]
        self.has_coarse_times = (np.diff(self.readings.clock) == 0).sum() > len(self.segment) / 10
        self.bins = np.unique(np.linspace(0, len(self.segment), self.map_width + 1).astype(int))

    def time_at(self, slot: int | np.integer) -> str | float:
        """The time of a slot as the table has it; without times, the number of its row."""
        row = int(self.rows_by_slot[np.searchsorted(self.slots_of_rows, slot, "right") - 1])
        if self.schema.time is None:
            return row + 1
        time = self.frame[self.schema.time].iloc[row]
        later = int(self.readings.clock[slot] - self.readings.clock[self.readings.slot_of_row[row]])
        return (
            str(time + pd.Timedelta(later).round("ms"))
            if self.schema.time_kind == "date"
            else float(time) + later / SECOND
        )

    def place(self, slot: int | np.integer) -> dict[str, Any]:
        series = self.readings.series_names[self.readings.series_of_segment[self.segment[slot]]]
        return {"time": self.time_at(slot)} | ({"series": str(series)} if self.schema.series else {})

    def breaks(self) -> dict[str, Any]:
        """Stretches without rows that are too long to count as gaps."""
        starts, clock = self.readings.starts[1:-1], self.readings.clock
        after = starts[np.diff(self.readings.series_of_segment) == 0]
        lengths = (clock[after].astype(float) - clock[after - 1]) / SECOND
        longest = np.argsort(-lengths, kind="stable")[:_MOST_LISTED]
        return {
            "count": len(after),
            "longest": [{**self.place(after[at] - 1), "length": lengths[at]} for at in longest],
        }

    def describe_series(self) -> dict[str, Any]:
        rows = np.bincount(self.readings.series_of_segment[self.segment[self.readings.slot_of_row]])
        names = [str(name) for name in self.readings.series_names[:_MOST_LISTED]]
        return {"count": len(rows), "names": names, "fewest_rows": int(rows.min()), "most_rows": int(rows.max())}

    def describe(self, name: str, channel: int) -> dict[str, Any]:
        """Missing readings are counted at the sensor's own rate, so a slow sensor is not a broken one."""
        column, starts = self.readings.values[:, channel], self.readings.starts
        is_held = name in self.schema.hold
        observed = ~np.isnan(column)
        slots = np.flatnonzero(observed)
        stride = 1 if is_held else self._stride(slots)
        if is_held:
            series_starts = starts[np.flatnonzero(np.diff(self.readings.series_of_segment, prepend=-1, append=-1))]
            observed = segments.nearest(observed[:, None], series_starts)[0][:, 0] >= 0
        begins, ends = segments.runs(~observed, starts)
        lost = ticks_between(self._lengths(begins, ends), stride * self.schema.tick) - 1
        is_gap = lost > 0
        lacking = np.zeros(len(column))
        lacking[segments.slots_in(begins[is_gap], ends[is_gap])] = 1
        longest = int(lost.argmax()) if is_gap.any() else None
        is_number = name not in self.schema.categories and len(slots) > 0
        return {
            "kind": "category" if name in self.schema.categories else "on change" if is_held else "number",
            "readings": len(slots),
            "rate": stride * self.schema.tick / SECOND if len(slots) and not is_held else None,
            "missing_share": float(lost.sum() / max(lost.sum() + observed.sum(), 1)) if len(slots) else 1.0,
            "gaps": int(is_gap.sum()),
            "longest_gap": None
            if longest is None
            else {**self.place(begins[longest]), "length": int(lost[longest]) * stride * self.schema.tick / SECOND},
            "low": float(f"{column[slots].min():.10g}") if is_number else None,
            "high": float(f"{column[slots].max():.10g}") if is_number else None,
            "gap_map": (np.ceil(np.add.reduceat(lacking, self.bins[:-1]) / np.diff(self.bins) * 1000) / 1000).tolist(),
        }

    def _lengths(self, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The time from the reading before each run of empty slots to the one after it."""
        tick, clock = self.schema.tick, self.readings.clock
        by_slots = (ends - begins + 1) * tick
        if self.has_coarse_times:
            return by_slots
        # A row logged between two steps has a slot of its own, but no reading was due in it.
        opens, closes = np.isin(begins, self.readings.starts), np.isin(ends, self.readings.starts)
        return np.minimum(by_slots, clock[ends - closes] - clock[begins - 1 + opens] + tick * opens + tick * closes)

    def _stride(self, slots: np.ndarray) -> int:
        """The usual number of steps between a sensor's readings, where they come regularly; otherwise 1."""
        steps = np.diff(slots)[np.diff(self.segment[slots]) == 0]
        if len(steps) < 3:
            return 1
        usual = find_tick(steps)
        if usual > 1 and np.mean(np.abs(steps / usual - np.maximum(np.round(steps / usual), 1)) <= 0.1) >= 0.9:
            return usual
        # Readings can also come in a repeating pattern, such as at 10 and 20 minutes past each hour.
        pairs = steps[1:] + steps[:-1]
        if len(pairs) < 10:
            return 1
        cycle = int(np.median(pairs))
        return int(np.median(np.maximum(steps[1:], steps[:-1]))) if cycle > 2 and np.mean(pairs == cycle) >= 0.8 else 1

    def describe_suspects(self, found: np.ndarray | None, first_slot: int, channel: int) -> dict[str, Any]:
        if found is None:
            return {"count": 0, "kinds": {}, "first": []}
        counts = np.bincount(found, minlength=len(faults.KINDS))
        begins, ends = segments.runs(found > 0, np.array([0, len(found)]))
        first = [
            {
                **self.place(first_slot + begin),
                "kind": faults.KINDS[found[begin]],
                "steps": int(end - begin),
                "value": float(np.nan_to_num(self.readings.values[first_slot + begin, channel])),
            }
            for begin, end in zip(begins[:_MOST_LISTED], ends, strict=False)
        ]
        kinds = {kind: int(count) for kind, count in zip(faults.KINDS[1:], counts[1:], strict=True) if count}
        return {"count": int(counts[1:].sum()), "kinds": kinds, "first": first}
