"""Columns of text as numbers, whatever their decimal mark, grouping, sign, unit or word for no data."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapless.errors import GaplessError, listed
from gapless.files import decimals
from gapless.files.cells import distinct, is_text, matches, sample
from gapless.files.settings import Settings, values_for
from gapless.files.vocabulary import BLANK_WORDS, LABEL_WORDS, counted, means_no_data, names_id

_SPACES = " \t\r\n\xa0\u202f\0"
_PLAIN = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_UNIT = r"^(?P<number>[-+]?[\d.,' ]*\d)(?P<unit> ?[°%‰µμΩ][^ ]{0,7}| [A-Za-z][^ ]{0,9}|[A-DF-Za-df-z]{1,4})$"
_PREFIXES = {"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
_LIMITED = r"^[<>≤≥]=? ?(-?[\d.,]+)$"
_QUALIFIED = _LIMITED + r"|^(-?[\d.,]*\d) ?[*A-FH-JLN-Za-jlo-tv-z]$"  # any letter but an SI prefix
_MOST_WORDS = 1000
_REPEATS = 3


@dataclass
class Numbers:
    """Converts the columns of one table, and keeps what it learned about them."""

    settings: Settings
    decimal: str = ""  # where it is known already
    markers: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    qualified: dict[str, str] = field(default_factory=dict)  # column -> an example
    strays: dict[str, dict[str, tuple[int, int]]] = field(default_factory=dict)  # column -> text -> count, first row

    def convert(self, table: pa.Table, keys: list[str], rows: np.ndarray, notes: list[str]) -> pa.Table:
        """`keys` are columns that name things. `rows` are the rows' numbers in the source, for messages."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        texts = {name: column for name, column in columns.items() if is_text(column)}
        labels = {name for name in texts if name in keys or names_id(name)}
        self.decimal = (
            self.settings.decimal
            or self.decimal
            or decimals.find_decimal({n: c for n, c in texts.items() if n not in labels})
        )
        for name, column in texts.items():
            columns[name] = _label(column) if name in labels else self._column(name, column)
        if self.decimal == ",":
            notes.append("numbers have a decimal comma")
        if self.units:
            notes.append(f"units removed from the cells of {listed(self.units)}")
        if self.qualified:
            example = next(iter(self.qualified.values()))
            notes.append(f"cells such as {example!r} read as their bare number in {listed(self.qualified)}")
        self._judge_strays(rows, notes)
        return pa.table({n: c.cast(pa.float64()) if pa.types.is_null(c.type) else c for n, c in columns.items()})

    def _column(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        missing, keep = (values_for(option, name) for option in (self.settings.missing, self.settings.keep))
        if (plain := _plain(column, self.decimal)) is not None:
            return plain
        values, places = distinct(column)
        counts = np.bincount(places + 1, minlength=len(values) + 1)[1:]
        text = pc.utf8_trim(values, _SPACES)
        numbers = decimals.parse_column(text, self.decimal, is_given=bool(self.settings.decimal))
        odd = np.flatnonzero(np.isnan(numbers))
        if len(odd) > _MOST_WORDS and np.isnan(self._with_units(name, text, numbers.copy(), counts)).mean() > 0.5:
            return _texts(text, places, missing, keep)
        numbers = self._with_qualifiers(name, text, self._with_units(name, text, numbers, counts), counts, missing)
        odd = np.flatnonzero(np.isnan(numbers))
        words = dict(zip(odd.tolist(), text.take(odd).to_pylist(), strict=True))
        blanks = {
            at: word
            for at, word in words.items()
            if word in missing or (means_no_data(word.removesuffix(self.units.get(name, ""))) and word not in keep)
        }
        strays = [at for at in words if at not in blanks]
        kinds, cells = len(numbers) - len(odd), counts.sum() - counts[odd].sum()
        is_mostly_words = counts[strays].sum() > cells and not (kinds >= 10 and len(strays) <= 3)
        if is_mostly_words or (not cells and LABEL_WORDS & {word.lower() for word in blanks.values()}):
            self.units.pop(name, None)
            self.qualified.pop(name, None)
            return _texts(text, places, missing, keep)
        if found := [word for word in dict.fromkeys(blanks.values()) if word]:
            self.markers[name] = found
        if strays:
            first = np.unique(places, return_index=True)[1][int(places.min() < 0) :]
            self.strays[name] = {words[at]: (int(counts[at]), int(first[at])) for at in strays}
        result = np.append(numbers, np.nan)[places]
        is_whole = (result % 1 == 0).all() and not matches(text, rf"[{self.decimal}eE]").any()
        return pa.array(result.astype(np.int64) if is_whole and np.abs(result).max() < 2**53 else result)

    def _with_units(self, name: str, text: pa.Array, numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Read cells such as "21.5 °C", where most of a column has one unit, with or without an SI prefix."""
        odd = np.flatnonzero(np.isnan(numbers))
        number, unit = pc.extract_regex(pc.replace_substring(text.take(odd), "−", "-"), _UNIT).flatten()
        units = np.array(unit.fill_null("").to_pylist(), object)
        found = sorted(set(units) - {""}, key=len)
        if not found or 2 * counts[odd][units != ""].sum() <= np.delete(counts, odd).sum():
            return numbers
        base = found[0].strip()
        if len(found) > 1 and base[0] in _PREFIXES and not all(each.endswith(base) for each in found):
            base = base[1:]
        scales = {
            each: 1.0 if each.strip() == base else _PREFIXES.get(each.strip().removesuffix(base)) for each in found
        }
        if None in scales.values() or not all(each.endswith(base) for each in found):
            return numbers
        self.units[name] = base if len(found) == 1 and found[0] == base else f" {base}"
        numbers[odd] = decimals.parse(number.fill_null(""), self.decimal) * np.array(
            [scales.get(each, 1.0) for each in units]
        )
        return numbers

    def _with_qualifiers(
        self, name: str, text: pa.Array, numbers: np.ndarray, counts: np.ndarray, missing: list[str]
    ) -> np.ndarray:
        """Read cells such as "<0.01" and "39s" as their number, where they are too many to be slips."""
        odd = np.flatnonzero(np.isnan(numbers))
        is_numeric = 2 * counts[odd].sum() < counts.sum()  # otherwise "1A" and "2B" are labels
        odd = odd[
            matches(text.take(odd), _QUALIFIED if is_numeric else _LIMITED)
            & ~np.isin(text.take(odd).to_pylist(), missing)
        ]
        if counts[odd].sum() >= _REPEATS:
            numbers[odd] = decimals.parse(pc.replace_substring_regex(text.take(odd), _QUALIFIED, r"\1\2"), self.decimal)
            self.qualified[name] = text[int(odd[0])].as_py()
        return numbers

    def _judge_strays(self, rows: np.ndarray, notes: list[str]) -> None:
        """A word that comes again and again among numbers is the logger's own for no data; other text is damage."""
        seen: Counter[str] = Counter()
        for strays in self.strays.values():
            seen.update({word: count for word, (count, _) in strays.items()})
        damaged = 0
        for name, strays in self.strays.items():
            for word, (count, row) in strays.items():
                is_infinite = word.lower().lstrip("+-") in ("inf", "infinity", "∞")
                if seen[word] >= _REPEATS and not is_infinite and not re.search(r"\d", word):
                    self.markers.setdefault(name, []).append(word)
                elif self.settings.skip_bad:
                    damaged += count
                else:
                    fault = "is infinite" if is_infinite else f"has the text {word!r:.40} among its numbers"
                    raise stray_error(name, fault, int(rows[row]))
        if damaged:
            notes.append(f"{counted(damaged, 'cell')} of text among numbers read as missing")


def stray_error(name: str, fault: str, row: int) -> GaplessError:
    return GaplessError(
        f"column {name!r} {fault}, in data row {row + 1:,}; mend the cell, name it with --missing, "
        "or read all such cells as missing with --skip-bad"
    )


def _plain(column: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray | None:
    """The quick way, for a column with nothing but bare numbers."""
    cells = sample(column, 9)
    if decimal == ",":
        if not all(_PLAIN.fullmatch(cell.replace(",", ".")) for cell in cells) or matches(column, r"\.").any():
            return None
        column = pc.replace_substring(column, ",", ".")
    elif not all(map(_PLAIN.fullmatch, cells)):
        return None
    try:
        numbers = column.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if pc.all(pc.is_finite(numbers)).as_py() is False:
        return None
    if decimals.may_be_grouped(numbers):
        return None
    if not column.null_count and all(cell.lstrip("-").isdigit() for cell in cells):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return numbers


def _label(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Names stay text unless they are all whole numbers that would be written the same again."""
    text = pc.replace_substring(pc.utf8_trim(column, _SPACES), "\xa0", " ")
    is_whole = all(cell.isdigit() for cell in sample(text)) and matches(text, r"^(0|-?[1-9]\d{0,17})$").all()
    return text.cast(pa.int64()) if is_whole else pc.if_else(pc.equal(text, ""), None, text)


def _texts(text: pa.Array, places: np.ndarray, missing: list[str], keep: list[str]) -> pa.Array:
    blanks = [*(BLANK_WORDS - {word.lower() for word in keep}), *(word.lower() for word in missing)]
    lower = pc.utf8_lower(text)
    rows = pa.array(places, mask=places < 0)
    if not rows.null_count and set(lower[:7].to_pylist()) <= {"true", "false"}:
        return pc.equal(lower, "true").take(rows)
    # The apostrophe is how `write`, and a spreadsheet, keep text from being taken for a formula.
    text = pc.replace_substring(pc.replace_substring_regex(text, r"^'([-+=@])", r"\1"), "\xa0", " ")
    return pc.if_else(pc.is_in(lower, pa.array(blanks)), None, text).take(rows)
