"""A look-back in a few dozen numbers: its level at many time scales, and its recent shape within each cycle.

A regression on these needs far less data than one on every step. All are weighted means of the readings that are
there, so they need no filling.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gapless.linear.segments import Array

_CALM = 3  # swings; the shapes, and a second set of levels, see no reading as further out than this
_DOUBT = 0.08  # the weight, against 1 for a complete look-back, of the fallback in each mean


@dataclass(frozen=True)
class Summary:
    """All arrays start with `[batch, channel]`."""

    base: Array  # [1] the slowest level
    levels: Array  # [n] faster levels, fastest first, and the shapes' present values, all less `base`
    seen: Array  # [n] the share of each level's weight that fell on readings
    shapes: Array  # [lead, n] means at each lead's phase
    shapes_seen: Array  # [lead, n]
    swing: Array  # [2] the mean distance from `base`: lately, and overall


def _normalised(kernel: Array, axis: int = 0) -> Array:
    kernel = kernel / kernel.sum(axis, keepdims=True)
    return np.where(kernel < 1e-9, 0, kernel).astype(np.float32)  # denormal numbers are very slow


def _decay(distance: Array) -> Array:
    return np.exp(-np.minimum(distance, 50))


class _Cycle:
    """Means by phase over the last one, few and many turns of a period, each sharp and blurred."""

    def __init__(self, period: int, lookback: int, first: bool) -> None:
        self.period, self.turns = period, lookback // period
        memories = np.array([0.7, 3, 12] if self.turns > 6 else [0.7, 5])
        self.recency = _normalised(_decay(np.arange(self.turns)[::-1] / memories[:, None]), 1)
        blurs = np.array([0.01, period / 16] if first else [0.01, period / 56, period / 14])
        apart = np.minimum(np.arange(period), period - np.arange(period))
        self.blur = _normalised(_decay(0.5 * np.square(apart[:, None] / blurs)))
        self.phase = (np.arange(lookback) - lookback) % period
        self._kernel = lru_cache(maxsize=1)(self._make_kernel)  # prediction asks for the same leads every time

    def _make_kernel(self, leads: tuple[int, ...]) -> Array:
        apart = (np.arange(self.period)[:, None] + 1 - leads) % self.period
        return self.blur.take(apart, 0).reshape(self.period, -1)

    def fold(self, rows: Array) -> Array:
        return self.recency @ rows[:, -self.turns * self.period :].reshape(len(rows), self.turns, self.period)

    def at(self, folded: Array, leads: Array) -> Array:
        """`[row, lead, memory, blur]`."""
        means = folded.reshape(-1, self.period) @ self._kernel(tuple(leads.tolist()))
        return means.reshape(*folded.shape[:2], len(leads), -1).transpose(0, 2, 1, 3)


class Summariser:
    def __init__(self, lookback: int, periods: list[int]) -> None:
        periods = [period for period in periods if 2 * period <= lookback]
        ages = np.arange(lookback)[::-1, None]
        memories = [0.3, *2.0 ** np.arange(max(int(np.log2(lookback)) - 1, 3)), max(0.8 * lookback, 8)]
        self.scales = len(memories)
        self.kernels = _normalised(np.concatenate([_decay(ages / memories), ages < np.array(periods)], 1))
        self.doubt = _DOUBT * np.sqrt(self.kernels[-1])
        self.doubt[self.scales - 1] = 1e-9
        self.cycles = [_Cycle(period, lookback, period == periods[0]) for period in periods]
        if periods:
            apart = np.abs(ages - np.arange(0, lookback + periods[0], periods[0])) / periods[0]
            self.gather, self.scatter = (np.maximum(1 - apart / reach, 0).astype(np.float32) for reach in (1.5, 1))

    def __call__(self, lookbacks: Array, leads: Array) -> Summary:
        """Of float32 `[batch, channel, time]` with NaN; lead 1 is the next step."""
        rows = lookbacks.reshape(-1, lookbacks.shape[-1])
        read = ~np.isnan(rows)
        mask, rows = read.astype(np.float32), np.where(read, rows, np.float32(0))
        slowest = self.scales - 1
        seen = mask @ self.kernels
        base = rows @ self.kernels[:, slowest, None] / (seen[:, slowest, None] + self.doubt[slowest])
        rows -= base * mask
        pair = [max(slowest - 3, 1), slowest]
        swing = (np.abs(rows) @ self.kernels[:, pair] + 0.005) / (seen[:, pair] + 0.01)
        calm = np.minimum(np.maximum(rows, -_CALM * swing[:, 1:]), _CALM * swing[:, 1:])
        levels = np.stack([rows @ self.kernels, calm @ self.kernels])
        levels[..., slowest:] /= seen[:, slowest:] + self.doubt[slowest:]
        for scale in reversed(range(slowest)):  # without readings, a level falls back on the next slower one
            levels[..., scale] += self.doubt[scale] * levels[..., scale + 1]
            levels[..., scale] /= seen[:, scale] + self.doubt[scale]
        present = [np.delete(levels[0], slowest, 1), levels[1][:, [0, *range(slowest, 2, -2)]]]

        rows = calm - levels[1, :, slowest, None] * mask
        shapes = [np.empty((len(rows), len(leads), 0), np.float32)]
        shapes_seen = shapes.copy()
        for cycle in self.cycles:
            first = cycle is self.cycles[0]
            drift = (rows @ self.gather / (mask @ self.gather + 1)) @ self.scatter.T * mask if first else 0
            total, count = cycle.fold(rows - drift), cycle.fold(mask)
            weight = cycle.at(count, np.append(leads, 0))
            means = cycle.at(total, np.append(leads, 0)) / (weight + _DOUBT)
            present.append(means[:, -1, :, 1:].reshape(len(rows), -1))
            shapes.append(means[:, :-1].reshape(len(rows), len(leads), -1))
            shapes_seen.append(weight[:, :-1, :, 0])
            if cycle is not self.cycles[-1]:
                rows -= (total[:, -1] / (count[:, -1] + 2 * _DOUBT)).take(cycle.phase, 1) * mask
        parts = (base, np.concatenate(present, 1), seen, np.concatenate(shapes, 2), np.concatenate(shapes_seen, 2))
        return Summary(*(part.reshape(*lookbacks.shape[:2], *part.shape[1:]) for part in (*parts, swing)))
