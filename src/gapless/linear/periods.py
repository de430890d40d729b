"""Find the cycles in a table, and the mean shape of each."""

import numpy as np

from gapless.linear import segments
from gapless.linear.segments import Array
from gapless.table.schema import DAY

LONGEST_PERIOD = 4096
MOST_BINS = 336
FEWEST_CYCLES = 4


def find_periods(values: Array, starts: Array, tick: int | None = None) -> list[int]:
    """Up to two periods in slots, shortest first.

    `tick` is the length of a slot in nanoseconds. With it the day and the week are tested as exact
    spectral lines, which shows them even in sparse data; other periods come from autocorrelation.
    """
    longest = min(segments.typical_length(starts) // FEWEST_CYCLES, LONGEST_PERIOD)
    if longest < 4:
        return []
    values = values[:, :: -(-values.shape[1] // 33)]
    values = values - segments.moving_mean(segments.interpolate(values, starts), starts, longest)
    observed = ~np.isnan(values)
    values = np.where(observed, values, 0).astype(np.float64)
    size = np.sqrt(np.square(values).sum(0) / np.maximum(observed.sum(0), 1))
    values = np.clip(values / np.maximum(size, 1e-9), -4, 4)

    found = _recurring_peak(values, observed, longest)
    day = round(DAY / tick) if tick else 0
    if day == 1:
        calendar = [7] if longest >= 7 and _has_lines(values, 7, [1, 2]) else []
    else:
        calendar = [day] if 3 <= day <= longest and _has_lines(values, day, [1, 2]) else []
        if calendar and 7 * day <= longest and _has_lines(values, 7 * day, [1, 2, 6, 8]):
            calendar.append(7 * day)
    if any(abs(found - period * round(found / period)) <= 0.1 * found for period in calendar):
        found = 0
    return sorted([*([found] if found else []), *calendar][:2])


def _has_lines(values: Array, period: int, harmonics: list[int]) -> bool:
    """Whether the power at these harmonics of `period` stands clear of the power beside them."""
    cycles = len(values) // period
    power = np.square(np.abs(np.fft.rfft(values[: cycles * period], axis=0)))
    beside = np.arange(1, max(min(cycles // 2, 12), 2) + 1)
    lines = [line for line in cycles * np.array(harmonics) if line < len(power)]
    ratios = []
    for line in lines:
        around = np.minimum(np.append(line - beside, line + beside), len(power) - 1)
        ratios.append(power[line] / (power[around].mean(0) + 1e-9))
    # Without a cycle each ratio is about exponential with mean 1.
    return bool(np.mean(np.minimum(ratios, 100)) > 2 + 6 / np.sqrt(np.size(ratios)))


def _recurring_peak(values: Array, observed: Array, longest: int) -> int:
    """The first clear peak of the pooled autocorrelation that comes back at twice its lag, or 0."""
    padded = 1 << (len(values) + 3 * longest).bit_length()

    def products(x: Array) -> Array:
        return np.fft.irfft(np.square(np.abs(np.fft.rfft(x.T, padded))).sum(0))[: 3 * longest]

    pairs = np.maximum(products(observed.astype(float)), 1)
    correlation = products(values) / pairs
    lags = np.arange(3, longest + 1)

    def height(at: Array) -> Array:
        """A peak stands above the half-way points on both sides; a trend or a decay does not."""
        return correlation[at] - np.maximum(correlation[at - lags // 2], correlation[at + lags // 2])

    here, heights = correlation[lags], np.minimum(height(lags), 1.5 * height(2 * lags))
    peaks = (here >= correlation[lags - 1]) & (here >= correlation[lags + 1])
    peaks &= heights > np.maximum(5 * pairs[lags] ** -0.5, 0.15)
    if not peaks.any():
        return 0
    first = lags[peaks & (heights >= 0.6 * heights[peaks].max())][0]
    near = (lags >= first) & (lags <= 1.4 * first)
    # Later peaks pin the period down more finely than the first.
    echoes = np.arange(1, np.clip(2 * longest // first, 1, 8) + 1)
    return int(lags[near][correlation[np.outer(lags[near], echoes)].sum(1).argmax()])


def _bins(steps: Array, period: int, count: int) -> tuple[Array, Array]:
    phase = steps % period * (count / period)
    whole = phase.astype(np.int64)
    return whole, (phase - whole).astype(np.float32)[:, None]


def fit_profile(wiggle: Array, steps: Array, period: int) -> Array:
    """The mean of detrended readings by phase, `[bins, channels]`.

    Each channel's shape is shrunk by how poorly alternate cycles agree on it.
    """
    count = min(period, MOST_BINS)
    group = _bins(steps, period, count)[0] + steps // period % 2 * count
    profile = np.zeros((count, wiggle.shape[1]), np.float32)
    for channel, column in enumerate(wiggle.T):
        seen = ~np.isnan(column)
        total = np.bincount(group[seen], column[seen], 2 * count).reshape(2, count)
        number = np.bincount(group[seen], minlength=2 * count).reshape(2, count)
        even, odd = total / np.maximum(number, 1)
        shape = total.sum(0) / np.maximum(number.sum(0), 1)
        profile[:, channel] = shape * np.clip(even @ odd / (shape @ shape + 1e-12), 0, 1) ** 2
    return profile


def profile_at(profile: Array, steps: Array, period: int) -> Array:
    whole, part = _bins(steps, period, len(profile))
    if len(profile) == period:
        return profile[whole]
    return profile[whole] * (1 - part) + profile[(whole + 1) % len(profile)] * part
