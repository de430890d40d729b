"""From a source to a table: the steps in their order."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gapless.errors import GaplessError, listed
from gapless.files import longform, ordering, roles, rows, zones
from gapless.files.cells import Kind, column_kind
from gapless.files.flags import apply_flags
from gapless.files.layout import unique_names
from gapless.files.markers import clear_markers
from gapless.files.numbers import Numbers, stray_error
from gapless.files.rewriting import Form, rewrite
from gapless.files.settings import Settings, find_columns, make_settings, values_for
from gapless.files.sources import Places, load
from gapless.files.stacking import Cells
from gapless.files.timeparts import find_parts, other_time_columns
from gapless.files.times import Spelling, read_times
from gapless.files.vocabulary import counted, words
from gapless.files.writer import Destination, write
from gapless.table.frames import clock_of


@dataclass(frozen=True)
class Source:
    """A table, with what is needed to write it again in the form it came in."""

    name: str
    frame: pd.DataFrame
    markers: dict[str, list[str]]  # the no-data markers found in each column
    ignored: dict[str, str]  # the columns that are no sensors, and what each is
    form: Form | None  # None unless the source is one wide, delimited file

    def write(self, table: pd.DataFrame, path: Destination = None) -> None:
        """Write `table`, which is `frame` with cells changed, rows inserted or columns added.

        Delimited text keeps its header, separator, decimal mark, time spelling and untouched cells.
        """
        if self.form is not None and self.form.suits(path):
            rewrite(self.form, self.frame, table, path)
        else:
            write(table, path)


def read(source: Places, settings: str | os.PathLike[str] | None = None, **options: Any) -> pd.DataFrame:
    """Read a logger's export as a table with one parsed time column, in time order, and NaN for no data.

    `source` is a path, a folder, a pattern, an open file, "-" for standard input, or a list of these. Each guess can
    be overridden by an option or in the TOML file `settings`; docs/files.md lists them. What was understood is in
    the result's `attrs["gapless"]`, where the tasks look for their defaults.
    """
    return _read(source, make_settings(settings, options), is_kept=False).frame


def read_source(source: Places, settings: str | os.PathLike[str] | None = None, **options: Any) -> Source:
    """As `read`, but keep the source's form too."""
    return _read(source, make_settings(settings, options), is_kept=True)


def _read(source: Places, settings: Settings, is_kept: bool) -> Source:
    notes: list[str] = []
    return _Reading(load(source, settings, notes, is_kept), settings, notes).finish()


class _Uncopied(dict[str, list[str]]):
    """pandas deep-copies attrs for each column taken, which would make wide tables quadratic."""

    def __deepcopy__(self, memo: object) -> _Uncopied:
        return self


def _rises(times: pd.Series) -> bool:
    values = pd.DatetimeIndex(times).asi8 if times.dtype.kind == "M" else times.to_numpy()
    return bool((values[1:] > values[:-1]).all())


