"""Time as whole nanoseconds on one clock, and its division into ticks. Tables and streams share these rules."""

import math
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from gapless.errors import GaplessError
from gapless.table.schema import DAY, HOUR, SECOND, Schema

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def ticks_between(difference: Any, tick: int) -> Any:
    """Whole ticks in a difference of times (one or an array): the nearest count, and at least one."""
    count = (difference + tick // 2) // tick
    return count + (count < 1) * (1 - count)


def clocks_went_back(earlier: Any, later: Any, tick: int) -> Any:
    """Whether two consecutive zoneless times are one tick apart across a clock change (a Sunday's small hours)."""
    since_sunday = (later - 3 * DAY) % (7 * DAY)
    one_hour_short = abs(later - earlier + HOUR - tick) <= tick // 4
    return (tick <= HOUR) & one_hour_short & (since_sunday >= HOUR) & (since_sunday < 4 * HOUR)


def number_unit(magnitude: float) -> int:
    """Nanoseconds per unit of a numeric time: seconds, unless it is as large as an epoch in ms, µs or ns."""
    return 1 if magnitude > 1e17 else 10**3 if magnitude > 1e14 else 10**6 if magnitude > 9e9 else SECOND


def to_clock(time: Any, schema: Schema) -> int:
    """One time (datetime, ISO 8601 text or a number) on the model's clock, as `frames.clock_of` does for a column."""
    if isinstance(time, str):
        time = _parse(time)
    if isinstance(time, datetime) and time == time:  # pandas' NaT is a datetime that is unequal to itself
        offset = time.utcoffset()
        wall = _wall_clock(time)
        if offset is None or schema.utc_offset is None:
            return wall
        return wall - offset // _MICROSECOND * 1000 + schema.utc_offset
    if isinstance(time, np.datetime64 | np.timedelta64) and not np.isnat(time):
        return int(time.astype(f"{time.dtype.kind}8[ns]").astype(np.int64))
    if isinstance(time, timedelta):
        return time // _MICROSECOND * 1000
    if isinstance(time, date) and time == time:
        return (time - _EPOCH.date()).days * DAY
    if (
        isinstance(time, int | float | np.integer | np.floating)
        and not isinstance(time, bool)
        and abs(float(time)) < 9e18
    ):
        whole = math.floor(time)
        unit = number_unit(abs(whole))
        return whole * unit + round((time - whole) * unit) + (schema.utc_offset or 0)
    raise GaplessError(f"cannot read the time {time!r:.40}; give a datetime, ISO 8601 text or epoch seconds")


def _wall_clock(time: datetime) -> int:
    days = time.toordinal() - 719163
    return (days * 86400 + time.hour * 3600 + time.minute * 60 + time.second) * SECOND + time.microsecond * 1000


def _parse(text: str) -> Any:
    for parse in (datetime.fromisoformat, int, float):
        try:
            return parse(text.strip())
        except ValueError:
            continue
    return text


def find_tick(differences: np.ndarray) -> int:
    """The usual time between rows, unmoved by jitter, absent rows or a few rows off the grid."""
    positive = differences[differences > 0]
    if not len(positive):
        return SECOND
    sample = positive[:: len(positive) // 100_000 + 1].astype(float)
    median, *smaller = np.quantile(sample, [0.5, 0.25, 0.1, 0.03], method="lower")

    def share_near(candidate: float) -> float:
        return float(np.mean(np.abs(sample / candidate - 1) <= 0.1))

    def share_on_grid(candidate: float) -> float:
        ratio = sample / candidate
        return float(np.mean(np.abs(ratio - np.maximum(ratio.round(), 1)) <= 0.2))

    # Where most rows are absent, the median is a multiple of the tick.
    best = median
    for candidate in smaller:
        common = share_near(candidate) >= max(0.04, share_near(median) / 2) and candidate >= median / 20
        if common and candidate < 0.6 * best and share_on_grid(candidate) >= max(0.75, share_on_grid(best) + 0.02):
            best = candidate
    near = sample[np.abs(sample / best - 1) <= 0.4]
    usual = np.quantile(near, 0.5, method="lower")
    return int(usual if np.mean(near == usual) >= 0.75 else near.mean())


def spell(duration: int) -> str:
    """A duration as people write it: 90 s, 15 min, 2.5 d."""
    for unit, size in (("d", DAY), ("h", HOUR), ("min", 60 * SECOND), ("s", SECOND), ("ms", 10**6)):
        if duration >= 2 * size or duration == size:
            return f"{duration / size:.4g} {unit}"
    return f"{duration / 1000:.4g} µs"
