"""Decimal marks, and the marks between thousands that look like them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapless.errors import GaplessError
from gapless.files.cells import matches

_OTHER_MARK = {".": ",", ",": "."}
_SAMPLE = 20_000
_EITHER_WAY = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def parse_column(text: pa.Array, decimal: str, is_given: bool) -> np.ndarray:
    """A column's distinct cells as numbers. Unless the user gave the mark, the column's own evidence comes first."""
    numbers = parse(text, decimal)
    if is_given:
        return numbers
    other, unclear = _OTHER_MARK[decimal], matches(text, _EITHER_WAY)
    is_marked = matches(text, f"[{decimal}]") & ~unclear & ~np.isnan(numbers)
    if (matches(text, rf"\d[{other}]\d") & np.isnan(numbers)).any():
        if not is_marked.any():
            return np.where(np.isnan(swapped := parse(text, other)), numbers, swapped)
        if not unclear.any():
            return np.where(np.isnan(numbers), parse(text, other), numbers)
    # 987 beside 1.013, and never a fraction of another length: that is a thousand and thirteen.
    bare = numbers[matches(text, r"^[1-9]\d\d$")]
    if (
        not is_marked.any()
        and unclear.sum() >= 3
        and len(bare) >= 3
        and np.median(bare) > 20 * np.median(numbers[unclear])
    ):
        return parse(text, other)
    return numbers


def may_be_grouped(numbers: pa.ChunkedArray) -> bool:
    """Whether a column holds whole hundreds beside small fractions, as 987 and 1.013 would be misread."""
    values = np.asarray(numbers[:_SAMPLE], float)
    is_whole = values % 1 == 0
    hundreds, fractions = values[is_whole & (values >= 100) & (values < 1000)], values[~is_whole & (values > 0)]
    return len(hundreds) >= 3 and len(fractions) >= 3 and bool(np.median(hundreds) > 20 * np.median(fractions))


def parse(text: pa.Array, decimal: str) -> np.ndarray:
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


def find_decimal(columns: dict[str, pa.ChunkedArray]) -> str:
    """The mark that more cells could only have as a decimal mark."""
    with_commas = [name for name, column in columns.items() if pc.any(pc.match_substring(column, ",")).as_py()]
    with_commas = [name for name in with_commas if matches(columns[name][:2000], r"^\W*\d").any()]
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
