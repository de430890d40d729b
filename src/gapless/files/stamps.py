"""Dates and times of day from text. Each distinct spelling is parsed once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapless.files import dates
from gapless.files.cells import CLOCK_PATTERN, STAMP_PATTERNS, Kind, as_text, distinct, kind_of, matches, sample
from gapless.files.dates import NO_TIME
from gapless.table.schema import DAY, SECOND

_GROUPS = ("a", "b", "c", "hour", "minute", "second", "fraction", "half", "zone")


@dataclass(frozen=True)
class Parsed:
    """Per row: nanoseconds on the file's own clock (NO_TIME where unreadable), and the zone's spelling."""

    wall: np.ndarray
    zones: pa.ChunkedArray | None = None
    order: str | None = None  # of day, month and year, where it had to be chosen
    has_hour_24: bool = False


def parse_stamps(column: pa.ChunkedArray, name: str, order: str | None, several_a_day: bool = False) -> Parsed:
    """Dates, with or without a time of day."""
    text = as_text(column)
    halves = [cell.partition(" ") for cell in sample(text)]
    if not all(kind_of(date) is Kind.STAMP and kind_of(clock) is Kind.CLOCK for date, _, clock in halves):
        return _stamps(text, name, order, several_a_day)
    # Apart, the dates and the times of day each have few distinct values.
    pieces = pc.split_pattern(pc.binary_join_element_wise(text, "", " "), " ", max_splits=1)
    clock_text = pc.utf8_trim_whitespace(pc.list_element(pieces, 1))
    clocks = parse_clocks(pc.if_else(pc.equal(clock_text, ""), "0:00", clock_text))
    several_a_day = len(np.unique(clocks.wall[:5000])) > 1
    return joined(_stamps(pc.list_element(pieces, 0), name, order, several_a_day), clocks)


def parse_clocks(column: pa.ChunkedArray) -> Parsed:
    """Times of day, as nanoseconds after midnight."""
    values, places = distinct(as_text(column))
    fields, matched = _fields(values, (CLOCK_PATTERN,))
    clock = np.where(matched, _time_of_day(fields, most_hours=9999), NO_TIME)
    return Parsed(_gather(clock, places), _zones(fields, places), has_hour_24=bool(clock.max(initial=0) == DAY))


def joined(days: Parsed, clocks: Parsed) -> Parsed:
    wall = np.where((days.wall == NO_TIME) | (clocks.wall == NO_TIME), NO_TIME, days.wall + clocks.wall)
    return Parsed(wall, days.zones if clocks.zones is None else clocks.zones, days.order, clocks.has_hour_24)


def _stamps(text: pa.ChunkedArray, name: str, order: str | None, several_a_day: bool) -> Parsed:
    values, places = distinct(text)
    fields, matched = _fields(values, STAMP_PATTERNS)
    clock = _time_of_day(fields, most_hours=24)
    a, b, c = (_date_part(fields[part]) for part in "abc")
    c = np.where(_is_empty(fields["c"]), 1, c)
    year_first = matches(fields["a"], r"^\d{3}")
    name_first, name_second = (matches(fields[part], r"^\D") for part in "ab")

    def days(order: str) -> np.ndarray:
        is_ymd = year_first | ((order == "ymd") & ~name_first)
        is_mdy = ~is_ymd & (name_first | ((order == "mdy") & ~name_second))
        day = np.where(is_ymd, c, np.where(is_mdy, b, a))
        return dates.midnights(np.where(is_ymd, a, c), np.where(is_mdy, a, b), day)

    unclear = matched & ~(year_first | name_first | name_second)
    if not unclear.any():
        order = "ymd" if order == "ymd" and (name_second & ~year_first).any() else None
    elif order is None:
        orders = ["dmy", "mdy"] + (["ymd"] if (c[unclear] < 100).all() else [])
        several_a_day = several_a_day or len(np.unique(clock[matched])) > 1
        example = values[int(unclear.argmax())].as_py()
        order = dates.settle_order({each: days(each)[matched] for each in orders}, several_a_day, example, name)
    day = days(order or "dmy")
    wall = np.where(matched & (day != NO_TIME) & (clock != NO_TIME), day + clock, NO_TIME)
    return Parsed(_gather(wall, places), _zones(fields, places), order, bool(clock.max(initial=0) == DAY))


def _fields(values: pa.Array, patterns: tuple[str, ...]) -> tuple[dict[str, pa.Array], np.ndarray]:
    """The named groups of the first pattern that matches each value, and whether one did."""
    fields = dict.fromkeys(_GROUPS, pa.nulls(len(values), pa.string()))
    matched = np.zeros(len(values), bool)
    for pattern in patterns:
        if matched.all():
            break
        found = pc.extract_regex(pc.if_else(pa.array(matched), None, values), pattern)
        for group, part in zip(found.type, found.flatten(), strict=True):
            if group.name in fields:
                fields[group.name] = pc.coalesce(fields[group.name], part)
        matched |= np.asarray(found.is_valid())
    return {group: part.fill_null("") for group, part in fields.items()}, matched


def _is_empty(text: pa.Array) -> np.ndarray:
    return np.asarray(pc.equal(text, ""))


def _integers(digits: pa.Array) -> np.ndarray:
    return np.asarray(pc.ascii_lpad(digits, 1, "0").cast(pa.int64()))


def _date_part(text: pa.Array) -> np.ndarray:
    values, places = distinct(pa.chunked_array([text]))
    numbers = [int(value) if value.isdigit() else dates.month_number(value) for value in values.to_pylist()]
    return np.array(numbers, np.int64)[places]


def _time_of_day(fields: dict[str, pa.Array], most_hours: int) -> np.ndarray:
    hour, minute, second = (_integers(fields[part]) for part in ("hour", "minute", "second"))
    fraction = _integers(pc.ascii_rpad(pc.utf8_slice_codeunits(fields["fraction"], 0, 9), 9, "0"))
    has_half = ~_is_empty(fields["half"]) & (hour <= 12)
    if has_half.any():
        hour = np.where(has_half, hour % 12 + 12 * matches(fields["half"], "^[Pp]"), hour)
    clock = ((hour * 60 + minute) * 60 + second) * SECOND + fraction
    return np.where((hour <= most_hours) & (minute < 60) & (second <= 60), clock, NO_TIME)


def _gather(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.append(values, NO_TIME)[places]


def _zones(fields: dict[str, pa.Array], places: np.ndarray) -> pa.ChunkedArray | None:
    if _is_empty(fields["zone"]).all():
        return None
    return pa.chunked_array([fields["zone"].take(pa.array(places, mask=places < 0))])
