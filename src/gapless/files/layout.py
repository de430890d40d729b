"""Find the table inside delimited text: its separator, its names and its first row of data."""

from __future__ import annotations

import csv
from collections import Counter
from dataclasses import dataclass
from typing import Any

from gapless.errors import GaplessError
from gapless.files.cells import Kind, kind_of, usual_kind
from gapless.files.limits import check_size
from gapless.files.vocabulary import names_time

Row = list[str]

_SEPARATORS = "\t;|,"
_ROWS_JUDGED = 40
_CELLS_JUDGED = 48
_VALUES = (Kind.NUMBER, Kind.STAMP, Kind.CLOCK)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    unnamed: frozenset[str]
    header_row: int | None  # in `above`
    header_line: int | None  # on which that row ends
    first_line: int  # counted from 0, so also the number of lines above the data
    above: list[Row]
    sample: list[Row]


def split_rows(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """The cells of each row, and the line that each row starts on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        starts.append(reader.line_num)
    return rows, starts


def find_separator(lines: list[str]) -> str:
    """The separator that leaves the most cells as numbers and times; a space for aligned text."""
    declared = lines[0].strip('\r\n"')
    if declared.lower().startswith("sep=") and len(declared) > 4:
        return declared[4]
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    # Prose above or below the table has few digits.
    digits = [sum(map(str.isdigit, line[:200])) / len(line[:200]) for line in _spread(lines)]
    judged = [line for line, share in zip(_spread(lines), digits, strict=True) if share >= max(digits) / 2]
    judged = judged[len(judged) // 3 :]
    present = [each for each in _SEPARATORS if 2 * sum(each in line for line in judged) > len(judged)]
    present = present or [each for each in _SEPARATORS if any(each in line for line in judged)]
    candidates = present if "\t" in present else [*present, " "]

    def merit(separator: str) -> int:
        rows = (split_rows([line[:2000].strip("\r\n ")], separator)[0][0] for line in judged)
        cells = [cell for row in rows for cell in row[:_CELLS_JUDGED]]
        unsplit = [cell for cell in cells if any(other in cell for other in present)]
        return _count_values(cells) - sum(kind_of(cell) is Kind.WORD for cell in unsplit)

    return candidates[0] if len(candidates) == 1 else max(candidates, key=merit)


def find_layout(lines: list[str], separator: str, header: int | None, name: str) -> Layout:
    rows, starts = split_rows(lines, separator)
    body = _typical_rows(rows)
    if not body:
        raise GaplessError(f"{name} holds no rows of numbers or times; check the export")
    kinds = [usual_kind(cells) for cells in zip(*body, strict=True)]
    if header is None:
        first = _first_data_row(rows, kinds)
        at = _names_row(rows[:first], body, kinds)
    elif header == 0:
        first, at = _first_data_row(rows, kinds), None
    elif header - 1 in starts[:-2]:
        at = starts.index(header - 1)
        first = at + 1 + _first_data_row(rows[at + 1 :], kinds)
    else:
        raise GaplessError(f"{name} has no header on line {header} with data below it")
    # A first row whose time is damaged is still data, to be reported and not passed over.
    while at is not None and first - 1 > at and _is_damaged_data(rows[first - 1], kinds):
        first -= 1
    data = [row for row in rows[first:] if any(row)]
    titles = _titles(rows[:first], at, body, name) if at is not None else [""] * len(body[0])
    check_size(1, len(titles), name)
    names = unique_names(titles)
    unnamed = frozenset(name for name, title in zip(names, titles, strict=True) if not title)
    line = None if at is None else starts[at + 1] - 1
    return Layout(
        separator, names, unnamed, at, line, starts[first], rows[:first], data[: max(5, 10_000 // len(names))]
    )


def unique_names(titles: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, title in enumerate(titles, 1):
        name = stem = " ".join(title.split()) or f"column_{position}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)


def _spread(items: list[Any]) -> list[Any]:
    return items[:: -(-len(items) // _ROWS_JUDGED)] if items else []


def _count_values(cells: Row) -> int:
    return sum(kind_of(cell) in _VALUES for cell in cells)


def _typical_rows(rows: list[Row]) -> list[Row]:
    """Rows of the width that holds most of the numbers and times."""
    judged = _spread([row for row in rows if any(row) and not row[0].startswith("#")])
    counts = [_count_values(row[:_CELLS_JUDGED] + row[_CELLS_JUDGED:][-4:]) for row in judged]
    weight: Counter[int] = Counter()
    for row, count in zip(judged, counts, strict=True):
        weight[len(row)] += count
    width = max(weight, key=weight.__getitem__, default=0)
    typical = [row for row, count in zip(judged, counts, strict=True) if count and len(row) == width]
    return typical[len(typical) // 3 :][-max(4, 4000 // max(width, 1)) :]


def _time_position(kinds: list[Kind]) -> int | None:
    return next((at for at, kind in enumerate(kinds) if kind in (Kind.STAMP, Kind.CLOCK)), None)


def _is_data(row: Row, kinds: list[Kind]) -> bool:
    if not any(row) or row[0].startswith("#"):
        return False
    if (at := _time_position(kinds)) is not None:
        return at < len(row) and kind_of(row[at]) is kinds[at]
    found = [kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind is Kind.NUMBER]
    if not found or 2 * len(row) <= len(kinds) or found[0] is Kind.WORD:
        return False
    if len(row) > 1 and row[-1] != "0" and row[1:] in _numbering(len(row)) and row[0] in ("", "0"):
        return False
    return found.count(Kind.NUMBER) >= found.count(Kind.WORD)


def _numbering(width: int) -> list[Row]:
    """The names that a table written from a bare array has, after its first."""
    return [[str(number) for number in range(start, start + width - 1)] for start in (0, 1)]


def _is_damaged_data(row: Row, kinds: list[Kind]) -> bool:
    found = {kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind is Kind.NUMBER}
    return len(row) == len(kinds) and found - {Kind.BLANK} == {Kind.NUMBER} and row[0][:1] != "#"


def _is_names(row: Row, kinds: list[Kind]) -> bool:
    return not _is_data(row, kinds) and 2 * sum(kind_of(cell) is Kind.WORD for cell in row) > len(kinds)


def _first_data_row(rows: list[Row], kinds: list[Kind]) -> int:
    data = (at for at, row in enumerate(rows) if _is_data(row, kinds))
    first = next(data, 0)
    # Export details can look like data (a date on a line of its own); the names then come later.
    for at in range(first + 1, min(first + 30, len(rows) - 1)):
        if _is_names(rows[at], kinds) and rows[at] not in rows[:first]:
            later = next((below for below in data if below > at), None)
            if later is not None and _merit(rows[at], kinds) > max(
                (_merit(row, kinds) for row in rows[:first]), default=0
            ):
                return later
            break
    return first


def _merit(row: Row, kinds: list[Kind]) -> float:
    """How much a row looks like the names: a distinct word over each column in use, and a word for time."""
    named = [cell for cell, kind in zip(row, kinds, strict=False) if cell and kind is not Kind.BLANK]
    repeats, numbers, idle = len(named) - len(set(named)), _count_values(named), sum(map(bool, row)) - len(named)
    times = [cell for cell, kind in zip(row, kinds, strict=False) if kind in (Kind.STAMP, Kind.CLOCK)]
    says_time = any(names_time(cell) or "year" in cell.lower() for cell in times or row[:2])
    return len(named) - 0.3 * repeats - 0.25 * numbers - min(0.01 * idle, 0.1) + 0.5 * says_time


def _names_row(above: list[Row], body: list[Row], kinds: list[Kind]) -> int | None:
    used = sum(map(any, zip(*body, strict=True)))
    rows = [at for at, row in enumerate(above) if 2 * sum(map(bool, row)) >= used and any(row)]
    rows = [at for at in rows if not _is_remark(above[at], len(kinds))]
    if not rows:
        return None

    def rank(at: int) -> float:
        # Among equals, a block that touches the data wins, and its first row: units come below.
        apart = not all(any(row) and len(row) == len(above[at]) for row in above[at:])
        return _merit(above[at], kinds) - 0.3 * apart + (at if apart else -at) * 1e-5

    return max(rows, key=rank)


def _is_remark(row: Row, width: int) -> bool:
    return row[0].lower().startswith("sep=") or (row[0].startswith("#") and len(row) < width - 1)


def _titles(above: list[Row], at: int, body: list[Row], name: str) -> Row:
    titles = list(above[at])
    titles[0] = titles[0].lstrip("#% ") or titles[0]
    used = max(position + 1 for row in body for position, cell in enumerate(row) if cell)
    if used == len(titles) + 1 and _has_row_labels(titles, body):
        titles.insert(0, "")
    elif used > len(titles):
        raise GaplessError(
            f"{name} has {len(titles)} names in its header but {used} cells in its rows; an unquoted "
            "decimal comma can cause this; mend the export, or set --header or --separator"
        )
    titles += [""] * (len(body[0]) - len(titles))
    given = [title for title in titles if title]
    if len(set(given)) == len(given):
        return titles
    # Repeated names are one half of a header written on two rows.
    choices = [titles]
    for other in sorted(range(max(at - 3, 0), min(at + 2, len(above))), key=lambda other: abs(other - at)):
        if other != at and sum(map(bool, above[other])) > 1 and len(above[other]) >= len(above[at]) - 1:
            choices.append(
                [
                    (f"{half} {title}" if other < at else f"{title} {half}") if _needs_half(title) else title
                    for title, half in zip(titles, _carried(above[other], len(titles)), strict=True)
                ]
            )
    return max(choices, key=lambda choice: len(set(choice)))


def _needs_half(title: str) -> bool:
    return bool(title) and not names_time(title)


def _has_row_labels(titles: Row, body: list[Row]) -> bool:
    """True where the header leaves out a first column of times or row numbers."""
    labels = [row[0] for row in body]
    if kind_of(labels[-1]) is Kind.STAMP:
        return not any(map(names_time, titles))
    numbers = [int(label) for label in labels if label.isdigit()]
    return len(titles) > 1 and len(numbers) == len(labels) and numbers == sorted(set(numbers))


def _carried(row: Row, width: int) -> Row:
    """A row of group names, each carried over the merged cells to its right."""
    carried = [""]
    for cell in (row + [""] * width)[:width]:
        carried.append(cell or carried[-1])
    return carried[1:]
