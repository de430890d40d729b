"""Write a table in the format that a path's ending names."""

from __future__ import annotations

import csv
import gzip
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gapless.atomic import check_writable, replacing
from gapless.errors import GaplessError
from gapless.files.records import write_lines
from gapless.files.workbook import write_sheet
from gapless.table.frames import to_pandas

Destination = str | os.PathLike[str] | None

SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".dat": ",", ".tsv": "\t", ".tab": "\t"}
_ENDINGS = (*SEPARATORS, ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx")
_CELLS_AT_ONCE = 2**20
# Text that a spreadsheet would run. "-" and "+5 V" it would not.
_FORMULA = r"^([=@].|[-+].*[(|!=])"


def write(table: Any, path: Destination = None) -> None:
    """Write CSV, TSV or JSON lines (each also as .gz), Parquet or xlsx; CSV to standard output without a path.

    The file appears whole or not at all.
    """
    check_destination(path)
    frame = to_pandas(table)
    if any(frame.index.names) or frame.index.dtype.kind == "M":
        frame = frame.reset_index(names=None if any(frame.index.names) else "time")
    kind = ending(path)
    if kind in SEPARATORS:
        with opened(path) as file:
            _write_delimited(frame, SEPARATORS[kind], file)
    elif kind in (".jsonl", ".ndjson"):
        with opened(path) as file:
            write_lines(_with_text_times(frame, "T"), file)
    elif kind == ".xlsx":
        with replacing(str(path)) as temporary:
            write_sheet(frame, temporary)
    else:
        import pyarrow.parquet as parquet

        with replacing(str(path)) as temporary:
            parquet.write_table(pa.Table.from_pandas(frame, preserve_index=False), temporary)


def check_destination(path: Destination) -> None:
    """Refuse a path that cannot be written, before any long work is spent on its contents."""
    if path is None or path == "-":
        return
    check_writable(path)
    if ending(path) not in _ENDINGS or (_is_gzip(path) and ending(path) in (".parquet", ".pq", ".xlsx")):
        raise GaplessError(
            f"cannot tell which format {path} should have; end it in .csv, .tsv, .jsonl, .parquet or .xlsx"
        )


def ending(path: Destination) -> str:
    return "" if path is None else Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def _is_gzip(path: Destination) -> bool:
    return str(path).lower().endswith(".gz")


@contextmanager
def opened(path: Destination) -> Iterator[IO[bytes]]:
    if path is None or path == "-":
        sys.stdout.flush()
        # A notebook's standard output takes only text.
        stream = getattr(sys.stdout, "buffer", None) or io.BytesIO()
        yield stream
        if not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(stream.getvalue().decode(errors="replace"))
        sys.stdout.flush()
        return
    with replacing(path) as temporary, temporary.open("wb") as file:
        if _is_gzip(path):
            with gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
                yield packed  # type: ignore[misc]
        else:
            yield file


def to_text(column: pd.Series) -> pa.Array:
    """Cells as they are written: the shortest digits that read back the same, and null for a missing value."""
    if column.dtype.kind in "biuf":
        return pa.array(column, from_pandas=True).cast(pa.large_string())
    if column.dtype.kind == "M":
        return _times_as_text(column, " ")
    places, values = pd.factorize(column)
    text = pa.array([str(value) for value in values.tolist()], pa.large_string())
    return pc.replace_substring_regex(text, _FORMULA, r"'\1").take(pa.array(places, mask=places < 0))


def quoted(text: pa.Array, separator: str) -> pa.Array:
    """Put quotes round the cells that need them."""
    needy = pc.match_substring_regex(text, f'[{re.escape(separator)}"\r\n]|^#')
    if not pc.any(needy).as_py():
        return text
    return pc.if_else(needy, in_quotes(text), text)


def in_quotes(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.replace_substring(text, '"', '""'), "(?s)^(.*)$", r'"\1"')


def joined(columns: Iterable[pa.Array], separator: str, newline: str) -> pa.Buffer:
    """Columns of large strings as the bytes of their lines."""
    glue, end, nothing = (pa.scalar(each, pa.large_string()) for each in (separator, newline, ""))
    rows = pc.binary_join_element_wise(*columns, glue, null_handling="replace")
    lines = pc.binary_join_element_wise(rows, nothing, end)
    lines = lines.combine_chunks() if isinstance(lines, pa.ChunkedArray) else lines
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py() or 0]


def batches(rows: int, columns: int) -> Iterator[slice]:
    size = max(1000, _CELLS_AT_ONCE // max(columns, 1))
    return (slice(start, start + size) for start in range(0, rows, size))


def _write_delimited(frame: pd.DataFrame, separator: str, file: IO[bytes]) -> None:
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(to_text(pd.Series(frame.columns)).to_pylist())
    file.write(header.getvalue().encode())
    columns = [
        pa.array(column, from_pandas=True) if column.dtype.kind in "biuf" else quoted(to_text(column), separator)
        for _, column in frame.items()
    ]

    def lines(rows: slice) -> pa.Buffer:
        return joined((column[rows].cast(pa.large_string()) for column in columns), separator, "\n")

    for block in in_parallel(lines, list(batches(*frame.shape))):
        file.write(block)


def in_parallel(work: Callable[[slice], pa.Buffer], parts: list[slice]) -> Iterator[pa.Buffer]:
    """The results in order, a few at a time, so that a slow disk does not let them pile up."""
    workers = pa.cpu_count()
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(parts), 2 * workers):
            yield from pool.map(work, parts[start : start + 2 * workers])


def _with_text_times(frame: pd.DataFrame, middle: str) -> pd.DataFrame:
    times = {
        name: _times_as_text(column, middle).to_pandas().array
        for name, column in frame.items()
        if column.dtype.kind == "M"
    }
    return frame.assign(**times)


def _times_as_text(column: pd.Series, middle: str) -> pa.Array:
    """ISO 8601, with as many digits of a second as the column needs, and the offset if it has a zone."""
    wall = pa.array(column.dt.tz_localize(None))
    for unit in ("s", "ms", "us", "ns"):
        with suppress(pa.ArrowInvalid):
            text = wall.cast(pa.timestamp(unit)).cast(pa.large_string())
            break
    text = pc.replace_substring(text, " ", middle) if middle != " " else text
    if column.dt.tz is None:
        return text
    minutes = (column.dt.tz_localize(None) - column.dt.tz_convert(None)).dt.total_seconds().fillna(0) // 60
    found, places = np.unique(minutes.to_numpy(int), return_inverse=True)
    offsets = pa.array(
        [f"{'-' if each < 0 else '+'}{abs(each) // 60:02}:{abs(each) % 60:02}" for each in found], pa.large_string()
    )
    return pc.binary_join_element_wise(text, offsets.take(places), pa.scalar("", pa.large_string()))
