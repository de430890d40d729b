"""One reading, as a dict, checked and turned into a row of numbers."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from gapless.errors import GaplessError, GaplessWarning, listed
from gapless.table.schema import Schema, level_name

_MOST_NAMED = 100  # unknown names that are remembered, so that each is warned of once


class RowReader:
    def __init__(self, schema: Schema, expected: Iterable[str] = ()) -> None:
        """`expected` are names besides the inputs that a reading may carry without a warning, such as targets."""
        self._sensors = schema.sensors
        self._codes = {
            name: {level: code for code, level in enumerate(levels)} for name, levels in schema.categories.items()
        }
        self._inputs = set(schema.columns)
        self._keys = {"time", schema.time, schema.series}
        self._quiet = {*self._inputs, *self._keys, *expected}
        self._most_quiet = len(self._quiet) + _MOST_NAMED

    def read(self, reading: Mapping[str, Any]) -> list[float]:
        """The model's channels in order. An absent key, None, NaN and an unknown category are all NaN."""
        if type(reading) is not dict:
            if not hasattr(reading, "items"):
                raise GaplessError(f"a reading is a dict of sensor names and values, not {reading!r:.40}")
            reading = dict(reading.items())
        if self._inputs.isdisjoint(reading) or not self._quiet.issuperset(reading):
            reading = self._check_names(reading)
        get = reading.get
        try:
            row = [math.nan if (value := get(name)) is None else float(value) for name in self._sensors]
        except (TypeError, ValueError, OverflowError):
            row = [math.inf]
        if math.inf in row or -math.inf in row:
            row = [to_number(name, get(name)) for name in self._sensors]
        for name, codes in self._codes.items():
            row.append(codes.get(level_name(get(name)), math.nan))
        return row

    def _check_names(self, given: Mapping[Any, Any]) -> dict[str, Any]:
        reading = {str(name): value for name, value in given.items()}
        if self._inputs.isdisjoint(reading) and not self._keys.issuperset(reading):
            raise GaplessError(f"no known sensor among {listed(reading):.200}; the model reads {listed(self._sensors)}")
        if (unknown := sorted(reading.keys() - self._quiet)) and len(self._quiet) < self._most_quiet:
            self._quiet.update(unknown[:_MOST_NAMED])
            warnings.warn(f"ignoring {listed(unknown):.200}: not an input of the model", GaplessWarning, stacklevel=4)
        return reading


def to_number(name: str, value: Any) -> float:
    """A sensor's value as a finite float, or NaN for a missing one."""
    if value is None or str(value).strip() in ("", "<NA>"):
        return math.nan
    try:
        if not math.isinf(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise GaplessError(f"{name!r} reads {value!r:.40}; send a finite number, or null for a missing one")
