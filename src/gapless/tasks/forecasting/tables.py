"""Look-backs out of the user's table, and forecasts back into one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gapless.errors import GaplessError, listed
from gapless.linear.forecast_history import Track
from gapless.linear.segments import Array
from gapless.runtime.forecast import Forecast, ForecastEngine
from gapless.table import frames
from gapless.table.clock import number_unit, spell
from gapless.table.readings import Readings, to_readings
from gapless.table.schema import DAY, Schema

_MONTH = 30.436875 * DAY


@dataclass(frozen=True)
class Request:
    """One look-back for each series, in the form that `ForecastEngine.forecast` takes."""

    values: Array
    clock: Array
    future: Array | None
    rows: Array  # of the table, where each look-back ends
    series_names: pd.Index


def grid(frame: pd.DataFrame, engine: ForecastEngine) -> tuple[Readings, Track]:
    schema, layout = engine.schema, engine.layout
    readings = to_readings(frame, schema, longest_gap=(layout.lookback + layout.horizon) * schema.patch)
    return readings, Track(readings.clock, readings.starts, schema.tick)


def cut_lookbacks(readings: Readings, track: Track, origins: Array, engine: ForecastEngine) -> tuple[Array, Array]:
    past = np.arange(1 - engine.layout.lookback * engine.schema.patch, 1)
    return track.cut(readings.values, origins, past), track.times(origins, past)


def to_request(frame: pd.DataFrame, future: pd.DataFrame | None, engine: ForecastEngine) -> Request:
    """A look-back ends on its series' last row or, where the table goes on with covariates, on the last reading."""
    if future is not None and not engine.known:
        raise GaplessError("this model has no covariates known ahead; leave `future` out, or fit with `known`")
    readings, track = grid(frame, engine)
    count = len(readings.series_names)
    series_of_slot = readings.series_of_segment[readings.segment_of_slot]
    origins = np.searchsorted(series_of_slot, np.arange(count), side="right") - 1
    ahead = None
    if engine.known and future is None:
        sensors = [engine.schema.columns[column] for column in engine.layout.sensors]
        sensed = readings.on_grid(~np.isnan(frames.to_values(frame, sensors, {})).all(1)) == 1  # before any holding
        last = np.maximum.accumulate(np.where(sensed, np.arange(len(sensed)), 0))[origins]
        origins = np.where(sensed[last] & (series_of_slot[last] == np.arange(count)), last, origins)
        leads = np.arange(1, engine.layout.horizon * engine.schema.patch + 1)
        ahead = track.cut(readings.values[:, engine.layout.known], origins, leads)
        _check_reach(track.limits[1][origins] - origins, readings.series_names, engine)
    elif future is not None:
        ahead = _align(future, readings, origins, engine)
    row_of_slot = np.empty(len(readings.clock), np.int64)
    row_of_slot[readings.slot_of_row] = np.arange(len(frame))
    return Request(*cut_lookbacks(readings, track, origins, engine), ahead, row_of_slot[origins], readings.series_names)


def _align(future: pd.DataFrame, history: Readings, origins: Array, engine: ForecastEngine) -> Array:
    """`[series, tick, known]`. A table without the series column serves every series."""
    schema, ticks = engine.schema, engine.layout.horizon * engine.schema.patch
    frames.require(future, engine.known, "known")
    if schema.series not in (*future.columns, *future.index.names):
        schema = replace(schema, series=None)
    numbers = [name for name in engine.known if name in schema.sensors]
    categories = {name: levels for name, levels in schema.categories.items() if name in engine.known}
    held = [name for name in schema.hold if name in engine.known]
    schema = replace(schema, sensors=numbers, categories=categories, hold=held)
    given = to_readings(future, schema, longest_gap=ticks)
    values = given.values[:, [schema.columns.index(name) for name in engine.known]]
    codes = np.arange(len(given.series_names))
    bounds = given.starts[np.searchsorted(given.series_of_segment, np.append(codes, len(codes)))]
    sources = given.series_names.get_indexer(history.series_names) if schema.series else np.zeros(len(origins), int)
    ahead, reach = np.full((len(origins), ticks, len(engine.known)), np.nan), np.zeros(len(origins), np.int64)
    for series in np.flatnonzero(sources >= 0):
        slots = slice(*bounds[sources[series] :][:2])
        start = history.clock[origins[series]] if schema.time else -schema.tick
        leads = (given.clock[slots] - start + schema.tick // 2) // schema.tick
        inside = (leads >= 1) & (leads <= ticks)
        ahead[series, leads[inside] - 1] = values[slots][inside]
        reach[series] = leads.max() if inside.any() else 0
    _check_reach(reach, history.series_names, engine)
    return ahead


def _check_reach(reach: Array, names: pd.Index, engine: ForecastEngine) -> None:
    ticks = engine.layout.horizon * engine.schema.patch
    if (reach < ticks).any():
        which = f" for series {names[reach.argmin()]!s}" if engine.schema.series else ""
        unit = "rows" if engine.schema.time is None else f"steps of {spell(engine.schema.tick)}"
        raise GaplessError(
            f"the forecast needs {listed(engine.known)} for the next {ticks:,} {unit} and has {reach.min():,}{which}; "
            "give them as `future` (--future), or as last rows whose other columns are empty"
        )


def to_frame(forecast: Forecast, request: Request, frame: pd.DataFrame, engine: ForecastEngine) -> pd.DataFrame:
    schema, horizon = engine.schema, engine.layout.horizon
    result = pd.DataFrame(np.stack(forecast, -1).reshape(-1, len(engine.columns)), columns=engine.columns)
    leads = np.tile(np.arange(1, horizon + 1), len(request.rows))
    if schema.series:
        result.insert(0, schema.series, request.series_names.repeat(horizon))
    if schema.time:
        last = pd.Index(frames.time_column(frame, schema.time)).take(request.rows.repeat(horizon))
        result.insert(0, schema.time, _later(last, leads, schema))
    elif "step" not in result.columns:
        result.insert(0, "step", leads)
    return result


def _later(times: pd.Index, leads: Array, schema: Schema) -> pd.Index:
    """Each time moved on by its lead, in the column's own type. Days and months follow the calendar."""
    if times.dtype.kind in "iuf":
        unit = number_unit(np.abs(times).max())
        whole = times.dtype.kind != "f" and schema.step % unit == 0
        return times + leads * (schema.step // unit) if whole else (times + leads * (schema.step / unit)).round(9)
    months = round(schema.step / _MONTH)
    if times.dtype.kind == "M" and months and abs(schema.step / months - _MONTH) < 0.6 * DAY:
        shifts = (
            pd.offsets.MonthEnd(n) if times.is_month_end.all() else pd.DateOffset(months=n) for n in leads * months
        )
        return pd.DatetimeIndex([time + shift for time, shift in zip(times, shifts, strict=True)])
    moves = (leads * schema.step).astype("m8[ns]")
    if schema.step % (size := int(np.timedelta64(1, times.unit) / np.timedelta64(1, "ns"))) == 0:
        moves = (leads * (schema.step // size)).astype(f"m8[{times.unit}]")
    if getattr(times, "tz", None) is not None and schema.step % DAY == 0:
        local = times.tz_localize(None) + moves
        return local.tz_localize(times.tz, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward")
    return times + moves
