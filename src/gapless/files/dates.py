"""Calendar days from their three parts, and which of the parts is the day."""

from __future__ import annotations

import re

import numpy as np

from gapless.errors import GaplessError
from gapless.table.schema import DAY

NO_TIME = np.iinfo(np.int64).min  # what numpy and pandas read as NaT
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

# The first letters of each month in English, German, French, Spanish, Italian and Dutch.
MONTHS = (
    "jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|maa|mrt", "apr|avr|abr", "may|mai|mag|mei", "jun|juin|giu",
    "jul|juil|lug", "aug|aoû|aou|ago", "sep|set", "oct|okt|ott", "nov", "dec|dez|déc|dic",
)  # fmt: skip
_HINTS = {"dmy": r"\b(dd?|tt)[-/.]mm?[-/.][yj]", "mdy": r"\bmm?[-/.]dd?[-/.]y", "ymd": r"\by+[-/.]mm?[-/.]d"}


def month_number(name: str) -> int:
    return next((number for number, start in enumerate(MONTHS, 1) if re.match(start, name.lower())), 0)


def midnights(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Nanoseconds since 1970, or NO_TIME where there is no such day."""
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    exists = (year > 1677) & (year < 2262) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(exists, days.astype(np.int64) * DAY, NO_TIME)


def hinted_order(header: str) -> str | None:
    """The order that a header spells out, as in "Date (dd/mm/yyyy)"."""
    return next((order for order, hint in _HINTS.items() if re.search(hint, header.lower())), None)


def settle_order(readings: dict[str, np.ndarray], several_a_day: bool, example: str, column: str) -> str:
    """Choose among the days that each order gives: by which dates exist, then by which follow each other."""

    def impossible(order: str) -> int:
        return int((readings[order] == NO_TIME).sum())

    def jumps(order: str) -> int:
        steps = np.diff(np.unique(readings[order][readings[order] != NO_TIME])) // DAY
        return int((steps > 1.5 * (1 if several_a_day else np.median(steps))).sum()) if len(steps) else 0

    orders = list(readings)
    for flaw in (impossible, jumps):
        flaws = {order: flaw(order) for order in orders}
        orders = [order for order in orders if flaws[order] == min(flaws.values())]
    if len(orders) > 1 and re.search(r"[/.]", example[:3]):
        orders = [order for order in orders if order != "ymd"]
    # Nobody writes the month first between dots.
    if ("dmy" in orders and "." in example[:3]) or all(
        np.array_equal(readings[order], readings[orders[0]]) for order in orders
    ):
        return orders[0]
    raise GaplessError(
        f"dates in {column!r}, such as {example!r}, could be {' or '.join(ORDER_NAMES[order] for order in orders)}; "
        f"say which with --date-order {' or '.join(orders)}"
    )
