"""The roles of a forecaster's columns, and their passage to and from standard units.

`xp` is `numpy` or `torch`, so that the exported graph shares this code.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_FAR = 1e300  # stands for no limit, in JSON and in graphs


@dataclass(frozen=True)
class Layout:
    """Lists hold places in `Schema.columns`, or one entry for each column.

    The models work on *signals*: the sensors in standard units, with a direction as its cosine and, at the end, its
    sine. Categories and the covariates known ahead are *context*.
    """

    horizon: int
    lookback: int
    sensors: list[int]
    targets: list[int]
    known: list[int]
    circular: list[int]
    meters: list[int]
    levels: list[int]  # of each column; 0 for a number
    centre: list[float]
    scale: list[float]
    possible: list[list[float]]  # lowest and highest, as the user stated them; other readings count as missing
    usual: list[list[float]]  # as the data suggests; they bind a forecast while its look-back keeps to them

    @property
    def outputs(self) -> list[int]:
        """The signals that are forecast."""
        sines = [len(self.sensors) + place for place, column in enumerate(self.circular) if column in self.targets]
        return [*map(self.sensors.index, self.targets), *sines]

    def plausible(self, values: Any, xp: Any = np) -> Any:
        low, high = xp.asarray(self.possible, dtype=values.dtype)
        return xp.where((values < low) | (values > high), math.nan, values)

    def coarsen(self, ticks: np.ndarray, columns: list[int], patch: int) -> np.ndarray:
        """`[..., tick, columns]` as steps of `patch` ticks: means, but the last category, direction or meter."""
        if patch == 1:
            return ticks
        cells = ticks.reshape(*ticks.shape[:-2], ticks.shape[-2] // patch, patch, len(columns))
        read = ~np.isnan(cells)
        means = np.where(read, cells, 0).sum(-2) / np.where(read.any(-2), read.sum(-2), np.nan)
        last = np.take_along_axis(cells, patch - 1 - read[..., ::-1, :].argmax(-2)[..., None, :], -2)[..., 0, :]
        return np.where([self.levels[c] > 0 or c in self.circular or c in self.meters for c in columns], last, means)

    def standard(self, values: Any, columns: list[int], xp: Any = np) -> Any:
        """`[..., columns]` in standard units, centred before any digit is dropped."""
        centre, scale = xp.asarray([self.centre, self.scale], dtype=values.dtype)[:, columns]
        return _single(((values - centre) / scale).clip(-1e6, 1e6), xp)

    def signals(self, values: Any, xp: Any = np) -> Any:
        signals = self.standard(values[..., self.sensors], self.sensors, xp)
        if not self.circular:
            return signals
        angles = _single(values[..., self.sensors] * (math.pi / 180), xp)
        turning = [column in self.circular for column in self.sensors]
        sines = xp.sin(angles[..., [self.sensors.index(column) for column in self.circular]])
        return xp.concatenate([xp.where(xp.asarray(turning), xp.cos(angles), signals), sines], -1)

    def encode(self, values: Any, columns: list[int], xp: Any = np) -> Any:
        """`[..., columns]` as context: numbers in standard units and categories one-hot, with NaN kept."""
        parts = [_single(values[..., :0], xp)] if not columns else []
        for place, column in enumerate(columns):
            cells = values[..., place : place + 1]
            if self.levels[column]:
                hot = _single(cells == xp.asarray(range(self.levels[column]), dtype=values.dtype), xp)
                parts.append(xp.where(xp.isnan(cells), math.nan, hot))
            else:
                parts.append(self.standard(cells, [column], xp))
        return xp.concatenate(parts, -1)

    def known_terms(self, values: Any, future: Any, xp: Any = np) -> Any:
        """`[batch, time + lead, n]` from the look-back and the `[batch, lead, known]` future."""
        return self.encode(xp.concatenate([values[..., self.known], future], 1), self.known, xp)

    def context(self, values: Any, future: Any, leads: int, xp: Any = np) -> Any:
        """`[batch, time + lead, n]` with no NaN, or None. A category of unknown future goes on at its usual shares."""
        parts = [self.known_terms(values, future, xp)] if self.known else []
        if past := [column for column, count in enumerate(self.levels) if count and column not in self.known]:
            hot = self.encode(values[..., past], past, xp)
            read = ~xp.isnan(hot)
            shares = xp.where(read, hot, 0.0).sum(1) / (_single(read, xp).sum(1) + 1e-6)
            parts.append(xp.concatenate([hot, shares[:, None][:, [0] * leads]], 1))
        if not parts:
            return None
        joined = xp.concatenate(parts, -1)
        return xp.where(xp.isnan(joined), 0.0, joined).clip(-10, 10)

    def readings(self, outputs: Any, xp: Any = np) -> Any:
        """Forecast signals as float64 `[..., target]` in the user's units."""
        count = len(self.targets)
        centre, scale = xp.asarray([self.centre, self.scale], dtype=xp.float64)[:, self.targets]
        readings = outputs[..., :count] * scale + centre
        turning = [column for column in self.circular if column in self.targets]
        if not turning:
            return readings
        sines = [count + turning.index(column) if column in turning else 0 for column in self.targets]
        angles = xp.arctan2(outputs[..., sines], outputs[..., :count] + 1e-9) * (180 / math.pi)
        return xp.where(self._among(turning, xp), angles * xp.ones_like(scale), readings)

    def confine(self, paths: list[Any], lookbacks: Any, xp: Any = np) -> list[Any]:
        """`[batch, lead, target]` paths within what each target can be, given its `[batch, time, target]` readings."""
        missing = xp.isnan(lookbacks)
        least = xp.amin(xp.where(missing, _FAR, lookbacks), 1)[:, None]
        most = xp.amax(xp.where(missing, -_FAR, lookbacks), 1)[:, None]
        usual, possible = (xp.asarray(pair, dtype=xp.float64)[:, self.targets] for pair in (self.usual, self.possible))
        low = xp.maximum(xp.where(least < usual[0], possible[0], usual[0]), possible[0])
        high = xp.minimum(xp.where(most > usual[1], possible[1], usual[1]), possible[1])
        if self.meters:
            order = xp.where(missing, 0.0, xp.ones_like(lookbacks).cumsum(1))
            latest = xp.amax(xp.where(~missing & (order == xp.amax(order, 1)[:, None]), lookbacks, -_FAR), 1)[:, None]
            low = xp.where(self._among(self.meters, xp), xp.maximum(low, latest), low)
        paths = [xp.minimum(xp.maximum(path, low), high) for path in paths]
        if self.circular:
            paths = [xp.where(self._among(self.circular, xp), p - 360 * xp.floor(p / 360), p) for p in paths]
        return paths

    def bounds(self, forecast: Any, size: Any, multiples: Any, xp: Any = np) -> list[Any]:
        """The forecast with its lower and upper bounds. A direction's run clockwise, and never overlap."""
        scale = xp.asarray(self.scale, dtype=xp.float64)[self.targets]
        reach = xp.asarray([179.9 if column in self.circular else _FAR for column in self.targets], dtype=xp.float64)
        return [forecast, *(forecast + xp.minimum(xp.maximum(size * m * scale, -reach), reach) for m in multiples)]

    def errors(self, truth: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """In standard units; for a direction, the short way round."""
        errors = truth - forecast
        errors = np.where(self._among(self.circular, np), (errors + 180) % 360 - 180, errors)
        return errors / np.array(self.scale)[self.targets]

    def last_values(self, lookbacks: np.ndarray) -> np.ndarray:
        """The forecast to beat: `[batch, 1, target]` of each target's last reading or, without one, its centre."""
        last = np.take_along_axis(lookbacks, -1 - np.isnan(lookbacks)[:, ::-1].argmin(1)[:, None], 1)
        return np.where(np.isnan(last), np.take(self.centre, self.targets), last)

    def _among(self, columns: list[int], xp: Any) -> Any:
        return xp.asarray([column in columns for column in self.targets])


def limit(value: float | None, sign: int) -> float:
    return sign * _FAR if value is None or math.isinf(value) else float(value)


def _single(array: Any, xp: Any) -> Any:
    return array.astype(np.float32) if xp is np else array.float()
