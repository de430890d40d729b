"""Causal downsampling with a minimum-phase low-pass filter (SHIE-RCFT paper, appendix E)."""

from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

from gapless.errors import GaplessError
from gapless.table import frames
from gapless.table.learning import duration, learn_schema

FACTOR = 30  # the fine grid has this many ticks in an output step, as in the paper
_MOST_TICKS = 200_000_000


@cache
def minimum_phase_taps() -> np.ndarray:
    """501 taps with unit gain at 0 Hz, from a 1001-tap equiripple design that passes 1/30 of the band."""
    linear = signal.remez(1001, [0, 0.033, 0.042, 1], [1, 0], fs=2)
    taps = signal.minimum_phase(linear, method="hilbert")
    return taps / taps.sum()


def _filtered(clock: np.ndarray, column: np.ndarray, outputs: np.ndarray, step: int, patience: int) -> np.ndarray:
    seen = ~np.isnan(column)
    clock, column = clock[seen], column[seen]
    if not len(clock):
        return np.full(len(outputs), np.nan)
    fine = outputs[0] + (np.arange(1 - FACTOR, (len(outputs) - 1) * FACTOR + 1) * (step / FACTOR)).astype(np.int64)
    # The paper interpolates onto the fine grid, which reads the next sample. Holding the last one is causal, and
    # averaging those that share a tick keeps faster sensors from aliasing.
    count = np.searchsorted(clock, fine, side="right")
    offsets = column - column[0]
    fresh = np.diff(count, prepend=0)
    sums = np.diff(np.concatenate([[0], np.cumsum(offsets)])[count], prepend=0)
    held = np.where(fresh > 0, sums / np.maximum(fresh, 1), offsets[np.maximum(count - 1, 0)])
    smooth = signal.upfirdn(minimum_phase_taps(), held[FACTOR - 1 :], down=FACTOR)[: len(outputs)] + column[0]
    latest = count[FACTOR - 1 :: FACTOR] - 1
    return np.where((latest >= 0) & (outputs - clock[latest] <= patience), smooth, np.nan)


def downsample(table: Any, step: str | timedelta, *, time: str | None = None, series: str | None = None) -> Any:
    """The numeric columns on a grid of `step`, each value from earlier readings only.

    A cell is NaN where its sensor has been silent for over two steps (or two rows, where those are longer).
    """
    frame = frames.to_pandas(table)
    schema = learn_schema(frame, time=time, series=series)
    if schema.time is None or schema.time_kind != "date":
        raise GaplessError("downsampling needs a column of dates; name it with time=")
    length = duration(step)
    times = frames.time_column(frame, schema.time)
    clock, values = frames.clock_of(times, schema.utc_offset), frames.to_values(frame, schema.sensors, {})
    codes, names = frames.series_codes(frame, schema.series)
    order = np.lexsort((clock, codes))
    parts = []
    for name, rows in zip(names, np.split(order, np.flatnonzero(np.diff(codes[order])) + 1), strict=True):
        first, last = clock[rows[[0, -1]]]
        if (last - first) / length * FACTOR > _MOST_TICKS:
            raise GaplessError(f"over {_MOST_TICKS // FACTOR:,} steps of {step} in one series; choose a coarser step")
        outputs = np.arange(first, last + 1, length)
        part = {schema.time: times.iloc[rows[0]] + pd.to_timedelta(outputs - first)}
        if schema.series:
            part[schema.series] = name
        for sensor, column in zip(schema.sensors, values[rows].T, strict=True):
            part[sensor] = _filtered(clock[rows], column, outputs, length, 2 * max(length, schema.tick))
        parts.append(pd.DataFrame(part))
    return frames.like(pd.concat(parts, ignore_index=True), table)