@dataclass
class _Reading:
    cells: Cells
    settings: Settings
    notes: list[str]
    time: str | None = None
    spelling: Spelling | None = None
    series: list[str] | None = None
    is_long: bool = False
    kinds: dict[str, Kind] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)

    def finish(self) -> Source:
        table, source_rows = self._timed_rows()
        table, source_rows = self._widened(table, source_rows)
        numbers = Numbers(self.settings, self.cells.decimal or "")
        if not self.cells.is_typed or self.is_long:
            table = numbers.convert(table, self.series or [], source_rows, self.notes)
        frame = table.to_pandas(ignore_metadata=True).set_axis(source_rows)
        markers = self._clear(frame, {**self.cells.markers, **numbers.markers})
        frame, series = self._with_series(frame)
        frame = self._in_order(frame, series)
        form = None
        if self.cells.text and self.cells.is_text and not self.is_long:
            form = Form(
                self.cells.text,
                frame.index.to_numpy(),
                self.time,
                series,
                self.spelling,
                numbers.decimal,
                numbers.units,
                markers,
            )
        frame = frame.reset_index(drop=True)
        frame.attrs = {"gapless": self._understood(frame, series, markers)}
        return Source(self.cells.name, frame, markers, self.ignored, form)

    def _timed_rows(self) -> tuple[pa.Table, np.ndarray]:
        """The rows of data, with one time column in place of its parts, and their numbers in the source."""
        cells, table = self.cells, self.cells.table
        self.kinds = {name: column_kind(column) for name, column in zip(table.column_names, table.columns, strict=True)}
        parts = find_parts(table, self.kinds, self.settings, cells.unnamed) if len(table) else {}
        kept = np.arange(len(table))
        if parts:
            times, self.spelling = read_times(table, parts, self.settings, cells.above(parts.values()), self.notes)
            first = min(parts.values(), key=table.column_names.index)
            table = table.drop_columns([name for name in parts.values() if name != first])
            is_own_name = len(parts.keys() - {"zone"}) == 1 and first not in cells.unnamed
            others = [name for name in table.column_names if name != first]
            self.time = next(iter(parts.values())) if is_own_name else unique_names([*others, "time"])[-1]
            table = table.set_column(table.column_names.index(first), self.time, times)
            if times.null_count:
                timed = np.asarray(times.is_valid())
                rows.check_untimed(cells, timed, list(parts.values()), self.settings, self.notes)
                table, kept = table.filter(timed), kept[timed]
        else:
            table = table.slice(0, rows.rows_before_blanks(table))
            kept = kept[: len(table)]
            self.notes.append("no time column: rows count as equal steps")
        if not len(table):
            raise GaplessError(f"{cells.name} holds no rows of data; check the export")
        names = [name for name in table.column_names if name != self.time]
        self.ignored = dict.fromkeys(other_time_columns(names, self.kinds) if parts else [], "time")
        return table.drop_columns(
            [name for name in names if name in cells.unnamed and rows.is_blank(table[name])]
        ), kept

    def _widened(self, table: pa.Table, source_rows: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        if self.settings.series is not None:
            self.series = find_columns(self.settings.series, table.column_names, "series")
        besides = [*self.ignored, *filter(None, [self.cells.file_column])]
        form = longform.find_long_form(table, self.kinds, self.time, besides, self.settings)
        if form is None or self.time is None:
            return table, source_rows
        table, firsts = longform.spread(table, form, self.time, self.settings, self.notes)
        self.is_long, self.series, self.ignored = True, form.series, {}
        return table, source_rows[firsts]

    def _sensors(self, frame: pd.DataFrame) -> list[str]:
        besides = {self.time, *(self.series or ()), *self.ignored}
        return [name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf" and name not in besides]

    def _clear(self, frame: pd.DataFrame, markers: dict[str, list[str]]) -> dict[str, list[str]]:
        """Empty the cells that hold no reading. Returns the markers of each column, with the numeric ones added."""
        besides = {self.time, self.cells.file_column, *(self.series or ()), *self.ignored}
        if not self.is_long:
            self.ignored |= roles.find_ignored(frame, [name for name in frame.columns if name not in besides])
        sensors = self._sensors(frame)
        for option, given in (("missing", self.settings.missing), ("keep", self.settings.keep)):
            find_columns(given if isinstance(given, dict) else [], list(frame.columns), option)
        wanted = set(sensors)
        columns = {name: column.to_numpy() for name, column in frame.items() if name in wanted}
        emptied = self._clear_infinities(columns, frame.index)
        markers = {name: list(found) for name, found in markers.items() if name in frame.columns}
        where: dict[str, list[str]] = {}
        for name, found in markers.items():
            for word in found:
                where.setdefault(repr(word), []).append(name)
        cleared = clear_markers(columns, self.settings)
        for name in {*emptied, *cleared}:
            frame[name] = columns[name]
        for code in dict.fromkeys(code for found in cleared.values() for code in found):
            counts = {name: found[code] for name, found in cleared.items() if code in found}
            where[f"{code:.10g} ({counted(sum(counts.values()), 'cell')})"] = list(counts)
            for name in counts:
                markers.setdefault(name, []).append(f"{code:.10g}")
        self.notes += [f"{marker} read as missing in {listed(names, 4)}" for marker, names in where.items()][:12]
        if not self.is_long:
            apply_flags(frame, sensors, self.settings, self.notes)
        return markers

    def _clear_infinities(self, columns: dict[str, np.ndarray], source_rows: pd.Index) -> list[str]:
        emptied = [name for name, values in columns.items() if values.dtype.kind == "f" and np.isinf(values).any()]
        for name in emptied:
            infinite = np.isinf(columns[name])
            is_named = "inf" in [word.lower().lstrip("+-") for word in values_for(self.settings.missing, name)]
            if not (self.settings.skip_bad or is_named):
                raise stray_error(name, "is infinite", int(source_rows[infinite.argmax()]))
            columns[name] = np.where(infinite, np.nan, columns[name])
            self.notes.append(f"{counted(int(infinite.sum()), 'infinite value')} in {name!r} read as missing")
        return emptied

    def _clock(self, frame: pd.DataFrame) -> np.ndarray:
        times = frame[self.time]
        return clock_of(times, 0 if isinstance(times.dtype, pd.DatetimeTZDtype) else None)

    def _with_series(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
        file, keys = self.cells.file_column, self.series
        if keys is None:
            names = [name for name in frame.columns if name not in (self.time, file)]
            names = [name for name in names if self.ignored.get(name, "id") == "id"]
            may_repeat = self.time and not _rises(frame[self.time])
            keys = roles.find_series(frame, names, self._clock(frame) if may_repeat else None)
        self.series = keys
        if file and file in frame.columns and file not in keys:
            is_apart = self.time is None and not keys
            if self.time:
                frame, is_apart = ordering.merge_files(frame, file, [*keys, self.time], self._sensors(frame))
            keys = [*keys, file] if is_apart and self.settings.series is None else keys
            frame = frame if file in keys else frame.drop(columns=file, errors="ignore")
        if not keys:
            return frame, None
        series = keys[0]
        if len(keys) > 1:
            series = "/".join(keys)
            frame[series] = frame[keys[0]].astype(str).str.cat([frame[key].astype(str) for key in keys[1:]], sep="/")
            self.ignored |= dict.fromkeys(keys, "id")
        self.ignored.pop(series, None)
        self.notes.append(f"{frame[series].nunique():,} series, told apart by {listed(keys)}")
        return frame, series

    def _in_order(self, frame: pd.DataFrame, series: str | None) -> pd.DataFrame:
        if self.time is None:
            return frame
        codes = pd.factorize(frame[series])[0] if series else np.zeros(len(frame), np.int8)
        clock = self._clock(frame)
        is_dated = frame[self.time].dtype.kind == "M"
        is_zoned = not is_dated or frame[self.time].dt.tz is not None
        if (order := ordering.sort_rows(frame, codes, clock, self.notes)) is not None:
            frame, codes, clock = frame.take(order), codes[order], clock[order]
        readings = [name for name in frame.columns if name not in (self.time, *self.ignored)]
        if (kept := ordering.drop_copies(frame, codes, clock, readings, is_zoned, self.notes)) is not None:
            frame, codes, clock = frame.take(kept), codes[kept], clock[kept]
        if is_dated:
            ordering.note_strays(frame[self.time], clock, self.notes)
            if self.settings.timezone:
                frame[self.time] = zones.localize(frame[self.time], codes, zones.named_zone(self.settings.timezone))
        return frame

    def _understood(self, frame: pd.DataFrame, series: str | None, markers: dict[str, list[str]]) -> dict[str, Any]:
        names, settings = list(frame.columns), self.settings
        inputs = None if settings.inputs is None else find_columns(settings.inputs, names, "inputs")
        self.ignored = {name: what for name, what in self.ignored.items() if name not in (inputs or ())}
        if self.ignored:
            self.notes.append(f"not sensors: {listed(self.ignored, 6)}")
        self.ignored |= dict.fromkeys(find_columns(settings.flags if not self.is_long else [], names, "flags"), "flag")
        self.ignored |= dict.fromkeys(find_columns(settings.ignore, names, "ignore"), "ignored")
        hold = find_columns(settings.hold or [], names, "hold")
        if settings.hold is None and self.is_long and "changed" in words(self.time or ""):
            hold = [name for name in names if name not in (self.time, series, *self.ignored)]
            self.notes.append("logged on change: silence means unchanged")
        bounds = dict(zip(find_columns(settings.bounds, names, "bounds"), settings.bounds.values(), strict=False))
        return {
            "time": self.time,
            "series": series,
            "ignore": list(self.ignored),
            "hold": hold,
            "bounds": bounds,
            "inputs": inputs,
            "markers": _Uncopied(markers),
            "date_order": self.spelling.order if self.spelling else None,
            "notes": self.notes,
        }
