"""What each calendar date was like in other years: holidays, shutdowns, and seasons too sharp for smooth waves."""

import numpy as np

from gapless.linear import segments
from gapless.linear.forecast_drivers import FEWEST_YEARS, YEAR
from gapless.linear.forecast_history import Track
from gapless.linear.segments import Array
from gapless.table.schema import DAY

_DATES = 12 * 31
_NEIGHBOURS = np.array([-14, -7, -3, -2, 2, 3, 7, 14])  # days that show what is ordinary for a date


def _cells(clock: Array, per_day: int) -> Array:
    """Each time's place in a year of twelve months of 31 days."""
    days = (clock // DAY).astype("M8[D]")
    months = days.astype("M8[M]")
    dates = months.astype(np.int64) % 12 * 31 + (days - months).astype(np.int64)
    return dates * per_day + clock % DAY * per_day // DAY


def blank_almanac(targets: int) -> Array:
    return np.empty((_DATES, targets, 0), np.float32)


def recall(almanac: Array, clock: Array) -> Array:
    """`[slot, target, hint]` from a `[cell, target, hint]` almanac."""
    return almanac[_cells(clock, len(almanac) // _DATES)]


def fit_almanac(filled: Array, track: Track, dated: bool) -> tuple[Array, Array]:
    """The almanac of a complete `[slot, target]` record, and each slot's hints from the years other than its own."""
    clock, targets = track.clock, filled.shape[1]
    if not dated or track.step > DAY or np.ptp(clock) < FEWEST_YEARS * YEAR:
        return blank_almanac(targets), np.empty((len(clock), targets, 0), np.float32)
    day = DAY / track.step
    per_day, nearby = min(int(day), 24), track.locate(np.arange(len(clock)), np.round(_NEIGHBOURS * day).astype(int))[0]
    ordinary = np.stack([np.sort(column[nearby])[:, 3:5].mean(1) for column in filled.T], 1)
    unusual = segments.moving_mean(filled - ordinary, track.starts, max(round(day / 5), 1))
    seasonal = ordinary - segments.moving_mean(ordinary, track.starts, round(45 * day))
    traits = np.stack([unusual, seasonal], -1)

    cells, years = _cells(clock, per_day), (clock // DAY).astype("M8[D]").astype("M8[Y]")

    def sums(rows: Array | slice) -> tuple[Array, Array]:
        total = np.zeros((_DATES * per_day, targets, 2), np.float32)
        np.add.at(total, cells[rows], traits[rows])
        return total, np.bincount(cells[rows], minlength=len(total))

    total, count = sums(slice(None))
    hints = np.empty((len(clock), targets, 3), np.float32)
    for year in np.unique(years):
        own, own_count = sums(rows := years == year)
        hints[rows] = _almanac(total - own, count - own_count, per_day)[cells[rows]]
    return _almanac(total, count, per_day), hints


def _almanac(total: Array, count: Array, per_day: int) -> Array:
    """The mean traits, and the first again where many channels agree that the date stands out."""
    means = total / np.maximum(count, 1)[:, None, None].astype(np.float32)
    surprise = np.minimum(np.square(means[..., 0] / (means[..., 0].std(0) + 1e-9)), 9).mean(1, keepdims=True)
    surprise = segments.moving_mean(surprise, np.array([0, len(surprise)]), max(per_day // 2, 1))
    return np.concatenate([means, means[..., :1] * np.clip(surprise[..., None] - 1, 0, 2)], -1)
