"""Offsets from UTC as files spell them, and the time zone that a table is shown in."""

from __future__ import annotations

import datetime as dt
import re
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from gapless.errors import GaplessError
from gapless.table.schema import HOUR, SECOND

_ABBREVIATIONS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2,
    "EEST": 3, "SAST": 2, "MSK": 3, "SGT": 8, "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "ACST": 9.5, "ACDT": 10.5,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "NST": -3.5, "NDT": -2.5, "AST": -4, "ADT": -3, "EST": -5,
    "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip
# Each of these has other meanings too, and says nothing sure until its summer or winter partner appears.
_UNSURE = frozenset({"CST", "AST", "BST", "PST"})
_CHANGING_ZONES = (
    "Europe/London Europe/Berlin Europe/Athens America/New_York America/Chicago America/Denver America/Los_Angeles "
    "America/Anchorage America/Halifax America/St_Johns America/Santiago America/Sao_Paulo Australia/Sydney "
    "Australia/Adelaide Pacific/Auckland Asia/Jerusalem Africa/Cairo"
)
_OFFSET = re.compile(r"(?:GMT|UTC)? ?([-+−])(\d{1,2})(?::?(\d\d))?")


def offset_of(text: str) -> int | None:
    """Nanoseconds ahead of UTC for "+02:00", "GMT-4" or "EST"."""
    text = text.strip().upper()
    if found := _OFFSET.fullmatch(text):
        sign, hours, minutes = found.groups()
        offset = (1 if sign == "+" else -1) * (int(hours) * 60 + int(minutes or 0)) * 60 * SECOND
        return offset if abs(offset) <= 15 * HOUR else None
    return int(_ABBREVIATIONS[text] * HOUR) if text in _ABBREVIATIONS else None


def is_sure(spellings: list[str]) -> bool:
    """False where a column's only zone is a name that we do not know or that has several meanings."""
    return len(spellings) > 1 or (spellings[0] not in _UNSURE and offset_of(spellings[0]) is not None)


def fixed_zone(offset: int) -> dt.tzinfo:
    return dt.timezone(dt.timedelta(seconds=offset // SECOND)) if offset else dt.UTC


def zone_in_header(name: str) -> dt.tzinfo | None:
    found = re.search(r"(?<![A-Z])(?:GMT|UTC)(?: ?[-+−]\d{1,2}(?::?\d\d)?)?(?![A-Z]| ?[-+−]?\d)", name.upper())
    offset = offset_of(found.group()) if found else None
    return None if offset is None else fixed_zone(offset)


def named_zone(name: str) -> dt.tzinfo:
    if (offset := offset_of(name)) is not None and name.upper() not in ("CET", "EET", "WET"):
        return fixed_zone(offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise GaplessError(f"there is no time zone {name!r}; write it as Europe/Berlin, UTC or +01:00") from None


def zone_with(instants: np.ndarray, offsets: np.ndarray) -> dt.tzinfo:
    """A zone whose clocks show these offsets at these instants, so that times read as in the file. Else UTC."""
    if (offsets == offsets[0]).all():
        return fixed_zone(int(offsets[0]))
    changes = np.flatnonzero(np.diff(offsets))[:2000]
    probes = np.concatenate([changes, changes + 1])
    times = pd.DatetimeIndex(instants[probes].view("M8[ns]"), tz="UTC")
    for name in _CHANGING_ZONES.split():
        if np.array_equal(times.tz_convert(name).tz_localize(None).asi8 - instants[probes], offsets[probes]):
            return ZoneInfo(name)
    return dt.UTC


def localize(times: pd.Series, series: np.ndarray, zone: dt.tzinfo) -> pd.Series:
    """Give wall-clock times, in their true order, a zone. A repeated hour is summer time on its first pass."""
    if times.dt.tz is not None:
        return times.dt.tz_convert(zone)
    is_summer = np.ones(len(times), bool)
    unclear = np.flatnonzero(times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").isna())
    if len(unclear):
        hour = times.iloc[unclear].reset_index(drop=True)
        nights = [series[unclear], hour.dt.date]
        went_back = hour.groupby(nights).diff() <= pd.Timedelta(0)
        is_summer[unclear] = ~went_back.groupby(nights).cummax()
    zoned = times.dt.tz_localize(zone, ambiguous=is_summer, nonexistent="NaT")
    if zoned.hasnans:
        raise GaplessError(
            f"the clocks of {zone} skipped {times[zoned.isna()].iloc[0]}, which the file has; "
            "if the logger keeps standard time, give --timezone its offset, such as +01:00"
        )
    return zoned
