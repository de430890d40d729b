"""Put filled values into the caller's table, leaving every other cell as it was."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gapless.errors import GaplessError, listed
from gapless.linear.segments import Array
from gapless.table import frames
from gapless.table.clock import number_unit
from gapless.table.readings import Readings
from gapless.table.schema import DAY, SECOND, Schema

SUFFIXES = ("_lower", "_upper", "_filled")


def with_absent_rows(
    frame: pd.DataFrame, schema: Schema, readings: Readings, slots: Array
) -> tuple[pd.DataFrame, Array]:
    """`frame` with an empty row for each of `slots`, and the slot of every row. Its own rows keep their order."""
    if not len(slots) or schema.time is None:
        return frame, readings.slot_of_row
    by_slot = np.argsort(readings.slot_of_row)
    previous = by_slot[np.searchsorted(readings.slot_of_row[by_slot], slots) - 1]
    source, slot_of_row = np.append(np.arange(len(frame)), previous), np.append(readings.slot_of_row, slots)
    clock = readings.clock[slot_of_row]
    steps = np.diff(clock[: len(frame)])
    if (steps >= 0).all() or (steps <= 0).all():
        order = np.argsort(clock if (steps >= 0).all() else -clock, kind="stable")
    else:
        order = np.lexsort((slot_of_row * (1 if np.median(steps) >= 0 else -1), source))
    source, slot_of_row, new = source[order], slot_of_row[order], order >= len(frame)

    keys = [name for name in (schema.time, schema.series) if name is not None]
    in_index = [name for name in keys if name not in frame.columns]
    flat = frame.reset_index(names=None if len(frame.index.names) > 1 else in_index) if in_index else frame
    later = (readings.clock[slot_of_row] - readings.clock[readings.slot_of_row[source]])[new]
    taken = np.where(new, -1, source)
    result = pd.DataFrame(
        {
            name: flat[name].array.take(source) if name in keys else _nullable(flat[name]).take(taken, allow_fill=True)
            for name in flat.columns
        }
    )
    result[schema.time] = _moved_on(result[schema.time], new, later, schema)
    if in_index:
        result = result.set_index(list(flat.columns[: frame.index.nlevels])).rename_axis(frame.index.names)
    result.attrs = frame.attrs
    return result, slot_of_row


def _nullable(column: pd.Series) -> pd.api.extensions.ExtensionArray:
    """Whole numbers that can hold a blank without turning into floats."""
    return (
        pd.array(column.to_numpy())
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu"
        else column.array
    )


def _moved_on(times: pd.Series, new: Array, later: Array, schema: Schema) -> pd.Series:
    """Add `later` nanoseconds to the `new` times, no more finely than the table writes its own."""
    if times.dtype.kind in "iuf":
        moved, step = times.to_numpy(copy=True), later / number_unit(float(times.abs().max()))
        moved[new] = (
            (moved[new] + step).round(9) if times.dtype.kind == "f" else moved[new] + step.round().astype(moved.dtype)
        )
        return pd.Series(moved)
    parsed = frames.time_column(times.to_frame("time"), "time")
    clock = frames.clock_of(parsed, None)
    grain = next(
        size for size in (DAY, 60 * SECOND, SECOND, 10**6, 1000, 1) if size <= schema.tick and not (clock % size).any()
    )
    shift = np.zeros(len(times), np.int64)
    shift[new] = (later + grain // 2) // grain * grain
    moved = parsed + pd.Series(shift.astype("m8[ns]"))
    if times.dtype.kind in "Mm":
        return moved.astype(times.dtype)
    example = times.iloc[0]
    if isinstance(example, str):
        separator = example[10:11] or "T"
        spelt = [time.isoformat(separator) if len(example) > 10 else str(time.date()) for time in moved[new]]
    else:
        spelt = [time.to_pydatetime() if hasattr(example, "hour") else time.date() for time in moved[new]]
    times = times.copy()
    times[new] = spelt
    return times


def check_room_for_intervals(frame: pd.DataFrame, names: Iterable[str]) -> None:
    if taken := [name + suffix for name in names for suffix in SUFFIXES if name + suffix in frame.columns]:
        raise GaplessError(
            f"the table already has the column {listed(taken)}, which intervals would overwrite; drop it"
        )


def with_values(column: pd.Series, rows: Array, values: Array, original: object) -> pd.Series:
    """`column` with `values` in `rows`, and in its `original` type wherever that can hold them."""
    kind = column.dtype.kind
    if kind in "biu":
        values = values > 0.5 if kind == "b" else values.round()
    if isinstance(column.dtype, np.dtype) and kind in "biuf":
        cells = column.to_numpy(copy=True)
        cells[rows] = values
    else:
        cells = column.array.copy() if kind in "biuf" else column.to_numpy(object, copy=True)
        cells[rows] = pd.array(values).astype(column.dtype) if kind in "biuf" else values
    result = pd.Series(cells, index=column.index, dtype=cells.dtype, copy=False)
    return result.astype(original) if kind in "biu" and not result.hasnans else result


def interval_columns(name: str, column: pd.Series, rows: Array, bounds: Array) -> dict[str, Array]:
    """A reading is its own lower and upper bound."""
    values = frames.numbers(column)
    lower, upper, filled = values.copy(), values.copy(), np.zeros(len(values), bool)
    lower[rows], upper[rows], filled[rows] = (
        np.minimum(bounds[0], values[rows]),
        np.maximum(bounds[1], values[rows]),
        True,
    )
    return {name + suffix: x for suffix, x in zip(SUFFIXES, (lower, upper, filled), strict=True)}


def assemble(frame: pd.DataFrame, changed: dict[str, pd.Series], added: dict[str, Array]) -> pd.DataFrame:
    columns = {name: changed.get(name, frame[name]).reset_index(drop=True) for name in frame.columns}
    result = pd.DataFrame(columns | added).set_axis(frame.index)
    result.columns.name, result.attrs = frame.columns.name, frame.attrs
    return result
