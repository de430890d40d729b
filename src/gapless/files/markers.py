"""Numbers that stand for no data, told from real readings by how far they lie from all the others."""

from __future__ import annotations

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
_SAMPLE = 20_000


def clear_markers(frame: pd.DataFrame, names: list[str], settings: Settings) -> dict[str, dict[float, int]]:
    """Set the markers in the named columns to NaN. Returns how many of which each column had."""
    columns = {name: frame[name].to_numpy() for name in names}
    suspects = {name: _Suspects(values) for name, values in columns.items() if _reaches_a_code(values)}
    # A code that is beyond doubt in one column needs less evidence in the next.
    sure = {code for each in suspects.values() for code in each.markers(set())}
    cleared: dict[str, dict[float, int]] = {}
    for name, values in columns.items():
        found = suspects[name].markers(sure) if name in suspects else []
        kept = _as_numbers(values_for(settings.keep, name))
        for code in dict.fromkeys([*found, *_as_numbers(values_for(settings.missing, name))]):
            if code not in kept and (hit := _equal(values, code)).any():
                cleared.setdefault(name, {})[code] = int(hit.sum())
                values = np.where(hit, np.nan, values)
        if name in cleared:
            frame[name] = values
    return cleared


def _as_numbers(entries: list[str]) -> list[float]:
    return (
        [number for number in pd.to_numeric(entries, errors="coerce").tolist() if number == number] if entries else []
    )


def _equal(values: np.ndarray, code: float) -> np.ndarray:
    return np.asarray(values == (values.dtype.type(code) if values.dtype.kind == "f" else code))


def _reaches_a_code(values: np.ndarray) -> bool:
    return bool(np.fmax.reduce(values) >= 99 or np.fmin.reduce(values) <= -99)


class _Suspects:
    """The well-known codes that occur in a column, and the readings beside them."""

    def __init__(self, values: np.ndarray) -> None:
        extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        # An odd stride, so as not to fall in step with a slow sensor.
        sample = values[:: len(values) // _SAMPLE | 1]
        sample = np.sort(np.concatenate([sample, extremes[~np.isin(extremes, sample)]]))
        sample = sample[np.isfinite(sample)]
        codes = _CODES.astype(values.dtype) if values.dtype.kind == "f" and values.itemsize > 2 else _CODES
        counts = np.searchsorted(sample, codes, "right") - np.searchsorted(sample, codes)
        self.counts = dict(zip(_CODES[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))
        self.huge = np.unique(sample[np.abs(sample) >= _HUGE]).tolist()
        self.readings = sample[~np.isin(sample, codes[counts > 0]) & (np.abs(sample) < _HUGE)].astype(float)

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
