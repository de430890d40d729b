"""The cells of a source, and those of several sources or blocks as one table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gapless.files import delimited
from gapless.files.cells import Kind, column_kind, kind_of
from gapless.files.layout import unique_names
from gapless.files.limits import check_size
from gapless.files.vocabulary import words


@dataclass(frozen=True)
class Cells:
    """What a source holds, before any column has a meaning."""

    name: str
    table: pa.Table
    text: delimited.Text | None = None
    is_text: bool = False  # True where the source is delimited text, not a workbook turned into it
    is_typed: bool = False  # True where text among numbers would be no accident
    markers: dict[str, list[str]] = field(default_factory=dict)
    unnamed: frozenset[str] = frozenset()
    file_column: str | None = None
    decimal: str | None = None  # where Arrow has converted numbers with a decimal comma

    def above(self, names: Iterable[str]) -> str:
        """All that stands above some columns: their names, units and formats."""
        places = [self.table.column_names.index(name) for name in names]
        rows = self.text.layout.above if self.text else [self.table.column_names]
        return " ".join(row[at] for row in rows for at in places if at < len(row))


def side_by_side(cells: Cells) -> list[Cells]:
    """Split a trend export in which each sensor has a time column of its own, at its left."""
    table, names = cells.table, cells.table.column_names
    if cells.text is None or column_kind(table.column(0)) is not Kind.STAMP:
        return [cells]
    stamps = _stamp_columns(table)
    width = len(names) // len(stamps)
    if width < 2 or stamps != names[::width][: len(stamps)] or all(table[name].equals(table[0]) for name in stamps):
        return [cells]
    if not set.intersection(*(set(words(name)) for name in stamps)):
        return [cells]
    blocks = (table.select(names[start : start + width]) for start in range(0, width * len(stamps), width))
    rest = names[width * len(stamps) :]
    if any(table[name].null_count < len(table) for name in rest):
        return [cells]
    return [replace(cells, table=block.rename_columns({block.column_names[0]: "time"})) for block in blocks]


def unfolded(cells: Cells, notes: list[str]) -> Cells:
    """Turn a meter's table, with a row for each day and a column for each time of day, into a row for each reading."""
    table, names = cells.table, cells.table.column_names
    clocks = [name for name in names if kind_of(name) is Kind.CLOCK]
    if len(clocks) < 12 or 2 * len(clocks) < len(names):
        return cells
    days = table.drop_columns(clocks)
    if not _stamp_columns(days):
        return cells
    kind = _common_type({table[name].type for name in clocks} - {pa.null()})
    readings = pa.chunked_array([chunk for name in clocks for chunk in table[name].cast(kind).chunks], kind)
    # A day that ends at 0:00 counts its intervals by their ends.
    times = [*clocks[:-1], "24:00" if not clocks[-1].strip("0:") else clocks[-1]]
    day, slot = np.divmod(np.arange(len(readings)), len(clocks))
    columns = [*days.take(day).columns, pa.array(times).take(slot), readings.take(slot * len(table) + day)]
    notes.append(f"{len(clocks)} columns of times of day unfolded into rows")
    return Cells(
        cells.name, pa.table(columns, unique_names([*days.column_names, "time of day", "value"])), decimal=cells.decimal
    )


def _stamp_columns(table: pa.Table) -> list[str]:
    return [
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if column_kind(column) is Kind.STAMP
    ]


def stacked(parts: list[Cells]) -> Cells:
    """The files' rows end to end, with columns matched by name and a column naming each file."""
    spelling: dict[str, str] = {}
    types: dict[str, set[pa.DataType]] = {}
    tables = []
    for part in parts:
        stamps = _stamp_columns(part.table)
        # A file's one time column is the same column under any name.
        keys = ["" if [name] == stamps else name.casefold() for name in part.table.column_names]
        names = [spelling.setdefault(key, name) for key, name in zip(keys, part.table.column_names, strict=True)]
        tables.append(part.table.rename_columns(unique_names(names)))
        for column in tables[-1].schema:
            types.setdefault(column.name, set()).add(column.type)
    check_size(sum(map(len, tables)), len(types), "the set of files")
    common = {name: _common_type(kinds - {pa.null()}) for name, kinds in types.items()}
    tables = [each.cast(pa.schema({name: common[name] for name in each.column_names})) for each in tables]
    table = pa.concat_tables(tables, promote_options="default")
    short = [Path(part.name).name for part in parts]
    labels = pa.array(unique_names(short if len(set(short)) == len(short) else [part.name for part in parts]))
    owner = np.repeat(np.arange(len(parts), dtype=np.int32), [len(each) for each in tables])
    file_column = unique_names([*table.column_names, "file"])[-1]
    return Cells(
        parts[0].name + " and the files after it" * (parts[0].name != parts[-1].name),
        table.append_column(file_column, pa.DictionaryArray.from_arrays(owner, labels)),
        is_typed=all(part.is_typed for part in parts),
        markers={name: found for part in parts for name, found in part.markers.items()},
        unnamed=frozenset(name for part in parts for name in part.unnamed),
        file_column=file_column,
        decimal=next((part.decimal for part in parts if part.decimal), None),
    )


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return kinds.pop()
    numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    return pa.float64() if numeric else pa.string()
