"""Numbers that stand for no data, told from real readings by how far they lie from all the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gapless.files.settings import Settings, values_for

_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 10) for part in range(5)]
_INTEGER_LIMITS = [32767, 32768, 65535, 3276.7, 3276.8, 6553.5, 327.67, 327.68, 655.35, 2147483647, 2147483648]
_OTHERS = [999.25, 6999, 7999, 8888, 888.8, 888.88, 7777, 5555, 4294967295]
_CODES = np.array(
    sorted({sign * code for code in _NINES + _INTEGER_LIMITS + _OTHERS for sign in (1, -1)} | {-200, -127})
)
_HUGE = 1e30  # fill values such as 9.97e36 and -3.4e38
_SAMPLE = 10_000


def clear_markers(columns: dict[str, np.ndarray], settings: Settings) -> dict[str, dict[float, int]]:
    """Replace each column that has markers by one with NaN for them. Returns how many of which each had."""
    cleared: dict[str, dict[float, int]] = {}
    sure: set[float] = set()
    names = list(columns)
    while names:  # a rare marker is seen only once it is the column's extreme
        suspects = {name: each for name in names if (each := _suspects_in(columns[name]))}
        # A code that is beyond doubt in one column needs less evidence in the next.
        sure |= {code for column in suspects.values() for code in column.markers(set())}
        changed = {}
        for name in names:
            found = suspects[name].markers(sure) if name in suspects else []
            kept = _as_numbers(values_for(settings.keep, name))
            for code in [*found, *_as_numbers(values_for(settings.missing, name))]:
                if code not in kept and (hit := _equal(columns[name], code)).any():
                    cleared.setdefault(name, {})[code] = int(hit.sum())
                    columns[name] = changed[name] = np.where(hit, np.nan, columns[name])
        names = list(changed)
    return cleared


def _as_numbers(entries: list[str]) -> list[float]:
    return (
        [number for number in pd.to_numeric(entries, errors="coerce").tolist() if number == number] if entries else []
    )


def _equal(values: np.ndarray, code: float) -> np.ndarray:
    return np.asarray(values == (values.dtype.type(code) if values.dtype.kind == "f" else code))


def _suspects_in(values: np.ndarray) -> _Suspects | None:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not (high >= 99 or low <= -99):
        return None
    # An odd stride, so as not to fall in step with a slow sensor.
    sample = np.sort(values[:: len(values) // _SAMPLE | 1])
    sample = sample[~np.isnan(sample)]
    ends = [low] * (low not in sample[:1]), [high] * (high not in sample[-1:])
    sample = np.concatenate([ends[0], sample, ends[1]], dtype=values.dtype, casting="unsafe")
    codes = _CODES.astype(values.dtype) if values.dtype == np.float32 else _CODES
    counts = np.searchsorted(sample, codes, "right") - np.searchsorted(sample, codes)
    is_huge = np.abs(sample) >= _HUGE
    if not counts.any() and not is_huge.any():
        return None
    found = dict(zip(_CODES[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))
    readings = sample[~np.isin(sample, codes[counts > 0]) & ~is_huge].astype(float)
    return _Suspects(found, np.unique(sample[is_huge]).tolist(), readings)


@dataclass(frozen=True)
class _Suspects:
    """The well-known codes in a sample of a column, and the sorted readings beside them."""

    counts: dict[float, int]
    huge: list[float]
    readings: np.ndarray

    def markers(self, sure: set[float]) -> list[float]:
        found = [code for code, count in self.counts.items() if self._is_marker(code, count, sure)]
        return found + (self.huge if len(self.huge) <= 2 else [])

    def _is_marker(self, code: float, count: int, sure: set[float]) -> bool:
        readings = self.readings
        is_known = code in sure or (code in _NINES and any(other in _NINES for other in sure))
        # 99, -127 or -200 could well be a reading; -9999 hardly ever is.
        is_weak = abs(code) < 300
        if not len(readings):
            return is_known or not is_weak or code < 0
        if code < 0 <= readings[0]:
            return True
        low, high = readings[len(readings) // 200], readings[-1 - len(readings) // 200]
        distance, spread = max(low - code, code - high), high - low
        if distance <= 0 or (0 < code < low and code < 9000):
            return False
        near = np.searchsorted(readings, code + distance / 2) - np.searchsorted(readings, code - distance / 2)
        if near > count / 10:
            return False
        has_other_sign = code < 0 and low >= -0.05 * spread
        if not is_weak:
            return bool(distance > (0.05 if is_known or code < 0 or count >= 3 else 0.5) * max(spread, abs(code) / 2))
        if code in sure and code < 0:
            return bool(has_other_sign or distance > spread / 4)
        if is_known:
            return bool(distance > max(spread, abs(code) / 4))
        # Two levels, such as 0 and 99, are a switch.
        varies = len(np.unique(readings[:: len(readings) // 100 + 1])) > 2
        return bool(
            (count >= 3 or code < 0)
            and varies
            and (has_other_sign or distance > 2 * spread)
            and distance > abs(code) / 2
        )
