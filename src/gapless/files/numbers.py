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
from gapless.files.cells import distinct, is_text, matches, sample
from gapless.files.settings import Settings, values_for
from gapless.files.vocabulary import BLANK_WORDS, LABEL_WORDS, counted, means_no_data, names_id

_SPACES = " \t\r\n\xa0\u202f\0"
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_UNIT = r"^(?P<number>[-+]?[\d.,' ]*\d)(?P<unit> ?[°%‰µμΩ][^ ]{0,7}| [A-Za-z][^ ]{0,9}|[A-DF-Za-df-z]{1,4})$"
_PREFIXES = {"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
_MOST_WORDS = 1000


@dataclass
class Numbers:
    """Converts the columns of one table, and keeps what it learned about them."""

    settings: Settings
    decimal: str = "."
    markers: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    strays: dict[str, dict[str, tuple[int, int]]] = field(default_factory=dict)  # column -> text -> count, first row

    def convert(self, table: pa.Table, keys: list[str], rows: np.ndarray, notes: list[str]) -> pa.Table:
        """`keys` are columns that name things. `rows` are the rows' numbers in the source, for messages."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        texts = {name: column for name, column in columns.items() if is_text(column)}
        labels = {name for name in texts if name in keys or names_id(name)}
        self.decimal = self.settings.decimal or _find_decimal({n: c for n, c in texts.items() if n not in labels})
        for name, column in texts.items():
            columns[name] = _label(column) if name in labels else self._column(name, column)
        if self.decimal == ",":
            notes.append("numbers have a decimal comma")
        if self.units:
            notes.append(f"units removed from the cells of {listed(self.units)}")
        self._judge_strays(rows, notes)
        return pa.table({n: c.cast(pa.float64()) if pa.types.is_null(c.type) else c for n, c in columns.items()})

    def _column(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        missing, keep = (values_for(option, name) for option in (self.settings.missing, self.settings.keep))
        if (plain := _plain(column, self.decimal)) is not None:
            return plain
        values, places = distinct(column)
        counts = np.bincount(places + 1, minlength=len(values) + 1)[1:]
        text = pc.utf8_trim(values, _SPACES)
        numbers = _parse(text, self.decimal)
        odd = np.flatnonzero(np.isnan(numbers))
        if len(odd) > _MOST_WORDS and np.isnan(self._with_units(name, text, numbers.copy(), counts)).mean() > 0.5:
            return _texts(text, places, missing, keep)
        numbers = self._with_units(name, text, numbers, counts)
        odd = np.flatnonzero(np.isnan(numbers))
        words = dict(zip(odd.tolist(), text.take(odd).to_pylist(), strict=True))
        blanks = {
            at: word for at, word in words.items() if word in missing or (means_no_data(word) and word not in keep)
        }
        strays = [at for at in words if at not in blanks]
        kinds, cells = len(numbers) - len(odd), counts.sum() - counts[odd].sum()
        is_mostly_words = counts[strays].sum() > cells and not (kinds >= 10 and len(strays) <= 3)
        if is_mostly_words or (not cells and LABEL_WORDS & {word.lower() for word in blanks.values()}):
            self.units.pop(name, None)
            return _texts(text, places, missing, keep)
        if found := [word for word in dict.fromkeys(blanks.values()) if word]:
            self.markers[name] = found
        if strays:
            first = np.unique(places, return_index=True)[1][int(places.min() < 0) :]
            self.strays[name] = {words[at]: (int(counts[at]), int(first[at])) for at in strays}
        result = np.append(numbers, np.nan)[places]
        is_whole = (
            not np.isnan(result).any() and not matches(text, rf"[{self.decimal}eE]").any() and name not in self.units
        )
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
        numbers[odd] = _parse(number.fill_null(""), self.decimal) * np.array([scales.get(each, 1.0) for each in units])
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
                if seen[word] >= 3 and not is_infinite and not re.search(r"\d", word):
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


def _parse(text: pa.Array, decimal: str) -> np.ndarray:
    """Numbers written with the given decimal mark, and NaN for every other text."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[−–]", "-")
    grouping = rf"[{_OTHER_MARK[decimal]}'’ ]"
    if matches(text, r"[-)]$").any():
        text = pc.replace_substring_regex(text, r"^(?:\((.*\d)\)|(.*\d)-)$", r"-\1\2")
    digits = rf"(\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)"
    is_number = pc.match_substring_regex(text, rf"^[-+]?({digits}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$")
    text = pc.if_else(is_number, text, None)
    if matches(text, grouping).any():
        text = pc.replace_substring_regex(text, grouping, "")
    return np.array(pc.replace_substring(text, decimal, ".").cast(pa.float64()))


def _find_decimal(columns: dict[str, pa.ChunkedArray]) -> str:
    """The mark that more cells could only have as a decimal mark."""
    with_commas = [name for name, column in columns.items() if pc.any(pc.match_substring(column, ",")).as_py()]
    with_commas = [name for name in with_commas if 2 * matches(columns[name][:2000], r"^\W*\d").sum() > 0]
    if not with_commas:
        return "."

    def votes(mark: str, rows: int) -> int:
        other = _OTHER_MARK[mark]
        clear = rf"(0?|\d{{4,}}|\d+([{other}'’ \xa0]\d{{3}})+)[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}}|\d+[eE][-+]?\d+)"
        pattern = rf"^[ (]*[-+−]?({clear}|\d{{1,3}}([{other}]\d{{3}}){{2,}})([^\d.,:].*)?$"
        return sum(int(matches(column[:rows], pattern).sum()) for column in columns.values())

    for rows in (200, len(columns[with_commas[0]])):
        if (commas := votes(",", rows)) != (points := votes(".", rows)):
            return "," if commas > points else "."
    for name in with_commas:
        if (unclear := matches(columns[name], r"^ *[-+]?\d{1,3},\d{3}([^\d.,].*)?$")).any():
            example = columns[name][int(unclear.argmax())].as_py()
            raise GaplessError(
                f"in numbers such as {example!r} in {name!r} the comma could be a decimal mark or stand between "
                "thousands; say which with --decimal , or --decimal ."
            )
    return "."
