"""Working out a table's schema: column roles, the time grid and the groups."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from gapless.errors import GaplessError, listed
from gapless.table import frames
from gapless.table.clock import find_tick, spell
from gapless.table.grouping import find_groups
from gapless.table.schema import SECOND, Schema, TimeKind, level_name

MOST_LEVELS = 64  # text with more distinct values is a note or an id, not an input

Names = str | Iterable[str] | None


def as_names(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]


def duration(given: str | float | timedelta, role: str = "step") -> int:
    """Nanoseconds in a duration such as "500ms", "15min" or "4d". A bare number is seconds."""
    text = str(given).strip()
    try:
        bare = text.replace(".", "", 1).isdigit()
        spelt = f"{text}s" if bare else text if text[:1].isdigit() else f"1{text}"
        length = pd.Timedelta(given if isinstance(given, timedelta) else spelt.lower().replace("d", "D")).value
    except (ValueError, OverflowError):
        length = 0
    if length <= 0:
        raise GaplessError(f"{role} {given!r} is not a positive duration; write it as 500ms, 30s, 15min, 6h or 4d")
    return int(length)


def learn_schema(
    frame: pd.DataFrame,
    *,
    time: str | None = None,
    series: str | None = None,
    step: str | float | timedelta | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    inputs: Names = None,
    ignore: Names = None,
    bounds: Mapping[str, Sequence[float | None]] | None = None,
    hold: Names = None,
    besides: Sequence[str] = (),
) -> Schema:
    """The schema of `frame`, whose `besides` columns are no inputs. What the reader understood supplies defaults."""
    if not len(frame):
        raise GaplessError("the table has no rows; give it some readings")
    read = frame.attrs.get("gapless", {})
    for role, names in (("input", inputs), ("ignored", ignore), ("hold", hold), ("bounds", bounds)):
        frames.require(frame, as_names(names), role)
    time = time or _still_there(frame, read.get("time")) or _find_time(frame)
    series = series or _still_there(frame, read.get("series"))
    chosen = as_names(inputs) or [name for name in read.get("inputs") or () if name in frame.columns]
    left_out = {time, series, *besides, *as_names(ignore), *(() if chosen else read.get("ignore") or ())}
    sensors, categories = _sort_inputs(
        frame, [name for name in chosen or frame.columns if name not in left_out], chosen
    )
    columns = [*sensors, *categories]
    if not columns:
        raise GaplessError(f"the table has no sensor column to read, only {listed(frame.columns)}; add one")
    time_kind, utc_offset, tick, patch = _grid(frame, time, series, step)
    sample = frames.to_values(frame.iloc[:: len(frame) // 2000 + 1], sensors, categories)
    return Schema(
        sensors=sensors,
        categories=categories,
        time=time,
        time_kind=time_kind,
        series=series,
        tick=tick,
        patch=patch,
        utc_offset=utc_offset,
        groups=find_groups(columns, sample, groups),
        markers={name: list(found) for name, found in dict(read.get("markers") or {}).items() if name in columns},
        date_order=read.get("date_order"),
        hold=[name for name in as_names(read.get("hold") if hold is None else hold) if name in columns],
        bounds={
            str(name): _limits(name, pair) for name, pair in {**(read.get("bounds") or {}), **(bounds or {})}.items()
        },
    )


def _still_there(frame: pd.DataFrame, name: str | None) -> str | None:
    return name if name in frame.columns else None


def _find_time(frame: pd.DataFrame) -> str | None:
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    dates = [name for name, kind in kinds.items() if kind == "M"]
    if not dates and frame.index.dtype.kind in "Mm":
        return str(frame.index.name or "time")
    if not dates and isinstance(frame.index, pd.MultiIndex):
        dates = [name for name, dtype in frame.index.dtypes.items() if dtype.kind == "M"]
    dates = dates or [name for name, kind in kinds.items() if kind == "O" and frames.looks_like_dates(frame[name])]
    dates = dates or [name for name, kind in kinds.items() if kind == "m"]
    if len(dates) > 1 and set(dates) <= kinds.keys():
        return max(dates, key=lambda name: frame[name].nunique())
    return dates[0] if dates else None


def _sort_inputs(frame: pd.DataFrame, names: list[str], chosen: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    sensors, categories = [], {}
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    for name in names:
        if kinds[name] in "biuf" or frames.is_numeric(frame[name]):
            frames.numbers(frame[name])  # refuses text and infinities while row numbers are still the caller's
            sensors.append(name)
        elif kinds[name] not in "Mm":
            levels = sorted({level_name(value) for value in frame[name].dropna().unique().tolist()})
            if len(levels) <= MOST_LEVELS and (name in chosen or 1 < len(levels) <= frame[name].count() / 2):
                categories[name] = levels
            elif name in chosen:
                raise GaplessError(f"input {name!r} has {len(levels)} distinct texts, over {MOST_LEVELS}; leave it out")
    return sensors, categories


def _grid(
    frame: pd.DataFrame, time: str | None, series: str | None, step: Any
) -> tuple[TimeKind, int | None, int, int]:
    codes, _ = frames.series_codes(frame, series)
    if time is None:
        if step is not None:
            raise GaplessError(f"step={step!r} needs times, and the table has none; name the column with time=")
        return "none", None, SECOND, 1
    times = frames.time_column(frame, time)
    kind, utc_offset = frames.describe_time(times)
    clock = frames.clock_of(times, utc_offset)
    order = np.lexsort((clock, codes))
    differences = np.diff(clock[order])[np.diff(codes[order]) == 0]
    if series is None and len(differences) >= 10 and np.mean(differences == 0) > 0.3:
        _refuse_mixed_series(frame, clock)
    tick = find_tick(differences)
    if step is None:
        return kind, utc_offset, tick, 1
    wanted = duration(step)
    patch = max(1, round(wanted / tick))
    if patch > len(frame):
        raise GaplessError(f"step {step!r} is longer than the table's {len(frame)} rows of {spell(tick)}; shorten it")
    return kind, utc_offset, wanted // patch, patch


def _refuse_mixed_series(frame: pd.DataFrame, clock: np.ndarray) -> None:
    """Times that repeat all through a table, once for each value of some column, are several recordings."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind in "fMm" or frame[name].nunique() > len(frame) / 2:
            continue
        if pd.DataFrame({"series": frame[name].to_numpy(), "time": clock}).duplicated().mean() < 0.01:
            raise GaplessError(f"each time repeats, once for each {name!r}; say series={name!r} (--series {name})")


def _limits(name: str, pair: Any) -> list[float | None]:
    try:
        low, high = (None if limit is None or np.isinf(limit) else float(limit) for limit in pair)
    except (TypeError, ValueError):
        raise GaplessError(f"bounds for {name!r} are {pair!r}; give (low, high), with None for no limit") from None
    if low is not None and high is not None and low >= high:
        raise GaplessError(f"bounds for {name!r} run from {low} down to {high}; give the low one first")
    return [low, high]
