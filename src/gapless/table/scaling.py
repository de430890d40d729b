"""Centres, scales and ranges of channels, from training rows alone."""

from dataclasses import dataclass

import numpy as np

_SAMPLE = 50_000


@dataclass(frozen=True)
class Scaling:
    """Per channel, in float64. A channel that has no value gets centre 0, scale 1 and the range [0, 0]."""

    center: np.ndarray
    scale: np.ndarray
    low: np.ndarray  # the smallest and largest readings, apart from rare wild ones
    high: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scaling":
        """Learn from `[time, channel]` values with NaN. Outliers move neither the centre nor the scale."""
        described = np.array([_describe(column[~np.isnan(column)]) for column in values.T], float).reshape(-1, 4)
        return cls(*np.ascontiguousarray(described.T))

    @property
    def floor(self) -> np.ndarray:
        """0 for a quantity that comes close to zero and never crosses it; otherwise minus infinity."""
        return np.where((self.low >= 0) & (self.low <= 0.25 * self.scale), 0.0, -np.inf)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / self.scale

    def invert(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.scale + self.center


def _describe(seen: np.ndarray) -> tuple[float, float, float, float]:
    if not len(seen):
        return 0.0, 1.0, 0.0, 0.0
    sample = np.sort(seen if len(seen) <= _SAMPLE else np.random.default_rng(0).choice(seen, _SAMPLE))

    def fenced(values: np.ndarray, tail: float) -> np.ndarray:
        inner = int(np.ceil(tail * (len(sample) - 1)))
        low, high = sample[inner], sample[-1 - inner]
        reach = 10 * (high - low) if high > low else np.inf
        return values[(values >= low - reach) & (values <= high + reach)]

    plausible = fenced(seen, 0.005)
    low, high = plausible.min(), plausible.max()
    scale = (fenced(fenced(sample, 0.005), 0.1).std() or plausible.std()) if high > low else 1.0
    return sample[len(sample) // 2], scale, low, high
