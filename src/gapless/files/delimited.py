"""Parse delimited text with Arrow, once its layout is known."""

from __future__ import annotations

import codecs
import csv
import io
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from gapless.errors import GaplessError
from gapless.files import aligned
from gapless.files.cells import Kind, kind_of
from gapless.files.decimals import may_be_grouped
from gapless.files.layout import Layout, Row, find_layout, find_separator, split_rows
from gapless.files.settings import Settings
from gapless.files.vocabulary import BLANK_WORDS, counted

# Above this size, columns that look clean are converted by Arrow as it parses.
TYPED_BYTES = 4 * 2**20
_HEAD_BYTES = 2**18
_HEAD_LINES = 1000
_FEWEST_LINES = 100
_ODD_ROWS = 1000
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?")
_PLAIN = {mark: re.compile(rf"-?(0|[1-9]\d*)(\{mark}\d+)?([eE][-+]?\d+)?") for mark in ".,"}
_CLEAR_COMMA = re.compile(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))")


@dataclass(frozen=True)
class Text:
    """Delimited text, kept so that it can be written again as it came."""

    name: str
    layout: Layout
    encoding: str
    top: list[str]  # the lines down to the first row of data, as they were written
    is_aligned: bool
    body: pa.Buffer
    skip_bad: bool

    @property
    def newline(self) -> str:
        return next((end for end in ("\r\n", "\r") if self.top[0].endswith(end)), "\n")


def open_text(data: pa.Buffer, name: str, settings: Settings, notes: list[str]) -> Text:
    encoding = settings.encoding or _detect_encoding(data)
    data = _without_nuls(_to_utf8(data, encoding, name))
    if encoding.lower().replace("_", "-") not in ("utf-8", "utf-8-sig"):
        notes.append(f"text decoded as {encoding}")
    lines = _lines(data, name, _HEAD_LINES)
    if not any(line.strip() for line in lines):
        raise GaplessError(f"{name} is empty; check the export")
    original = lines
    separator = settings.separator or find_separator(lines)
    is_aligned = separator == " " and any(len(line.split()) > 1 for line in lines[len(lines) // 2 :])
    if is_aligned:
        data = pa.py_buffer("".join(aligned.to_tabs(_lines(data, name), name)).encode())
        lines = _lines(data, name, _HEAD_LINES)
    if separator == " ":
        separator = "\t" if is_aligned else ";"
    layout = find_layout(lines, separator, settings.header, name)
    if layout.header_line is None:
        notes.append("no header: columns are named by position")
    elif skipped := sum(map(any, layout.above)) - 1:
        notes.append(
            f"names on line {layout.header_line + 1}; {counted(skipped, 'line')} of titles, comments or units skipped"
        )
    start = len("".join(lines[: layout.first_line]).encode())
    return Text(
        name, layout, encoding, original[: layout.first_line + 1], is_aligned, data.slice(start), settings.skip_bad
    )


def parse(text: Text, settings: Settings, notes: list[str]) -> tuple[pa.Table, dict[str, list[str]], str | None]:
    """The cells, and the no-data words and decimal comma of those columns that Arrow converted itself."""
    if text.body.size < TYPED_BYTES:
        return _parse(text, _all_text(text), notes), {}, None
    names, rows = text.layout.names, text.layout.sample
    cells = {name: {row[at] for row in rows if at < len(row)} for at, name in enumerate(names)}
    commas = any(_CLEAR_COMMA.fullmatch(cell) for seen in cells.values() for cell in seen)
    decimal = settings.decimal or ("," if commas else ".")
    blanks = {name: sorted(c for c in seen if c and c.lower() in BLANK_WORDS) for name, seen in cells.items()}
    unclean = [
        name
        for name, seen in cells.items()
        if not all(_PLAIN[decimal].fullmatch(c) or _ISO.fullmatch(c) for c in seen - {"", *blanks[name]})
    ]
    convert = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(unclean, pa.string()),
        null_values=["", *{word for found in blanks.values() for word in found}],
        strings_can_be_null=True,
        true_values=[],
        false_values=[],
        decimal_point=decimal,
    )
    table = _parse(text, convert, notes)
    if doubtful := [name for name in names if pa.types.is_floating(table[name].type) and may_be_grouped(table[name])]:
        convert.column_types = dict.fromkeys(unclean + doubtful, pa.string())
        table = _parse(text, convert, [])
    if any(pa.types.is_binary(column.type) for column in table.columns):
        raise _undecodable(text.name, text.encoding)
    return table, {name: found for name, found in blanks.items() if found}, "," if commas else None


def cells_as_written(text: Text) -> tuple[pa.Table, bool]:
    """Every cell's own text, and whether that includes its quotes.

    Quotes are kept unless they hide a separator or a line end.
    """
    cells = _parse(text, _all_text(text), [])
    try:
        quoted = _arrow(text, text.body, _all_text(text), quote_char=False)
    except pa.ArrowInvalid:
        return cells, False
    return (quoted, True) if len(quoted) == len(cells) else (cells, False)


def _detect_encoding(data: pa.Buffer) -> str:
    head = data[:_HEAD_BYTES].to_pybytes()
    if head.isascii():  # spares loading the detector's models, a sixth of the time for a small file
        return "utf-8"
    import chardet

    found = chardet.detect(head, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found)


def _undecodable(name: str, encoding: str) -> GaplessError:
    return GaplessError(f"{name} is not {encoding} text; name its encoding with --encoding")


def _to_utf8(data: pa.Buffer, encoding: str, name: str) -> pa.Buffer:
    try:
        if codecs.lookup(encoding).name == "utf-8" and data[:3].to_pybytes() != codecs.BOM_UTF8:
            return data
        return pa.py_buffer(str(data, encoding).removeprefix("\ufeff").encode())
    except LookupError:
        raise GaplessError(f"there is no encoding {encoding!r}; try utf-8 or cp1252") from None
    except UnicodeError:
        raise _undecodable(name, encoding) from None


def _without_nuls(data: pa.Buffer) -> pa.Buffer:
    """A power cut leaves runs of zero bytes on a memory card."""
    if np.count_nonzero(np.frombuffer(data, np.uint8)) == data.size:
        return data
    return pa.py_buffer(data.to_pybytes().replace(b"\0", b""))


def _lines(data: pa.Buffer, name: str, most: int | None = None) -> list[str]:
    """Whole lines from the start of the text, with their line ends. Comments do not count towards `most`."""
    size = _HEAD_BYTES if most else data.size
    while True:
        lines = data[:size].to_pybytes().splitlines(keepends=True)
        comments = sum(line.startswith(b"#") for line in lines)
        if size >= data.size or len(lines) - comments >= _FEWEST_LINES or (size >= 2**20 and len(lines) - comments > 8):
            break
        size *= 4
    try:
        return [line.decode() for line in (lines[:-1] if size < data.size else lines)[: most and most + comments]]
    except UnicodeError:
        raise _undecodable(name, "utf-8") from None


def _all_text(text: Text) -> arrow_csv.ConvertOptions:
    types = dict.fromkeys(text.layout.names, pa.string())
    return arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)


