"""Write a changed table over the text that it was read from, so that all that is unchanged stays as it was."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gapless.files import writer
from gapless.files.cells import sample
from gapless.files.delimited import Text, cells_as_written
from gapless.files.respelling import respell
from gapless.files.times import Spelling
from gapless.files.writer import Destination
from gapless.table.frames import to_pandas

_EXAMPLES = 1000
_EXTRA_DECIMALS = 2


@dataclass(frozen=True)
class Form:
    """A wide, delimited file, and how its table was drawn from it."""

    text: Text
    rows: np.ndarray  # for each row of the table, its row in the text
    time: str | None
    series: str | None
    spelling: Spelling | None
    decimal: str
    units: dict[str, str]
    markers: dict[str, list[str]]

    def suits(self, path: Destination) -> bool:
        """False where the path's ending asks for another format."""
        wanted, own = writer.ending(path), writer.ending(self.text.name)
        if wanted == own or not wanted:
            return True
        if wanted == ".csv":
            return not self.text.is_aligned and writer.SEPARATORS.get(own) != "\t"
        if writer.SEPARATORS.get(wanted) == "\t":
            return not self.text.is_aligned and self.text.layout.separator == "\t"
        return wanted in writer.SEPARATORS


def rewrite(form: Form, before: pd.DataFrame, after: pd.DataFrame, path: Destination) -> None:
    after = to_pandas(after).reset_index(drop=True)
    origin = _origins(form, before, after)
    if (order := _file_order(form, before, after, origin)) is not None:
        after, origin = after.take(order).reset_index(drop=True), origin[order]
    draft = _Draft(form, before, after, origin)
    text, added = form.text, [name for name in after.columns if name not in before.columns]
    columns = [*map(draft.column, text.layout.names), *map(draft.added_column, added)]
    separator = text.layout.separator
    if text.is_aligned:
        columns, separator = _aligned(columns, text), " "
    encoder = codecs.getincrementalencoder(text.encoding)("replace")
    with writer.opened(path) as file:
        file.write(encoder.encode(_top(text, added, separator)))
        for rows in writer.batches(len(after), len(columns)):
            block = writer.joined((column[rows] for column in columns), separator, text.newline)
            file.write(block if text.encoding == "utf-8" else encoder.encode(str(block, "utf-8")))


def _origins(form: Form, before: pd.DataFrame, after: pd.DataFrame) -> np.ndarray:
    """For each row of `after`, its position in `before`, or -1 if it is new."""
    keys = [name for name in (form.series, form.time) if name]
    if len(after) == len(before) and all(after[key].equals(before[key]) for key in keys):
        return np.arange(len(before))

    def identities(frame: pd.DataFrame) -> pd.MultiIndex:
        turn = frame.groupby(keys, sort=False, observed=True).cumcount() if keys else np.arange(len(frame))
        return pd.MultiIndex.from_arrays([*(frame[key] for key in keys), turn])

    return np.asarray(identities(before).get_indexer(identities(after)))


def _file_order(form: Form, before: pd.DataFrame, after: pd.DataFrame, origin: np.ndarray) -> np.ndarray | None:
    """Keep newest-first and interleaved rows so. A file in no order at all comes out sorted."""
    if form.time is None or (np.diff(form.rows) > 0).all():
        return None
    as_filed = before[form.time].iloc[np.argsort(form.rows)]
    if not (as_filed.is_monotonic_increasing or as_filed.is_monotonic_decreasing):
        return None
    rank = after[form.time].rank(method="dense", ascending=as_filed.is_monotonic_increasing).to_numpy()
    return np.lexsort((np.where(origin < 0, len(form.rows) + form.rows.max(), form.rows[origin]), rank))


