"""Open files, folders and standard input, and return their cells as one Arrow table."""

from __future__ import annotations

import io
import mmap
import os
import re
import sys
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from gapless.errors import GaplessError
from gapless.files import delimited
from gapless.files.layout import unique_names
from gapless.files.limits import check_bytes, check_size
from gapless.files.records import parse_json
from gapless.files.settings import Settings
from gapless.files.stacking import Cells, side_by_side, stacked, unfolded
from gapless.files.vocabulary import word_set
from gapless.files.workbook import sheet_as_csv

Place = str | os.PathLike[str] | IO[Any]
Places = Place | Sequence[Place]

_DATA_ENDINGS = word_set(".csv .tsv .tab .txt .dat .log .asc .rdb .xlsx .xlsm .xls .ods .parquet .pq .jsonl .ndjson")
_MAPPED_BYTES = 2**24
_COMPRESSION = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*["}]')


def load(source: Places, settings: Settings, notes: list[str], is_kept: bool) -> Cells:
    """Text that `is_kept` for later is copied, in case its file changes. Other large files are only mapped."""
    places = source if isinstance(source, list | tuple) else [source]
    parts = [
        unfolded(_cells(data, name, settings, notes), notes)
        for place in places
        for name, packed in _contents(place, is_kept)  # type: ignore[arg-type]
        for name, data in _unpacked(name, packed)
    ]
    if not parts:
        raise GaplessError("no file was given; name a file, a folder, or - for standard input")
    if len(parts) > 1:
        notes[:] = [f"{len(parts)} files read as one table", *dict.fromkeys(notes)]
    elif settings.time is None and len(parts := side_by_side(parts[0])) > 1:
        notes.append(f"{len(parts)} blocks of columns, each with its own times, joined")
    cells = parts[0] if len(parts) == 1 else stacked(parts)
    check_size(cells.table.num_rows, cells.table.num_columns, cells.name)
    return cells


def _contents(place: Place, is_kept: bool) -> Iterator[tuple[str, pa.Buffer]]:
    if not isinstance(place, str | os.PathLike):
        if not hasattr(place, "read"):
            raise GaplessError(f"cannot read a {type(place).__name__}; give a path or an open file")
        yield "the input", _drained(place, "the input")
    elif place == "-":
        yield "standard input", _drained(sys.stdin.buffer, "standard input")
    else:
        for path in _paths(Path(place).expanduser()):
            try:
                check_bytes(size := path.stat().st_size, str(path))
                with path.open("rb") as file:
                    if size > _MAPPED_BYTES and not is_kept:
                        data = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                    else:  # a pipe has no size
                        data = pa.py_buffer(file.read()) if size else _drained(file, str(path))
            except OSError as error:
                raise GaplessError(f"cannot open {path}: {error.strerror}; check the path") from None
            yield str(path), data


def _paths(path: Path) -> list[Path]:
    if path.is_dir():
        found = sorted(each for each in path.rglob("*") if _is_data(each.relative_to(path)) and each.is_file())
        if not found:
            raise GaplessError(f"the folder {path} holds no data files; name the files themselves")
        return found
    if not path.exists() and (matched := sorted(Path(path.anchor).glob(str(path.relative_to(path.anchor))))):
        return [each for match in matched for each in _paths(match)]
    return [path]


def _is_data(path: Path) -> bool:
    name = re.sub(r"\.(gz|bz2|zst)$", "", path.name.lower())
    is_hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return Path(name).suffix in _DATA_ENDINGS and not is_hidden and not name.startswith(("readme", "license"))


def _drained(stream: IO[Any], name: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    while block := stream.read(2**22):
        sink.write(block.encode() if isinstance(block, str) else block)
        check_bytes(sink.tell(), name)
    return sink.getvalue()


def _unpacked(name: str, data: pa.Buffer) -> Iterator[tuple[str, pa.Buffer]]:
    magic = data[:4].to_pybytes()
    codec = next((codec for start, codec in _COMPRESSION.items() if magic.startswith(start)), None)
    try:
        if codec:
            yield name, _drained(pa.CompressedInputStream(pa.BufferReader(data), codec), name)
        elif name.lower().endswith(".zip"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                members = sorted(each for each in archive.namelist() if _is_data(Path(each)))
                if not members:
                    raise GaplessError(f"{name} holds no data files; unpack it and name the files")
                for member in members:
                    yield f"{name}/{member}", _drained(archive.open(member), name)
        else:
            yield name, data
    except (OSError, zipfile.BadZipFile) as error:
        raise GaplessError(f"{name} is damaged or cut short ({error}); copy it again") from None


def _cells(data: pa.Buffer, name: str, settings: Settings, notes: list[str]) -> Cells:
    start = data[:64].to_pybytes()
    if start.startswith(b"PAR1"):
        return Cells(name, _parquet(data, name), is_typed=True)
    if _JSON.match(start):
        return Cells(name, parse_json(data, name, settings.encoding))
    is_workbook = start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if is_workbook:
        data = sheet_as_csv(data, name, settings.sheet, notes)
        settings = replace(settings, separator=",", encoding="utf-8")
    text = delimited.open_text(data, name, settings, notes)
    table, markers, decimal = delimited.parse(text, settings, notes)
    return Cells(name, table, text, not is_workbook, markers=markers, unnamed=text.layout.unnamed, decimal=decimal)


def _parquet(data: pa.Buffer, name: str) -> pa.Table:
    import pyarrow.parquet as parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        check_size(file.metadata.num_rows, file.metadata.num_columns, name)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise GaplessError(f"{name} is not a whole Parquet file ({error}); copy it again") from None
    columns = {}
    for title, column in zip(unique_names(table.column_names), table.columns, strict=True):
        if title.startswith("__index_level_"):
            if not pa.types.is_timestamp(column.type):
                continue
            title = "time" if "time" not in table.column_names else title
        if pa.types.is_duration(column.type):
            column = pa.array(column.to_pandas().dt.total_seconds())
        if pa.types.is_nested(column.type):
            raise GaplessError(f"column {title!r} of {name} holds lists or records; give each reading its own column")
        columns[title] = column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column
    return pa.table(columns)