def _arrow(text: Text, body: pa.Buffer, convert: arrow_csv.ConvertOptions, **parsing: object) -> pa.Table:
    names = text.layout.names
    # A block holds thousands of rows, or a wide table ends up as a mass of tiny arrays.
    reading = arrow_csv.ReadOptions(column_names=names, block_size=min(2**28, max(2**20, 2**14 * len(names))))
    options = arrow_csv.ParseOptions(delimiter=text.layout.separator, ignore_empty_lines=len(names) > 1, **parsing)
    return arrow_csv.read_csv(pa.BufferReader(body), reading, options, convert)


def _parse(text: Text, convert: arrow_csv.ConvertOptions, notes: list[str]) -> pa.Table:
    separator = text.layout.separator
    skipped: list[str] = []
    tail = text.body[-(2**16) :].to_pybytes() if text.body.size > 2**16 else text.body.to_pybytes()
    unfinished = re.split(rb"[\r\n]", tail)[-1].decode(errors="replace")

    def on_odd_row(row: arrow_csv.InvalidRow) -> str:
        is_cut = row.text == unfinished and row.actual_columns < row.expected_columns
        if len(skipped) < _ODD_ROWS and (is_cut or _is_remark(split_rows([row.text], separator)[0][0], text.layout)):
            skipped.append(row.text)
            return "skip"
        return "error"

    try:
        # Arrow takes a quote after a space for part of the cell.
        if f'{separator} "' not in text.top[-1]:
            breaks = text.body.size < TYPED_BYTES or any("\n" in "".join(row) for row in text.layout.sample)
            table = _arrow(text, text.body, convert, newlines_in_values=breaks, invalid_row_handler=on_odd_row)
            _note_skipped(skipped, notes)
            return table
    except pa.ArrowInvalid:
        pass
    return _arrow(text, _squared(text, notes), convert, newlines_in_values=True)


def _note_skipped(lines: list[str], notes: list[str]) -> None:
    if lines := [line.strip() for line in lines if line.strip()]:
        notes.append(
            f"{counted(len(lines), 'line')} of another width than the table skipped, such as {lines[0][:50]!r}"
        )


def _is_remark(row: Row, layout: Layout) -> bool:
    """True for a row of the wrong width that is a comment, a footer or a title said again."""
    if not any(row) or row[0].startswith("#") or row in layout.above:
        return True
    kinds = [kind_of(cell) for cell in row]
    if len(row) > len(layout.names) and len(set(row) & set(layout.names)) > 1:
        return False  # the header of a table with more columns
    starts_otherwise = kinds[0] is Kind.WORD and kind_of(layout.sample[0][0]) in (Kind.NUMBER, Kind.STAMP)
    if starts_otherwise and not row[0][0].isdigit():
        return True
    return not {Kind.STAMP, Kind.CLOCK, Kind.NUMBER} & set(kinds) and not row[0][:1].isdigit()


def _squared(text: Text, notes: list[str]) -> pa.Buffer:
    """The text again with every row as wide as the header."""
    width, separator = len(text.layout.names), text.layout.separator
    source = io.TextIOWrapper(pa.BufferReader(text.body), encoding="utf-8", newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator)
    skipped, short = [], 0
    try:
        for row in reader:
            is_too_long = any(cell.strip() for cell in row[width:])
            is_remark = len(row) != width and _is_remark([cell.strip() for cell in row], text.layout)
            if is_remark or (is_too_long and text.skip_bad):
                skipped.append(separator.join(row))
                continue
            if is_too_long:
                raise GaplessError(
                    f"line {text.layout.first_line + reader.line_num:,} of {text.name} has {len(row)} "
                    f"cells where the header has {width}; mend that line, or leave such lines out with --skip-bad"
                )
            short += len(row) < width
            writer.writerow(row[:width] + [""] * (width - len(row)))
    except UnicodeError:
        raise _undecodable(text.name, text.encoding) from None
    except csv.Error:
        raise GaplessError(f"{text.name} has a quote that is never closed; mend the export") from None
    _note_skipped(skipped, notes)
    if short:
        notes.append(f"{counted(short, 'row')} shorter than the header: the last cells count as missing")
    return pa.py_buffer(out.getvalue().encode() or b"\n")