class _Draft:
    """The cells of the new file, column by column."""

    def __init__(self, form: Form, before: pd.DataFrame, after: pd.DataFrame, origin: np.ndarray) -> None:
        self.form, self.origin = form, origin
        self.is_new = origin < 0
        self.cells, self.has_quotes = cells_as_written(form.text)
        self.separator = " " if form.text.is_aligned else form.text.layout.separator
        self.source_rows = pa.array(form.rows[origin], mask=self.is_new)
        self.ignored = set(before.attrs.get("gapless", {}).get("ignore", ()))
        markers = (marker for found in form.markers.values() for marker in found)
        self.no_data_word = next((marker for marker in markers if not re.search(r"\d", marker)), None)
        # pandas copies attrs into every column that is taken.
        self.before, self.after = (frame.copy(deep=False) for frame in (before, after))
        self.before.attrs = self.after.attrs = {}

    def column(self, name: str) -> pa.Array:
        source = self.cells[name].cast(pa.large_string()).combine_chunks()
        source = source if self.has_quotes else writer.quoted(source, self.separator)
        cells = source.take(self.source_rows)
        if self.form.spelling and name in self.form.spelling.parts.values():
            if not self.is_new.any():
                return cells
            return _replaced(cells, self.is_new, self._dressed(pa.array(self._times[name], pa.large_string()), source))
        if name not in self.before.columns or name not in self.after.columns:
            return cells
        new, old = self.after[name], self.before[name]
        is_empty = np.asarray(pd.isna(new.array))
        changed = self.is_new | (_comparable(old)[self.origin] != _comparable(new))
        changed &= self.is_new | ~(is_empty & np.asarray(pd.isna(old.array))[self.origin])
        if (filled := changed & ~is_empty).any():
            values = pd.Series(new.array[filled], name=name, copy=False)
            cells = _replaced(cells, filled, self._dressed(self._spelled(values, name), source))
        if (emptied := changed & is_empty).any():
            cells = _replaced(cells, emptied, self._blanks(name, source, emptied))
        return cells

    def added_column(self, name: str) -> pa.Array:
        stem = name.rpartition("_")[0]
        return writer.quoted(
            self._spelled(self.after[name], stem if stem in self.before.columns else None), self.separator
        )

    @cached_property
    def _times(self) -> dict[str, list[str]]:
        assert self.form.spelling
        rows = self.form.rows[np.unique(np.linspace(0, len(self.form.rows) - 1, _EXAMPLES).astype(int))]
        rows = np.concatenate([rows, self.form.rows[:200]])
        examples = {
            name: [cell.strip().strip('"') for cell in self.cells[name].take(rows).drop_null().to_pylist()]
            for name in self.form.spelling.parts.values()
        }
        return respell(self.after[self.form.time][self.is_new], self.form.spelling, examples)

    def _spelled(self, values: pd.Series, like: str | None) -> pa.Array:
        """New values as text, with a little more precision than the readings of the column `like` have."""
        if values.dtype.kind != "f":
            return writer.to_text(values)
        if like is not None and self.before[like].dtype.kind in "iuf":
            values = _rounded(values, self.before[like].to_numpy(float))
        text = writer.to_text(values)
        if like and self.cells.schema.get_field_index(like) >= 0 and (zeros := self._fixed_decimals(str(like))):
            text = pc.replace_substring_regex(text, r"^(-?\d+)\.?(\d*)$", rf"\1.\2{'0' * zeros}")
            text = pc.replace_substring_regex(text, rf"(\.\d{{{zeros}}}\d*?)0*$", r"\1")
        text = text if self.form.decimal == "." else pc.replace_substring(text, ".", self.form.decimal)
        unit = self.form.units.get(like or "") if values.name == like else None
        return pc.replace_substring_regex(text, "^(.+)$", rf"\1{unit}") if unit else text

    def _fixed_decimals(self, name: str) -> int:
        """The decimals that every reading of a column is written with, zeros included."""
        cells = [
            cell for cell in sample(self.cells[name], 60) if cell.strip('" ') not in self.form.markers.get(name, ())
        ]
        found = (re.match(rf'[ "]*[-+]?[\d ]+(?:[{self.form.decimal}](\d*))?', cell) for cell in cells)
        return min((len(match[1] or "") for match in found if match), default=0)

    def _dressed(self, text: pa.Array, source: pa.Array) -> pa.Array:
        """Quote new cells if the column's own are, or if they need it."""
        own = source[:200].drop_null()
        if np.asarray(pc.starts_with(own, '"')).sum() > 0.9 * len(own):
            return writer.in_quotes(text)
        return text if self.form.text.is_aligned else writer.quoted(text, self.separator)

    def _blanks(self, name: str, source: pa.Array, rows: np.ndarray) -> pa.Array:
        """What stands in cells that have no value: an id that never changes, else the file's mark for no data."""
        column = self.before[name]
        if name in self.ignored and column.notna().all():
            by = [self.before[self.form.series]] if self.form.series else np.zeros(len(column))
            if (column.groupby(by, observed=True).nunique() == 1).all():
                nearest = pd.Series(np.where(self.is_new, np.nan, self.origin))
                by = self.after[self.form.series] if self.form.series else np.zeros(len(nearest))
                nearest = nearest.groupby(by, observed=True).ffill().groupby(by, observed=True).bfill().fillna(0)
                return source.take(self.form.rows[nearest.to_numpy(int)[rows]])
        marker = self.no_data_word if column.dtype.kind in "iuf" else None
        if name in self.form.markers and column.hasnans:
            marker = source[int(self.form.rows[column.isna().argmax()])].as_py()
        return pa.repeat(pa.scalar(marker, pa.large_string()), int(rows.sum()))


def _comparable(column: pd.Series) -> np.ndarray:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return column.to_numpy() if is_plain else column.to_numpy(object, na_value=None)


def _replaced(cells: pa.Array, rows: np.ndarray, text: pa.Array) -> pa.Array:
    return pc.replace_with_mask(cells, pa.array(rows), text)


def _rounded(values: pd.Series, readings: np.ndarray) -> pd.Series:
    readings = readings[~np.isnan(readings)][:_EXAMPLES]
    decimals = next((count for count in range(9) if (readings.round(count) == readings).all()), None)
    return (
        values
        if decimals is None
        else pd.Series(values.to_numpy(float).round(decimals + _EXTRA_DECIMALS) + 0, name=values.name)
    )


def _aligned(columns: list[pa.Array], text: Text) -> list[pa.Array]:
    """Pad the cells to end where those of the first row end. An empty cell would shift its neighbours."""
    line, end, padded = text.top[-1], 0, []
    for at, column in enumerate(columns):
        cell = text.layout.sample[0][at] if at < len(text.layout.sample[0]) else ""
        start, end = end, line.find(cell, end) + len(cell) if cell else end
        padded.append(pc.utf8_lpad(column.fill_null("NA"), max(0, end - start - (at > 0))))
    return padded


def _top(text: Text, added: list[str], separator: str) -> str:
    """The lines above the data, with the names of added columns."""
    lines = text.top[:-1]
    if added and (header := text.layout.header_line) is not None and (row := text.layout.header_row) is not None:
        names = writer.quoted(writer.to_text(pd.Series(added)), separator).to_pylist()
        absent = len(text.layout.names) - len(text.layout.above[row])
        lines[header] = separator.join([lines[header].rstrip("\r\n"), *[""] * absent, *names]) + text.newline
    return "".join(lines)
