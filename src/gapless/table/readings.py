"""A table's rows laid on a regular grid, where absent rows are empty slots."""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from gapless.errors import GaplessError, GaplessWarning, listed
from gapless.table import frames
from gapless.table.clock import clocks_went_back, spell, ticks_between
from gapless.table.schema import HOUR, Schema

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 500_000_000  # 4 GB of float64


@dataclass(frozen=True)
class Readings:
    """Segments laid end to end. A segment is a stretch of one series with no long break; every row has its own slot."""

    values: np.ndarray  # [slot, channel] float64, NaN where missing
    clock: np.ndarray  # [slot] int64 nanoseconds; inserted slots are spread evenly between their neighbours
    starts: np.ndarray  # [segment + 1] the first slot of each segment, then the slot count
    series_of_segment: np.ndarray  # [segment] index into `series_names`; a series' segments are adjacent, in time order
    series_names: "pd.Index"
    slot_of_row: np.ndarray  # [row], in the table's own row order

    @property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def segment_of_slot(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def segments(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.starts.tolist())]

    def on_grid(self, by_row: np.ndarray) -> np.ndarray:
        """Spread `[row, ...]` numbers over the slots, with NaN in the inserted ones."""
        return _spread(by_row, self.slot_of_row, len(self.clock))


def _spread(by_row: np.ndarray, slot_of_row: np.ndarray, slots: int) -> np.ndarray:
    grid = np.full((slots, *by_row.shape[1:]), np.nan)
    grid[slot_of_row] = by_row
    return grid


def order_rows(series: np.ndarray, clock: np.ndarray, tick: int) -> np.ndarray:
    """Row numbers by series, then time. A zoneless hour that the clocks repeat stays in the order given."""
    order = np.argsort(series, kind="stable")
    times, same_series = clock[order], np.diff(series[order]) == 0
    backward = np.flatnonzero((np.diff(times) < 0) & same_series)
    if not len(backward):
        return order
    folds = backward[clocks_went_back(times[backward], times[backward + 1], tick)]
    if len(folds) < len(backward) / 2:  # the rows are shuffled, so a jump of an hour is chance
        folds = folds[:0]
    unfolded = times + HOUR * np.searchsorted(folds, np.arange(len(times)))
    return order[np.lexsort((unfolded, series[order]))]


def to_readings(frame: "pd.DataFrame", schema: Schema, longest_gap: int = 1000) -> Readings:
    """Grid a table. More than `longest_gap` absent ticks in a row are not inserted: they start a new segment."""
    if not len(frame):
        raise GaplessError("the table has no rows; give at least one")
    _check_columns(frame, schema)
    series, names = frames.series_codes(frame, schema.series)
    if schema.time is None:
        order = np.argsort(series, kind="stable")
        times = (np.arange(len(frame)) - np.searchsorted(series[order], series[order])) * schema.tick
    else:
        times = frames.clock_of(frames.time_column(frame, schema.time), schema.utc_offset)
        order = order_rows(series, times, schema.tick)
        times = times[order]
    series = series[order]

    advance = ticks_between(np.diff(times), schema.tick)
    breaks = (np.diff(series) != 0) | (advance - 1 > longest_gap)
    advance[breaks] = 1
    slots = np.concatenate([[0], np.cumsum(advance)])
    count = int(slots[-1]) + 1
    if count * len(schema.columns) > MOST_CELLS:
        raise GaplessError(
            f"{count:,} steps of {spell(schema.tick)} by {len(schema.columns):,} columns is over the limit of "
            f"{MOST_CELLS:,} cells; split the table, or choose a coarser step"
        )
    slot_of_row = np.empty(len(frame), np.int64)
    slot_of_row[order] = slots
    first_rows = np.concatenate([[0], np.flatnonzero(breaks) + 1])

    values = _spread(frames.to_values(frame, schema.sensors, schema.categories), slot_of_row, count)
    for name in schema.hold:
        _hold(values[:, schema.columns.index(name)], slots[np.searchsorted(series, np.arange(len(names)))])
    spans = np.append(advance, 1)
    strides = np.append(np.diff(times) // advance, 0)
    clock = np.repeat(times, spans) + (np.arange(count) - np.repeat(slots, spans)) * np.repeat(strides, spans)
    return Readings(values, clock, np.append(slots[first_rows], count), series[first_rows], names, slot_of_row)


def _check_columns(frame: "pd.DataFrame", schema: Schema) -> None:
    present = set(frame.columns)
    absent = [name for name in schema.columns if name not in present]
    if len(absent) == len(schema.columns):
        raise GaplessError(f"the table has none of the model's inputs; give it some of {listed(absent)}")
    if absent:
        warnings.warn(f"no column {listed(absent)} in the table: counted as missing", GaplessWarning, stacklevel=4)


def _hold(column: np.ndarray, series_starts: np.ndarray) -> None:
    """Carry each value forward in place, within its series."""
    source = np.where(np.isnan(column), 0, np.arange(len(column)))
    source[series_starts] = series_starts
    column[:] = column[np.maximum.accumulate(source)]
