"""Workbooks. A sheet is read as comma-separated text, so that one reader finds the table in both."""

from __future__ import annotations

import csv
import datetime as dt
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from gapless.errors import GaplessError, listed
from gapless.files.settings import find_columns

_MOST_ROWS, _MOST_COLUMNS = 2**20, 2**14


def sheet_as_csv(data: pa.Buffer, name: str, sheet: str | int | None, notes: list[str]) -> pa.Buffer:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = book.sheet_names
        if sheet is not None:
            numbered = str(sheet).isdigit() and str(sheet) not in titles and 0 < int(sheet) <= len(titles)
            titles = [titles[int(sheet) - 1]] if numbered else find_columns([str(sheet)], titles, "sheet", "sheet")
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
        chosen = max(sheets, key=lambda each: each.height * each.width)
        rows = chosen.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise GaplessError(f"{name} is not a readable workbook ({error}); save it again") from None
    if len(titles) > 1:
        others = listed([title for title in titles if title != chosen.name])
        notes.append(f"read the largest sheet, {chosen.name}; --sheet picks one of {others}")
    out = io.StringIO()
    csv.writer(out).writerows([_text(cell) for cell in row] for row in rows)
    return pa.py_buffer(out.getvalue().encode())


def _text(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A stored 1.234 is no thousand, whatever the text cells beside it look like.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, dt.timedelta):
        cell = dt.datetime.min + cell
        return f"{cell.hour + 24 * (cell.day - 1)}:{_tidy(cell):%M:%S}"
    if isinstance(cell, dt.time):
        return _tidy(dt.datetime.combine(dt.date.min, cell)).time().isoformat()
    return _tidy(cell).isoformat(" ") if isinstance(cell, dt.datetime) else str(cell)


def _tidy(moment: dt.datetime) -> dt.datetime:
    """Undo the rounding error of a time stored as a fraction of a day."""
    return moment + dt.timedelta(milliseconds=1) if moment.microsecond == 999_000 else moment


def write_sheet(frame: pd.DataFrame, path: Path) -> None:
    """Every text goes into a text cell, so none becomes a formula, a link or a number."""
    import xlsxwriter

    if len(frame) >= _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise GaplessError(
            f"a sheet holds {_MOST_ROWS - 1:,} rows of {_MOST_COLUMNS:,} columns, and the table has {len(frame):,} of "
            f"{frame.shape[1]:,}; write .csv or .parquet"
        )
    with xlsxwriter.Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        stamp = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        sheet.freeze_panes(1, 0)
        writers: list[Callable[..., object]] = []
        columns = []
        for at, (name, column) in enumerate(frame.items()):
            sheet.write_string(0, at, name)
            kind = column.dtype.kind
            sheet.set_column(at, at, 20 if kind == "M" else max(10, len(name) + 2))
            # A spreadsheet's own times have no zone, so times with one are written as text.
            if kind == "M" and column.dt.tz is None:
                writers.append(partial(sheet.write_datetime, cell_format=stamp))
            elif kind in "biuf":
                writers.append(sheet.write_boolean if kind == "b" else sheet.write_number)
                column = column.astype(str).astype(float) if column.dtype == "float32" else column
            else:
                writers.append(lambda row, at, cell: sheet.write_string(row, at, str(cell)))
            columns.append(column.astype(object).where(column.notna(), None))
        for row, cells in enumerate(zip(*columns, strict=True), 1):
            for at, cell in enumerate(cells):
                if cell is not None:
                    writers[at](row, at, cell)
