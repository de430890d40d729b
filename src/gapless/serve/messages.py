"""Lines of text as messages: JSON objects, CSV rows under a header, and `topic payload` from `mosquitto_sub -v`."""

import csv
import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gapless.errors import GaplessError, GaplessWarning, listed
from gapless.runtime.rows import to_number
from gapless.table.schema import Schema, level_name

_SEPARATORS = ",;\t|"
_WORDS = {"": None, "na": None, "n/a": None, "null": None, "true": 1.0, "false": 0.0}
_STANDARD_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[-+:.\dZ]*|1\d{9}(\d{3}){0,3}(\.\d+)?")
_MOST_UNKNOWN = 100  # tags that are warned of


@dataclass(frozen=True)
class Form:
    """What the user says about the lines. None leaves it to the model and the lines themselves."""

    time: list[str] | None = None
    series: str | None = None
    tag: str = "tag"
    value: str = "value"
    date_order: str | None = None
    time_format: str | None = None
    missing: Sequence[str] = ()


@dataclass(slots=True)
class Message:
    line: int
    reading: dict[str, Any] = field(default_factory=dict)
    series: str | None = None
    time: Any = None
    is_tag: bool = False  # it carries part of a step, not a whole one
    error: str | None = None


class Decoder:
    def __init__(self, schema: Schema, form: Form) -> None:
        self.schema, self.form = schema, form
        self.series = form.series or schema.series
        self.time_keys = form.time or list(dict.fromkeys([schema.time or "time", "time"]))
        self.header: list[str] | None = None
        self._names, self._separator, self._width = set[str](), ",", 0
        self._inputs, self._sensors = set(schema.columns), set(schema.sensors)
        self._markers = {name: _spellings([*schema.markers.get(name, ()), *form.missing]) for name in schema.columns}
        self._may_be_csv = True
        self._logger_times: Any = None
        self._unknown: set[str] = set()
        self._topics: dict[str, str] = {}
        self._count = 0

    def decode(self, lines: list[str]) -> list[Message]:
        """The messages in some lines, in order. One that cannot be read has an `error`."""
        messages, undated = [], []
        for line in lines:
            self._count += 1
            if not line or line.isspace():
                continue
            message = Message(self._count)
            try:
                fields = self._fields(line)
                if fields is None or not self._read(message, *fields):
                    continue
                if self.header and self.schema.time and not self._has_standard_time(message):
                    undated.append((message, fields[0]))
            except GaplessError as error:
                message.error = str(error)
            messages.append(message)
        if undated:
            self._date(undated)
        return messages

    def _fields(self, line: str) -> tuple[dict[str, Any], str | None] | None:
        """A line's names and values, and its topic. None for a header."""
        if self.header is not None:
            cells = _cells(line, self._separator)
            # A logger that restarts writes its header again, and perhaps in another order.
            is_header = 2 * len(self._names.intersection(cells)) > len(self._names)
            if not any(cells) or (is_header and self._take_header(line)):
                return None
            if len(cells) != len(self.header) and (len(cells) < self._width or any(cells[len(self.header) :])):
                raise GaplessError(f"{len(cells)} cells under a header of {len(self.header)}; send whole rows")
            return dict(zip(self.header, cells, strict=False)), None
        if line.lstrip().startswith("{"):
            self._may_be_csv = False
            return _json_object(line), None
        if self._may_be_csv and self._take_header(line):
            return None
        topic, brace, rest = line.partition(" {")
        if brace:
            self._may_be_csv = False
            return _json_object("{" + rest), topic
        topic, _, payload = line.strip().rpartition(" ")
        if "/" in topic or topic in self._inputs:
            return {self.form.value: payload}, topic
        raise GaplessError(
            f"cannot read {line!r:.40}; send a JSON object, CSV under a header that names "
            f"{listed(self.schema.columns, 3)}, or `topic value`"
        )

    def _take_header(self, line: str) -> bool:
        names = {*self._inputs, self.form.tag, self.form.value}
        separator = max(_SEPARATORS, key=lambda mark: len(names.intersection(_cells(line, mark))))
        header = _cells(line, separator)
        is_long = {self.form.tag, self.form.value} <= set(header)
        if not is_long and self._inputs.isdisjoint(header):
            return False
        self.header, self._names, self._separator = header, set(header) - {""}, separator
        self._width = max(place for place, name in enumerate(header, 1) if name)
        if not is_long and (absent := [name for name in self.schema.columns if name not in header]):
            warnings.warn(f"no column {listed(absent)} in the header: counted as missing", GaplessWarning, stacklevel=2)
        return True

    def _read(self, message: Message, fields: dict[str, Any], topic: str | None) -> bool:
        """Fill in a message from a line's fields. False for a tag that the model does not read."""
        form = self.form
        message.time = next((fields[key] for key in self.time_keys if key in fields), None)
        message.is_tag = (
            form.value in fields and (form.tag in fields or topic is not None) and self._inputs.isdisjoint(fields)
        )
        if message.is_tag:
            tag, topic = (str(fields[form.tag]), topic) if form.tag in fields else self._split_topic(str(topic))
            if tag not in self._inputs:
                if tag not in self._unknown and len(self._unknown) < _MOST_UNKNOWN:
                    self._unknown.add(tag)
                    warnings.warn(f"ignoring tag {tag!r:.60}: not an input of the model", GaplessWarning, stacklevel=2)
                return False
            message.reading = {tag: self._value(tag, fields[form.value])}
        elif self.header:
            message.reading = {name: self._value(name, cell) for name, cell in fields.items() if name in self._inputs}
        else:
            message.reading = {
                name: self._value(name, value) if name in self._inputs else value
                for name, value in fields.items()
                if name not in self.time_keys and name != self.series
            }
        if self.series is not None:
            series = fields.get(self.series, topic)
            if series is None or series == "":
                raise GaplessError(f"no {self.series!r} says which stream this is; add it, or name it with --series")
            message.series = level_name(series)
        elif topic is not None:
            self._check_one_source(message.reading, topic)
        return True

    def _split_topic(self, topic: str) -> tuple[str, str]:
        """The longest ending that names an input, and what stands before it."""
        parts = topic.split("/")
        cut = next((cut for cut in range(len(parts)) if "/".join(parts[cut:]) in self._inputs), 0)
        return "/".join(parts[cut:]), "/".join(parts[:cut])

    def _check_one_source(self, reading: dict[str, Any], topic: str) -> None:
        for name in self._inputs.intersection(reading):
            if self._topics.setdefault(name, topic) != topic:
                raise GaplessError(
                    f"{name!r} comes from both {self._topics[name]!r:.60} and {topic!r:.60}; "
                    "give each topic its own stream with --series topic"
                )

    def _value(self, name: str, value: Any) -> Any:
        markers = self._markers[name]
        if name not in self._sensors:
            return None if isinstance(value, str) and (value in markers or not value) else value
        if isinstance(value, str):
            try:
                value = float(value if self._separator == "," else value.replace(",", "."))
            except ValueError:
                if value.lower() in _WORDS:
                    return _WORDS[value.lower()]
                if value in markers or _means_no_data(value):
                    return None
        if isinstance(value, int | float) and value in markers:
            return None
        number = to_number(name, value)
        return number if number == number else None

    def _has_standard_time(self, message: Message) -> bool:
        if message.time is None or self.form.time_format or len(self.form.time or ()) > 1:
            return False
        if self.schema.time_kind == "number":
            message.time = message.time.replace(",", ".")
            return True
        return _STANDARD_TIME.fullmatch(message.time) is not None

    def _date(self, undated: list[tuple[Message, dict[str, str]]]) -> None:
        if self._logger_times is None:
            from gapless.serve.logger_times import LoggerTimes

            besides = {*self._inputs, self.series, self.form.tag, self.form.value}
            names = [name for name in dict.fromkeys(self.header or ()) if name and name not in besides]
            order = self.form.date_order or self.schema.date_order
            self._logger_times = LoggerTimes(names, self.form.time, order, self.form.time_format)
        for (message, _), time in zip(undated, self._logger_times.read([row for _, row in undated]), strict=True):
            if isinstance(time, GaplessError):
                message.error = str(time)
            else:
                message.time = time


def _spellings(markers: list[str]) -> set[str | float]:
    """Each marker as text and, where it is one, as a number."""
    found: set[str | float] = set(markers)
    for marker in markers:
        try:
            found.add(float(marker))
        except ValueError:
            continue
    return found


def _means_no_data(cell: str) -> bool:
    from gapless.files.vocabulary import means_no_data

    return means_no_data(cell)


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    except csv.Error as error:
        raise GaplessError(f"cannot split the row ({error}); send one row a line") from None
    return [cell.strip() for cell in cells]


def _json_object(text: str) -> dict[str, Any]:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise GaplessError(f"not JSON ({error}); send one object a line") from None
