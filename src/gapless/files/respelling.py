"""The times of inserted rows, spelled as the file spells its own."""

from __future__ import annotations

import calendar
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from gapless.files.cells import CLOCK_PATTERN, STAMP_PATTERNS
from gapless.files.dates import month_number
from gapless.files.timeparts import EPOCH_UNITS
from gapless.files.times import EXCEL_EPOCH, Spelling, digit_form
from gapless.files.zones import offset_of
from gapless.table.schema import DAY, SECOND

_NUMERIC_GROUPS = ("a", "b", "c", "hour", "minute", "second")


class Times:
    """Times on the file's own clock, field by field."""

    def __init__(self, times: pd.Series, spelling: Spelling) -> None:
        self.zoned = pd.DatetimeIndex(times).as_unit("ns")
        if self.zoned.tz is not None and spelling.zone is not None:
            self.zoned = self.zoned.tz_convert(spelling.zone)
        self.wall = self.zoned.tz_localize(None)
        is_late = (self.wall.asi8 % DAY == 0) & spelling.has_hour_24
        self.date = self.wall - pd.to_timedelta(is_late * DAY)
        self.clock = self.wall.asi8 % DAY + is_late * DAY

    def field(self, name: str) -> np.ndarray:
        seconds = self.clock // SECOND
        of_clock = {"hour": seconds // 3600, "minute": seconds // 60 % 60, "second": seconds % 60}
        of_clock["millisecond"] = self.clock // 10**6 % 1000
        return (
            of_clock[name]
            if name in of_clock
            else np.asarray(getattr(self.date, name.replace("yearday", "day_of_year")))
        )


def respell(times: pd.Series, spelling: Spelling, examples: dict[str, list[str]]) -> dict[str, list[str]]:
    """The cells of each time column. `examples` are cells of the same columns, without quotes."""
    if "number" in spelling.parts:
        name = spelling.parts["number"]
        return {name: _like(times.to_numpy(), examples[name])}
    moments = Times(times, spelling)
    if "text0" in spelling.parts:
        texts = moments.zoned.strftime(spelling.pattern)
        pieces = [text.rsplit(" ", len(spelling.parts) - 1) for text in texts]
        return {name: [piece[at] for piece in pieces] for at, name in enumerate(spelling.parts.values())}
    return {name: _cells(role, moments, spelling, examples[name]) for role, name in spelling.parts.items()}


def _cells(role: str, times: Times, spelling: Spelling, examples: list[str]) -> list[str]:
    if role in ("stamp", "clock"):
        return _stamps(times, spelling, examples, STAMP_PATTERNS if role == "stamp" else (CLOCK_PATTERN,))
    if role == "zone":
        return _zones(times, examples)
    if role in EPOCH_UNITS:
        whole, rest = np.divmod(times.zoned.asi8, EPOCH_UNITS[role])
        is_whole = all(example.isdigit() for example in examples)
        return _like(whole if is_whole else whole + rest / EPOCH_UNITS[role], examples)
    if role == "excel":
        days = ((times.wall if len(spelling.parts) == 1 else times.date.normalize()).asi8 - EXCEL_EPOCH) / DAY
        return _like(days, examples)
    if role == "digits":
        hhmm = times.field("hour") * 100 + times.field("minute")
        forms = {"hhmm": hhmm, "hhmmss": hhmm * 100 + times.field("second"), "hh.mm": hhmm / 100}
        forms |= {"fraction": times.clock / DAY, "hours": times.clock / DAY * 24}
        return _like(forms[digit_form(pa.chunked_array([examples]))], examples)
    values = times.field(role)
    if role == "month" and examples[0].isalpha():
        return _month_names(values, examples)
    if role == list(spelling.parts)[-1] and role in ("yearday", "hour", "second") and not "".join(examples).isdigit():
        unit = {"yearday": DAY, "hour": DAY // 24, "second": SECOND}[role]
        values = values + times.clock % unit / unit
    return _like(values % 100 if role == "year" and len(examples[0]) <= 2 else values, examples)


def _like(values: np.ndarray, examples: list[str]) -> list[str]:
    """Numbers with the decimals and leading zeros of the examples."""
    decimals = max(len(example.replace(",", ".").partition(".")[2]) for example in examples)
    width = min(map(len, examples)) if any(re.match(r"0\d", example) for example in examples) else 1
    if decimals:
        mark = "," if "," in "".join(examples) else "."
        return [f"{value:0{width}.{decimals}f}".replace(".", mark) for value in values.tolist()]
    return [f"{round(value):0{width}d}" for value in values.tolist()]


def _stamps(times: Times, spelling: Spelling, examples: list[str], patterns: tuple[str, ...]) -> list[str]:
    """Take the fullest example, and put each time's own fields in place of the example's."""
    by_pattern = ([match for example in examples if (match := re.match(pattern, example))] for pattern in patterns)
    found = max(by_pattern, key=len)
    model = max(found, key=lambda match: sum(map(bool, match.groups())))
    seen = {
        group: [match[group] for match in found if match[group]] for group, text in model.groupdict().items() if text
    }
    if "a" in seen and spelling.parts.keys() & {"clock", "digits", "hour"}:  # the date's own midnight is no field
        seen = {group: texts for group, texts in seen.items() if group in ("weekday", "a", "b", "c")}
    seen.pop("until", None)
    roles = _date_roles(model, spelling.order) if "a" in seen else {}
    # A field that never shows a single digit may simply have had no small value; its neighbours tell.
    is_bare = any(len(text) == 1 for group in ("a", "b", "c") for text in seen.get(group, ()))

    def cells(group: str) -> list[str]:
        if group in _NUMERIC_GROUPS and seen[group][0].isdigit():
            role = roles.get(group, group)
            values, width = times.field(role), min(map(len, seen[group]))
            if role == "hour" and "half" in seen:
                values = (values + 11) % 12 + 1
            if is_bare and role in ("day", "month") and not any(text[0] == "0" for text in seen[group]):
                width = 1
            return [
                f"{value:0{width}d}" for value in (values % 100 if role == "year" and width == 2 else values).tolist()
            ]
        return _SPELLERS.get(group, _SPELLERS["month"])(times, seen[group])

    template, end = "", 0
    groups = sorted(seen, key=model.start)
    for group in groups:
        template += model.string[end : model.start(group)].replace("{", "{{").replace("}", "}}") + "{}"
        end = model.end(group)
    template += (
        model.string[end:].removesuffix(model.groupdict().get("until") or "").replace("{", "{{").replace("}", "}}")
    )
    return [template.format(*fields) for fields in zip(*map(cells, groups), strict=True)]


def _date_roles(model: re.Match[str], order: str | None) -> dict[str, str]:
    if not model["a"].isdigit():
        order = "mdy"
    elif len(model["a"]) > 2:
        order = "ymd"
    elif not model["b"].isdigit() and order != "ymd":
        order = "dmy"
    return dict(zip("abc", ({"d": "day", "m": "month", "y": "year"}[part] for part in order or "dmy"), strict=True))


def _month_names(months: np.ndarray, examples: list[str]) -> list[str]:
    """The file's own name for each month where it shows one, else English in the same length and case."""
    english = calendar.month_name if any(len(example) > 4 for example in examples) else calendar.month_abbr
    names = {month: name.upper() if examples[0].isupper() else name for month, name in enumerate(english)}
    names |= {month_number(example): example for example in examples}
    return [names[month] for month in months.tolist()]


def _halves(times: Times, examples: list[str]) -> list[str]:
    morning, evening = "AP" if examples[0][0].isupper() else "ap"
    return [(evening if 12 <= hour < 24 else morning) + examples[0][1:] for hour in times.field("hour").tolist()]


def _fractions(times: Times, examples: list[str]) -> list[str]:
    digits = max(map(len, examples))
    return [f"{rest:09d}".ljust(digits, "0")[:digits] for rest in (times.clock % SECOND).tolist()]


def _weekdays(times: Times, examples: list[str]) -> list[str]:
    return [name[: 3 if len(examples[0]) == 3 else None] for name in times.date.day_name()]


def _zones(times: Times, examples: list[str]) -> list[str]:
    if times.zoned.tz is None:
        return examples[:1] * len(times.wall)
    spelled = {offset_of(example): example for example in examples}
    offsets = (times.wall.asi8 - times.zoned.asi8).tolist()
    return [spelled.get(offset) or times.zoned[at].strftime("%z") for at, offset in enumerate(offsets)]


_SPELLERS: dict[str, Callable[[Times, list[str]], list[str]]] = {
    "month": lambda times, examples: _month_names(times.field("month"), examples),
    "half": _halves,
    "fraction": _fractions,
    "weekday": _weekdays,
    "zone": _zones,
}
