"""The shapes that a cell of text can have, and small helpers for columns of such cells.

The patterns suit both Python's `re` and Arrow's RE2, so a sample and a whole column agree.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapless.files.dates import MONTHS
from gapless.files.vocabulary import means_no_data

_NAME = rf"(?i:{'|'.join(MONTHS)})[A-Za-zÀ-ÿ]{{0,7}}"
_WEEKDAY = r"(?:(?P<weekday>(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*),? +)?"
_GAP = r"(?:[-/年月]|\. ?|,? +)"
_DATE = rf"(?P<a>\d{{1,4}}|{_NAME}){_GAP}(?P<b>\d{{1,2}}|{_NAME}){_GAP}(?P<c>\d{{1,4}})[.日]?"
_SECONDS = r"(?:[:.](?P<second>\d{1,2})(?:[.,:](?P<fraction>\d+))?)?"
_HALF = "(?:[ \u202f]?" + r"(?P<half>[AaPp](?:\.? ?[Mm]\.?)?))?"
_CLOCK = rf"(?P<hour>\d{{1,2}})(?:[:.h](?P<minute>\d{{1,2}}){_SECONDS})?{_HALF}"
_OFFSET = r" ?(?:GMT|UTC)? ?[-+]\d{1,2}(?::?\d\d)?| ?(?:UTC|GMT|Z|z)| [A-Z]{3,5}"
_ZONE = rf"(?:(?P<zone>{_OFFSET})(?: [A-Z]{{3,5}}| \(.*\)|\[.*\]| [A-Za-z_]+/[A-Za-z_]+)?)?"

_UNTIL = r"(?P<until> [-–] \d.*)?"  # an interval counts from its start

STAMP_PATTERNS = (
    rf"^{_WEEKDAY}{_DATE}(?:(?:[Tt_:-]|,? +|, ?| - | at ){_CLOCK})?{_ZONE}{_UNTIL}$",
    r"^(?P<a>(?:19|20)\d\d)(?P<b>[01]\d)(?P<c>[0-3]\d)(?:[T _:-]?(?P<hour>[0-2]\d)"
    rf"(?::?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d)(?:\.(?P<fraction>\d+))?)?)?)?{_ZONE}$",
    rf"^{_WEEKDAY}(?P<a>{_NAME}) +(?P<b>\d{{1,2}}) {_CLOCK}{_ZONE} (?P<c>\d{{4}})$",
    r"^(?P<a>\d{4})[-/](?P<b>[01]\d)$",
    r"^(?P<a>\d\d)(?P<b>\d\d)(?P<c>\d\d)$",
)
CLOCK_PATTERN = rf"^{_CLOCK}{_ZONE}{_UNTIL}$"

_STAMP = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", each) for each in STAMP_PATTERNS))
_CLOCK_ONLY = re.compile(CLOCK_PATTERN)
_NUMBER = re.compile(r"[-+−(<>]?(?:\d[\d.,'’ \xa0\u202f]*|[.,])?\d\.?(?:[eE][-+]?\d+)?[-)]?(?:[ \xa0]\D\S*|[°%]\S*)?")
_PLAIN_DIGITS = re.compile(r"\d{4} \d")


class Kind(Enum):
    BLANK = "blank"
    NUMBER = "number"
    STAMP = "stamp"
    CLOCK = "clock"
    WORD = "word"


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> Kind:
    cell = cell.strip()
    if cell.removeprefix("-").replace(".", "", 1).isdigit():
        return Kind.NUMBER
    if means_no_data(cell):
        return Kind.BLANK
    if (":" in cell or " - " in cell or cell.count(".") == 2) and _CLOCK_ONLY.match(cell):
        return Kind.CLOCK
    if _STAMP.match(cell):
        return Kind.STAMP
    return Kind.NUMBER if _NUMBER.fullmatch(cell) and not _PLAIN_DIGITS.match(cell) else Kind.WORD


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def sample(column: pa.ChunkedArray, size: int = 24) -> list[Any]:
    """Values from the start, the middle and the end of a column, without its empty cells."""
    if column.null_count > len(column) // 2:
        column = column.drop_null()
    third = size // 3
    if len(column) > size:
        starts = (0, len(column) // 2, len(column) - third)
        values = [value for start in starts for value in column.slice(start, third).to_pylist()]
    else:
        values = column.to_pylist()
    return [value for value in values if value is not None]


def column_kind(column: pa.ChunkedArray) -> Kind:
    """The kind of most cells of a column."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Kind.STAMP
    if pa.types.is_time(column.type):
        return Kind.CLOCK
    if not is_text(column):
        return Kind.NUMBER if is_numeric(column) else Kind.WORD
    return usual_kind(sample(column, 12))


def usual_kind(cells: Iterable[str]) -> Kind:
    kinds: list[Kind] = [kind for kind in map(kind_of, cells) if kind is not Kind.BLANK]
    return max(Kind, key=kinds.count)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.cast(pa.string()))


def distinct(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct values, and each row's place among them (-1 for an empty cell)."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    encoded = pc.dictionary_encode(column).combine_chunks()
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()


def matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))
