"""One column of times from the columns that hold its parts."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gapless.errors import GaplessError, listed
from gapless.files import dates, stamps, zones
from gapless.files.cells import as_text, distinct, is_text, sample
from gapless.files.dates import NO_TIME
from gapless.files.settings import Settings
from gapless.files.stamps import Parsed
from gapless.files.timeparts import EPOCH_UNITS, Parts
from gapless.table.schema import DAY, HOUR, SECOND

EXCEL_EPOCH = -25569 * DAY
UNITS = {"hour": HOUR, "minute": 60 * SECOND, "second": SECOND, "millisecond": SECOND // 1000}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")


@dataclass(frozen=True)
class Spelling:
    """How a file writes its times."""

    parts: Parts
    zone: dt.tzinfo | None = None
    order: str | None = None
    has_hour_24: bool = False
    pattern: str | None = None  # the user's own strptime format


def read_times(
    table: pa.Table, parts: Parts, settings: Settings, header: str, notes: list[str]
) -> tuple[pa.Array, Spelling]:
    """The time of each row, null where it is unreadable. `header` is the text above the time columns."""
    columns = {role: table[name] for role, name in parts.items()}
    if "number" in parts:
        notes.append(f"time: {parts['number']!r} counts from a start that the file does not give")
        values = _numbers(columns["number"])
        is_whole = bool((np.nan_to_num(values) % 1 == 0).all())
        return pa.array(values, from_pandas=True).cast(pa.int64() if is_whole else pa.float64()), Spelling(parts)
    if parts.keys() == {"stamp"} and (ready := _standard(columns["stamp"])) is not None:
        zone = getattr(pd.array([], ready.type.to_pandas_dtype()), "tz", None)
        if zone is None and (zone := zones.zone_in_header(parts["stamp"])) is not None and not settings.timezone:
            ready = _stamped(np.asarray(ready.cast(pa.timestamp("ns")).cast(pa.int64()).fill_null(NO_TIME)), zone, True)
        return ready, Spelling(parts, zone if ready.type.tz else None)

    parsed = _parse(columns, parts, settings.date_order or dates.hinted_order(header), settings.time_format)
    if "zone" in parts:
        parsed = replace(parsed, zones=as_text(columns["zone"]))
    if parsed.zones is not None and (zoned := _instants(parsed)) is not None:
        instants, zone = zoned
        times = _stamped(instants, zone)
    elif parts.keys() & EPOCH_UNITS.keys():
        zone = dt.UTC
        times = _stamped(parsed.wall, zone)
    else:
        zone = None if settings.timezone else zones.zone_in_header(" ".join(parts.values()))
        times = _stamped(parsed.wall, zone, is_wall=True)
    if remarks := _remarks(parts, parsed.order, zone):
        notes.append(f"time: {listed(parts.values())}, {remarks}")
    elif len(parts) > 1:
        notes.append(f"time: {listed(parts.values())}")
    return times, Spelling(parts, zone, parsed.order, parsed.has_hour_24, settings.time_format)


def _remarks(parts: Parts, order: str | None, zone: dt.tzinfo | None) -> str:
    remarks = [f"as epoch {role}" for role in parts if role in EPOCH_UNITS]
    remarks += ["as spreadsheet day numbers"] * ("excel" in parts)
    remarks += ["with no date, so counted from 1970-01-01"] * (parts.keys() == {"clock"})
    remarks += [dates.ORDER_NAMES[order]] if order else []
    remarks += [f"shown in {zone}"] if zone else []
    return ", ".join(remarks)


def _standard(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Times that are typed already or in ISO 8601, which Arrow converts by itself."""
    if pa.types.is_timestamp(column.type):
        return _finest(column, column.type.tz)
    if pa.types.is_date(column.type):
        return column.cast(pa.timestamp("us"))
    found = [_ISO.fullmatch(cell) for cell in sample(column)] if is_text(column) else []
    if not found or not all(found):
        return None
    try:
        is_zoned = any(match and match.group(1) for match in found)
        times = _finest(column.cast(pa.timestamp("ns", "UTC" if is_zoned else None)), "UTC" if is_zoned else None)
    except pa.ArrowInvalid:
        return None
    if not is_zoned or all(match and match.group(1) == "Z" for match in found):
        return times
    # The instants are settled; a few thousand offsets are enough to pick the zone to show them in.
    probes = stamps.parse_stamps(column.take(np.arange(0, len(column), len(column) // 5000 + 1)), "", None)
    zoned = _instants(probes)
    return times.cast(pa.timestamp(times.type.unit, zoned[1])) if zoned else times


def _finest(times: pa.ChunkedArray | pa.Array, zone: dt.tzinfo | str | None) -> pa.ChunkedArray:
    """Microseconds, which is the unit that pandas prefers, unless digits would be lost."""
    try:
        return times.cast(pa.timestamp("us", zone))
    except pa.ArrowInvalid:
        return times.cast(pa.timestamp("ns", zone))


def _stamped(clock: np.ndarray, zone: dt.tzinfo | None, is_wall: bool = False) -> pa.Array:
    offset = zone.utcoffset(None) if zone and is_wall else None
    shifted = clock - pd.Timedelta(offset).value if offset else clock
    return _finest(pa.array(shifted, pa.timestamp("ns", zone), mask=clock == NO_TIME), zone)


def _instants(parsed: Parsed) -> tuple[np.ndarray, dt.tzinfo] | None:
    """Nanoseconds of UTC, and the zone to show them in. None where the file's zone means nothing sure."""
    values, places = distinct(parsed.zones)
    timed = parsed.wall != NO_TIME
    spellings = [*(value.strip().upper() for value in values.to_pylist()), ""]
    used = np.unique(places[timed])
    if not len(used) or not zones.is_sure(sorted({spellings[at] for at in used})):
        return None
    if len(used) > 8 and all(re.fullmatch(r"-\d\d?:\d\d", spellings[at]) for at in used):
        return None  # these are the ends of intervals, as in 10:00-10:15
    known = np.zeros(len(spellings), np.int64)
    for at in used:
        if (offset := zones.offset_of(spellings[at])) is None:
            row = int((timed & (places == at)).argmax())
            fault = f"the unknown zone {spellings[at]!r}" if spellings[at] else "no zone, though other rows have one"
            raise GaplessError(f"the time of data row {row + 1:,} has {fault}; give every row an offset such as +01:00")
        known[at] = offset
    instants = np.where(timed, parsed.wall - known[places], NO_TIME)
    return instants, zones.zone_with(instants[timed], known[places][timed])


def _parse(columns: dict[str, pa.ChunkedArray], parts: Parts, order: str | None, pattern: str | None) -> Parsed:
    if "text0" in columns:
        return _formatted([column for role, column in columns.items() if role.startswith("text")], str(pattern))
    if columns.keys() == {"clock"}:
        return _undated(stamps.parse_clocks(columns["clock"]))
    if "stamp" in columns:
        parsed = stamps.parse_stamps(columns["stamp"], parts["stamp"], order, len(columns.keys() - {"zone"}) > 1)
    elif "year" in columns:
        parsed = Parsed(_calendar(columns))
    else:
        role = next(iter(columns))
        parsed = Parsed(_excel(columns[role]) if role == "excel" else _epoch(columns[role], EPOCH_UNITS[role]))
    if "clock" in columns:
        parsed = stamps.joined(parsed, stamps.parse_clocks(columns["clock"]))
    elif "digits" in columns:
        parsed = stamps.joined(parsed, _digits(columns["digits"]))
    for role in (role for role in UNITS if role in columns):
        values = _numbers(columns[role])
        most = {"hour": 24, "millisecond": 999}.get(role, 60)
        part = Parsed(_scaled(np.where((values >= 0) & (values <= most), values, np.nan), UNITS[role]))
        is_late = parsed.has_hour_24 or (role == "hour" and bool((values == 24).any()))
        parsed = replace(stamps.joined(parsed, part), has_hour_24=is_late)
    return parsed


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """As float64, with NaN for anything that is no number."""
    try:
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        text = pc.replace_substring(as_text(column), ",", ".")
        is_number = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        return np.asarray(pc.if_else(is_number, text, None).cast(pa.float64()))


def _scaled(values: np.ndarray, unit: int, grain: int = 1000) -> np.ndarray:
    """Counts of a unit as nanoseconds, rounded to the grain that a float can be trusted to."""
    usable = np.abs(values) < 9e18 / unit
    values = np.where(usable, values, 0)
    whole = np.floor(values)
    rest = np.round((values - whole) * unit / grain).astype(np.int64) * grain
    return np.where(usable, whole.astype(np.int64) * unit + rest, NO_TIME)


def _epoch(column: pa.ChunkedArray, unit: int) -> np.ndarray:
    if unit == 1:  # more digits than a float holds
        try:
            return np.asarray(column.cast(pa.int64()).fill_null(NO_TIME))
        except pa.ArrowInvalid:
            pass
    return _scaled(_numbers(column), unit)


def _excel(column: pa.ChunkedArray) -> np.ndarray:
    days = _numbers(column) + EXCEL_EPOCH // DAY
    return _day_fractions(days)


def _day_fractions(days: np.ndarray) -> np.ndarray:
    """Days are printed with few decimals, so take the coarsest round time that all of them are near."""
    known = days[~np.isnan(days)]
    decimals = next((count for count in range(3, 10) if np.allclose(known, known.round(count), 0, 1e-10)), 10)
    error = 0.51 * 10.0**-decimals * DAY + 10**4
    for grain in (60 * SECOND, SECOND):
        steps = known * (DAY // grain)
        if np.all(np.abs(steps - steps.round()) * grain <= error):
            return _scaled(days, DAY, grain)
    return _scaled(days, DAY, SECOND // 1000)


def _calendar(columns: dict[str, pa.ChunkedArray]) -> np.ndarray:
    def whole(role: str) -> np.ndarray:
        if role not in columns:
            return np.ones(len(columns["year"]), np.int64)
        values = _numbers(columns[role])
        if role == "month" and np.isnan(values).mean() > 0.5:
            names, places = distinct(as_text(columns[role]))
            return np.array([*map(dates.month_number, names.to_pylist()), 0])[places]
        return np.where((values >= 0) & (values < 10_000), values, 9999).astype(np.int64)

    days = dates.midnights(whole("year"), whole("month"), whole("day"))
    if "yearday" not in columns:
        return days
    yearday = _numbers(columns["yearday"])
    later = _day_fractions(np.where((yearday >= 1) & (yearday < 367), yearday - 1, np.nan))
    return stamps.joined(Parsed(days), Parsed(later)).wall


def digit_form(column: pa.ChunkedArray) -> str:
    """How a column of bare numbers spells the time of day."""
    values = _numbers(column)
    values = values[~np.isnan(values)]
    top = values.max(initial=0)
    if (values % 1 == 0).all():
        return "hhmmss" if top > 2400 else "hhmm" if top > 24 else "hours"
    if top <= 1:
        return "fraction"
    return "hh.mm" if (values % 1 < 0.595).all() and not (values % 0.5 == 0).all() else "hours"


def _digits(column: pa.ChunkedArray) -> Parsed:
    values, form = _numbers(column), digit_form(column)
    if form == "fraction":
        clock = _day_fractions(values)
    elif form == "hours":
        clock = _day_fractions(values / 24)
    else:
        digits = np.round(values * {"hhmmss": 1, "hhmm": 100, "hh.mm": 10_000}[form])
        hour, minute, second = digits // 10_000, digits // 100 % 100, digits % 100
        clock = _scaled(np.where((minute < 60) & (second < 60), (hour * 60 + minute) * 60 + second, np.nan), SECOND)
    return Parsed(np.where((clock >= 0) & (clock <= DAY), clock, NO_TIME), has_hour_24=bool((clock == DAY).any()))


def _undated(clocks: Parsed) -> Parsed:
    """Times of day alone: a step back of over half a day is midnight passing."""
    wall, timed = clocks.wall.copy(), clocks.wall != NO_TIME
    steps = np.diff(wall[timed], prepend=wall[timed][:1])
    wall[timed] += DAY * np.cumsum(steps < -DAY // 2)
    return replace(clocks, wall=wall)


def _formatted(columns: list[pa.ChunkedArray], pattern: str) -> Parsed:
    text = pc.binary_join_element_wise(*map(as_text, columns), " ").to_pandas()
    is_zoned = "%z" in pattern
    try:
        times = pd.DatetimeIndex(pd.to_datetime(text, format=pattern, errors="coerce", utc=is_zoned)).as_unit("ns")
    except ValueError as error:
        raise GaplessError(f"cannot use the time format {pattern!r} ({error}); write it as %d.%m.%Y %H:%M") from None
    return Parsed(times.asi8, pa.chunked_array([pa.repeat("UTC", len(times))]) if is_zoned else None)
