"""Times as loggers write them (two columns, day first, AM and PM), read from live rows by the file reader's rules."""

import warnings
from dataclasses import replace
from datetime import datetime
from typing import Any

import pyarrow as pa

from gapless.errors import GaplessError, GaplessWarning, listed
from gapless.files.cells import column_kind
from gapless.files.settings import make_settings
from gapless.files.timeparts import Parts, find_parts
from gapless.files.times import read_times


class LoggerTimes:
    """`names` are the columns that may hold the time. The first readable rows settle which do."""

    def __init__(self, names: list[str], chosen: list[str] | None, order: str | None, pattern: str | None) -> None:
        self._names = names
        self._settings = make_settings(None, {"time": chosen, "date_order": order, "time_format": pattern})
        self._parts: Parts = {}
        self._warned = False

    def read(self, rows: list[dict[str, str]]) -> list[Any]:
        """For each row its time, None where the rows have no time, or the GaplessError that says what is wrong."""
        try:
            return self._times(rows)
        except GaplessError as error:
            if len(rows) == 1 or not self._parts:
                return [error] * len(rows)
            return [*self.read(rows[: len(rows) // 2]), *self.read(rows[len(rows) // 2 :])]

    def _times(self, rows: list[dict[str, str]]) -> list[Any]:
        table = pa.table({name: pa.array([row.get(name) or None for row in rows], pa.string()) for name in self._names})
        parts = self._parts
        if not parts and self._names:
            kinds = {name: column_kind(table[name]) for name in self._names}
            parts = find_parts(table, kinds, self._settings, frozenset())
        if not parts:
            if not self._warned:
                warnings.warn("no time column: each row counts as the next step", GaplessWarning, stacklevel=2)
            self._warned = True
            return [None] * len(rows)
        column, spelling = read_times(table, parts, self._settings, " ".join(parts.values()), [])
        times = column.to_pylist()
        if any(time is not None for time in times):
            self._parts = parts
        if spelling.order and any(isinstance(time, datetime) and time.day != time.month for time in times):
            self._settings = replace(self._settings, date_order=spelling.order)
        return [_unreadable(row, parts) if time is None else time for time, row in zip(times, rows, strict=True)]


def _unreadable(row: dict[str, str], parts: Parts) -> GaplessError:
    cells = listed(row.get(name, "") for name in parts.values())
    return GaplessError(f"cannot read the time {cells:.60}; mend it, or describe it with --time-format")
