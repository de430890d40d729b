"""Which columns hold the time, and what part of it each one holds."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa

from gapless.errors import GaplessError, listed
from gapless.files.cells import Kind, is_text, kind_of, sample
from gapless.files.settings import Settings, find_columns
from gapless.files.vocabulary import names_time, word_set, words
from gapless.files.zones import offset_of
from gapless.table.clock import number_unit

Parts = dict[str, str]  # role -> column

EPOCH_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_COMPONENTS = {
    "year": "year yr yy yyyy jahr annee année año anno",
    "month": "month mo mon mm monat mois mes mese",
    "day": "day dy dd da tag jour dia día giorno",
    "yearday": "doy yday jday julianday dayofyear julian",
    "hour": "hour hr hh hrs stunde hourending he",
    "minute": "minute min mn mm mi",
    "second": "second sec ss",
    "millisecond": "ms msec millisecond millis millitm",
}
_COMPONENT_NAMES = word_set(" ".join(_COMPONENTS.values()))
_CLOCK_CHAIN = ("hour", "minute", "second", "millisecond")
_ELAPSED = word_set("s sec secs seconds ms us min minutes h hours elapsed millis")


def find_parts(table: pa.Table, kinds: dict[str, Kind], settings: Settings, unnamed: frozenset[str]) -> Parts:
    """Roles are "stamp", "clock", "zone", "number", "excel", an epoch unit, or a component such as "hour"."""
    chosen = None if settings.time is None else find_columns(settings.time, table.column_names, "time")
    names = table.column_names if chosen is None else chosen
    numeric = [name for name in names if kinds[name] is Kind.NUMBER]
    first = [name for name in names[:1] if name in unnamed or words(name) in (["t"], ["t", "s"])]
    hinted = [name for name in numeric if chosen or names_time(name) or name in first]
    meanings = {name: _meaning(name, _numbers(table[name]), bool(chosen) or name not in unnamed) for name in hinted}
    stamps = [name for name in names if kinds[name] is Kind.STAMP or meanings.get(name) == "stamp"]
    clocks = [name for name in names if kinds[name] is Kind.CLOCK]
    components = _components(numeric + [name for name in names if _part_name(name) == "month"])
    moments = [name for name in hinted if meanings[name] in (*EPOCH_UNITS, "excel")]

    if settings.time_format and (texts := chosen or (stamps or [*filter(names_time, names)] or names)[:1]):
        if settings.time_format in (*EPOCH_UNITS, "excel"):
            return {settings.time_format: texts[0]}
        return {f"text{at}": name for at, name in enumerate(texts)}
    if stamps or moments:
        best = max(stamps + moments, key=lambda name: _rank(table, name, meanings.get(name)))
        parts = {meanings.get(best) or "stamp": best}
    elif {"year", "yearday"} <= components.keys() or {"year", "month"} <= components.keys():
        date = ("year", "yearday") if "day" not in components and "yearday" in components else ("year", "month", "day")
        parts = {role: components[role] for role in date if role in components}
    elif "year" in components and len(set(years := _numbers(table[components["year"]]))) > 0.9 * len(years):
        return {"year": components["year"]}
    elif clocks:
        return {"clock": max(clocks, key=names_time)}
    elif elapsed := [name for name in hinted if meanings[name] == "number"]:
        return {"number": elapsed[0]}
    else:
        _refuse_unreadable(table, names, kinds, chosen)
        return {}
    if all(_is_whole_day(role, table[name]) for role, name in parts.items()):
        parts |= _clock_parts(table, clocks, components, [name for name in numeric if name not in parts.values()])
    elif "millisecond" in components and _follows(table, components["millisecond"], parts):
        parts["millisecond"] = components["millisecond"]
    return parts | _zone_part(table, kinds)


def other_time_columns(names: list[str], kinds: dict[str, Kind]) -> list[str]:
    """Columns that say again when a row was logged, and so are no sensors."""
    calendar = {"year", "month", "day", "hour", "minute", "second", "doy", "weekday", "dayofweek", "week"}
    return [
        name
        for name in names
        if kinds.get(name) in (Kind.STAMP, Kind.CLOCK)
        or _part_name(name) in calendar
        or (names_time(name) and set(words(name)) <= _ELAPSED | {"time", "date", "decimal"} and len(words(name)) > 1)
        or bool({"timestamp", "epoch", "unix", "unixtime", "datetime"} & set(words(name)))
    ]


@lru_cache(maxsize=2**15)
def _part_name(name: str) -> str:
    return "".join(word for word in words(re.sub(r"\(.*\)|\[.*\]|_\d$", "", name)) if word not in ("utc", "gmt"))


def _components(names: list[str]) -> Parts:
    found: Parts = {}
    for name in dict.fromkeys(names):
        spelled = _part_name(name)
        if spelled not in _COMPONENT_NAMES:
            continue
        # "MM" is the month where it first stands, and the minute after that.
        role = next((role for role, known in _COMPONENTS.items() if spelled in known.split() and role not in found), "")
        if role:
            found[role] = name
    return found


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    cells = (str(cell).strip().replace(",", ".") for cell in sample(column, 60))
    return np.array([float(cell) for cell in cells if re.fullmatch(r"-?\d*\.?\d+([eE][-+]?\d+)?", cell)])


def _meaning(name: str, values: np.ndarray, is_named: bool) -> str | None:
    """What the numbers of a column that is named for time count."""
    if not len(values):
        return None
    middle = float(np.median(values))
    compact = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?"
    if np.mean([re.fullmatch(compact, f"{value:.15g}") is not None for value in values]) > 0.9:
        return "stamp"
    if "dat" in name.lower() and 60_000 < values.max() < 10**6 and (values % 1 == 0).all():
        return "stamp"  # two digits each for the year, the month and the day
    unit = number_unit(middle)
    if 3e17 < middle * unit < 4.2e18:
        return next(role for role, size in EPOCH_UNITS.items() if size == unit)
    if not is_named:
        return None
    # Seconds since midnight lie in the same range as a spreadsheet's day numbers, but have few decimals.
    is_days = "dat" in name.lower() or (values.round(3) != values).any()
    if is_days and 10_000 < values.min() <= values.max() < 60_000 and _ELAPSED.isdisjoint(words(name)):
        return "excel"
    steps = np.diff(values)
    if name in ("t", "T"):  # as likely a temperature, unless it ticks like a clock
        return "number" if len(steps) and np.mean(np.isclose(steps, steps[0], 0.05) & (steps > 0)) > 0.8 else None
    if name.lower() in ("time", "timestamp"):
        return "number"
    is_bare = set(words(name)) <= _ELAPSED | {"time", "timestamp", "stamp", "zeit", "t", "ts"}
    return "number" if (is_bare or not names_time(name)) and np.mean(np.append(steps, 0) >= 0) > 0.7 else None


def _rank(table: pa.Table, name: str, meaning: str | None) -> tuple[bool, bool, bool, int]:
    """Prefer a column that is filled and varies, then one with a time of day, then the leftmost."""
    column = table[name]
    has_clock = not _is_whole_day(meaning or "stamp", column)
    varies = len(set(sample(column))) > 1
    return column.null_count < len(column) / 2, varies, has_clock, -table.schema.get_field_index(name)


def _is_whole_day(role: str, column: pa.ChunkedArray) -> bool:
    if role == "excel":
        return bool((_numbers(column) % 1 == 0).all())
    if role != "stamp":
        return role not in EPOCH_UNITS
    cells = [str(cell).strip() for cell in sample(column, 60)]
    clocks = (re.search(r"(?:[T _]|^\d{8}:?)(\d{1,2}(?:[:.h]?\d\d)*)(?![\d ]*[A-Za-z]{3} \d)", cell) for cell in cells)
    found = [clock.group(1) for clock, cell in zip(clocks, cells, strict=True) if clock and not _is_named_day(cell)]
    return not any(clock.strip("0:.") for clock in found)


def _is_named_day(cell: str) -> bool:
    return ":" not in cell and bool(re.search(r"[A-Za-z]{3}|\. ", cell))


def _clock_parts(table: pa.Table, clocks: list[str], components: Parts, numeric: list[str]) -> Parts:
    """The columns that add a time of day to a date."""
    if clocks:
        parts = {"clock": max(clocks, key=names_time)}
        if "millisecond" in components and _follows(table, components["millisecond"], parts):
            parts["millisecond"] = components["millisecond"]
        return parts
    for name in numeric:
        if _part_name(name) in ("time", "hhmm", "hhmmss", "hrmn", "hourminute", "zeit", "uhrzeit") or (
            name == components.get("hour") and _numbers(table[name]).max(initial=0) > 24
        ):
            return {"digits": name}
    parts = {}
    for role in _CLOCK_CHAIN:
        if role not in components or (role != "hour" and not _follows(table, components[role], parts)):
            break
        parts[role] = components[role]
    return parts


def _follows(table: pa.Table, name: str, parts: Parts) -> bool:
    """Whether a column stands right beside the time: "min" and "ms" elsewhere are readings."""
    places = [table.schema.get_field_index(each) for each in parts.values()]
    return any(abs(table.schema.get_field_index(name) - place) == 1 for place in places)


def _zone_part(table: pa.Table, kinds: dict[str, Kind]) -> Parts:
    for name in table.column_names:
        if {"tz", "zone", "timezone", "offset"} & set(words(name)) and is_text(table[name]):
            cells = sample(table[name])
            is_clear = kinds[name] is Kind.WORD and names_time(name) | ("tz" in words(name)) | ("zone" in name.lower())
            if cells and is_clear and all(offset_of(cell) is not None for cell in cells):
                return {"zone": name}
    return {}


def _refuse_unreadable(table: pa.Table, names: list[str], kinds: dict[str, Kind], chosen: list[str] | None) -> None:
    """A column that must be the time is never passed over just because it cannot be read."""
    for name in names:
        is_words = kinds[name] is Kind.WORD
        is_named = (is_words and names_time(name)) or name.lower() in ("date", "datum", "datetime")
        cells = sample(table[name]) if chosen or is_named or is_words else []
        shape = r"\d" if is_named else r"\d\d\D.*\d\d\D.*\d:\d\d(?!:\w\w:)"
        if cells and (chosen or all(re.search(shape, str(cell)) for cell in cells[:5])):
            example = next((cell for cell in map(str, cells) if kind_of(cell) is Kind.WORD), str(cells[0]))
            raise GaplessError(
                f"cannot read times such as {example!r:.40} in {listed(chosen or [name])}; describe them with "
                "--time-format (as in %d.%m.%Y %H:%M), or say --time none"
            )
