"""Tell rows of data from the empty rows, repeated headers and totals among them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapless.errors import GaplessError
from gapless.files.cells import Kind, is_text, kind_of
from gapless.files.settings import Settings
from gapless.files.stacking import Cells
from gapless.files.vocabulary import counted

_MOST_FOOTER_ROWS = 30


def check_untimed(cells: Cells, timed: np.ndarray, columns: list[str], settings: Settings, notes: list[str]) -> None:
    """Check that the rows without a readable time hold no readings, so that leaving them out loses nothing."""
    table = cells.table
    untimed = np.flatnonzero(~timed)
    untimed = untimed[~_is_empty(table.take(untimed))]
    last = int(np.flatnonzero(timed)[-1]) if timed.any() else len(table)
    openers = {row[0] for row in cells.text.layout.above if row and row[0]} if cells.text else set()
    remarks, damaged = [], 0
    for at, record in _records(table, untimed):
        row = ["" if cell is None else str(cell).strip() for cell in record.values()]
        time = " ".join(str(record[name]).strip() for name in columns if record[name] is not None)
        _refuse_other_header(row, table.column_names, at, cells.name)
        is_dated = re.match(r"\d", time) is not None
        is_footer = at > last and (untimed > last).sum() <= _MOST_FOOTER_ROWS and not is_dated
        is_wordy = Kind.NUMBER not in map(kind_of, row) and (not is_dated or time in openers)
        if is_footer or is_wordy or row[0].startswith("#") or (row[0] in openers and not is_dated):
            remarks.append(" ".join(filter(None, row)))
        elif settings.skip_bad:
            damaged += 1
        else:
            fault = f"the unreadable time {time!r:.40}" if time else "readings but no time"
            raise GaplessError(
                f"data row {at + 1:,} of {cells.name} has {fault}; mend it, or leave such rows out with --skip-bad"
            )
    if remarks := [remark for remark in remarks if remark]:
        notes.append(
            f"{counted(len(remarks), 'row')} of headers, totals or remarks skipped, such as {remarks[0][:50]!r}"
        )
    if damaged:
        notes.append(f"{counted(damaged, 'row')} without a readable time skipped")


def rows_before_blanks(table: pa.Table) -> int:
    """Without times, an empty row is a step with no readings, unless only empty rows follow it."""
    if len(table) and not _is_empty(table.slice(len(table) - 1)).all():
        return len(table)
    filled = np.flatnonzero(~_is_empty(table))
    return int(filled[-1]) + 1 if len(filled) else 0


def is_blank(column: pa.ChunkedArray) -> bool:
    return bool(_is_empty(pa.table({"column": column})).all())


def _is_empty(table: pa.Table) -> np.ndarray:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        if not pa.types.is_dictionary(column.type):
            blank = (
                pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True) if is_text(column) else column.is_null()
            )
            empty &= np.asarray(blank)
    return empty


def _records(table: pa.Table, rows: np.ndarray) -> Iterator[tuple[int, dict[str, Any]]]:
    for start in range(0, len(rows), 1000):
        batch = rows[start : start + 1000]
        yield from zip(batch.tolist(), table.take(batch).to_pylist(), strict=True)


def _refuse_other_header(row: list[str], names: list[str], at: int, source: str) -> None:
    known = set(names)
    if sum(cell in known for cell in row) > 1 and any(
        cell != name and (cell in known or kind_of(cell) is Kind.WORD) and cell.lstrip("#% ") != name
        for cell, name in zip(row, names, strict=True)
        if name != "file"
    ):
        raise GaplessError(
            f"{source} has a second header, with other columns, at data row {at + 1:,}; "
            "split the file there and give both parts"
        )
