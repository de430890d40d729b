"""JSON lines, and JSON documents that hold a table, as columns."""

from __future__ import annotations

import io
import json
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from gapless.errors import GaplessError
from gapless.files.limits import check_size


def parse_json(data: pa.Buffer, name: str, encoding: str | None) -> pa.Table:
    try:
        text = str(data, encoding or "utf-8-sig")
    except (UnicodeError, LookupError):
        raise GaplessError(f"{name} is not UTF-8 text; name its encoding with --encoding") from None
    try:
        document = json.loads(text)
    except json.JSONDecodeError:
        document = [_line(line, at, name) for at, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip()]
    columns = _columns(document, name)
    if not columns:
        raise GaplessError(f"{name} holds no table; write one JSON object a row")
    return pa.table({key: _array(values) for key, values in columns.items()})


def _line(line: str, number: int, name: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise GaplessError(f"line {number:,} of {name} is not JSON ({error.msg}); mend or delete it") from None
    if not isinstance(record, dict):
        raise GaplessError(f"line {number:,} of {name} is not a JSON object; mend or delete it")
    return record


def _columns(document: Any, name: str) -> dict[str, list[Any]]:
    """The largest table in a document: a list of objects, or an object of equally long lists."""
    if isinstance(document, list):
        if not all(isinstance(record, dict) for record in document):
            return {}
        rows = [_flat(record) for record in document]
        keys = {key: None for row in rows for key in row}
        check_size(len(rows), len(keys), name)
        return {key: [row.get(key) for row in rows] for key in keys}
    if not isinstance(document, dict) or not document:
        return {}
    parts = list(document.values())
    inner = [table for part in parts if (table := _columns(part, name))]
    if not inner and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return document
    largest = max(inner, key=lambda table: len(next(iter(table.values()))), default={})
    return largest if any(len(values) > 1 for values in largest.values()) else _columns([document], name)


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in _flat(value).items()}
        else:
            flat[key] = value
    return flat


def _array(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        try:
            return pa.array(values)
        except (pa.ArrowInvalid, OverflowError):
            pass
    return pa.array([each if each is None or isinstance(each, str) else json.dumps(each) for each in values])


def write_lines(frame: pd.DataFrame, file: IO[bytes]) -> None:
    for start in range(0, len(frame), 10_000):
        part = pa.Table.from_pandas(frame.iloc[start : start + 10_000], preserve_index=False)
        # By way of text, a float32 keeps the digits that it shows.
        columns = [
            each.cast(pa.string()).cast(pa.float64()) if each.type == pa.float32() else each for each in part.columns
        ]
        records = pa.table(columns, names=part.column_names).to_pylist()
        file.write("".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records).encode())
