"""Operations on `[slots, channels]` arrays that never look across the start of a segment.

`starts` is as in `Readings`: the first slot of each segment, then the slot count.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

Array = np.ndarray


def spread(per_segment: Array, starts: Array) -> Array:
    """Repeat each segment's entry over its slots."""
    return np.repeat(per_segment, np.diff(starts), axis=0)


def limits(starts: Array) -> tuple[Array, Array]:
    """For each slot, the first and the last slot of its segment."""
    return spread(starts[:-1], starts), spread(starts[1:] - 1, starts)


def typical_length(starts: Array) -> int:
    """The length of the segment that the median slot lies in."""
    sizes = np.sort(np.diff(starts))
    return int(sizes[np.searchsorted(np.cumsum(sizes), starts[-1] / 2)])


def means(values: Array, starts: Array) -> tuple[Array, Array]:
    """Each segment's mean (0 without readings) and count of readings, by channel."""
    observed = ~np.isnan(values)
    count = np.add.reduceat(observed, starts[:-1], axis=0, dtype=np.int64)
    total = np.add.reduceat(np.where(observed, values, 0), starts[:-1], axis=0, dtype=np.float64)
    return total / np.maximum(count, 1), count


def variances(values: Array, starts: Array) -> tuple[Array, Array]:
    """Each segment's variance and count of readings, by channel."""
    mean, count = means(values, starts)
    return means(np.square(values - spread(mean.astype(values.dtype), starts)), starts)[0], count


def nearest(observed: Array, starts: Array) -> tuple[Array, Array]:
    """The slot of the nearest reading at or before each cell, and at or after it; -1 if none."""
    slots = len(observed)
    first, last = limits(starts)
    index = np.arange(slots, dtype=np.int32)[:, None]
    before = np.maximum.accumulate(np.where(observed, index, -1), axis=0)
    after = np.minimum.accumulate(np.where(observed, index, slots)[::-1], axis=0)[::-1]
    return np.where(before < first[:, None], -1, before), np.where(after > last[:, None], -1, after)


def gap_lengths(observed: Array, starts: Array) -> Array:
    """The length of the gap that each cell lies in; 0 for a reading."""
    before, after = nearest(observed, starts)
    first, last = (edge.astype(np.int32)[:, None] for edge in limits(starts))
    span = np.where(after < 0, last + 1, after) - np.where(before < 0, first - 1, before)
    return np.maximum(span - 1, 0)


def interpolate(values: Array, starts: Array, default: float = 0.0, clock: Array | None = None) -> Array:
    """Straight lines across gaps, level at a segment's ends, `default` where it has no reading."""
    missing = np.isnan(values)
    slot, channel = np.nonzero(missing)
    before, after = (side[slot, channel] for side in nearest(~missing, starts))
    before, after = np.where(before < 0, after, before), np.where(after < 0, before, after)
    left, right = values[before, channel], values[after, channel]
    part = (slot - before) / np.maximum(after - before, 1)
    if clock is not None:
        stalls = np.cumsum(np.diff(clock, prepend=0) <= 0)  # a repeated time, or clocks going back
        elapsed = (clock[slot] - clock[before]) / np.maximum(clock[after] - clock[before], 1)
        part = np.where(stalls[before] == stalls[after], elapsed, part)
    line = left + (right - left) * part
    filled = values.copy()
    filled[slot, channel] = np.where(before < 0, default, line)
    return filled


def moving_mean(values: Array, starts: Array, width: int) -> Array:
    """Centred mean of complete `values`; near a segment's end the window slides inside."""
    first, last = limits(starts)
    low = np.maximum(np.minimum(np.arange(len(values)) - width // 2, last + 1 - width), first)
    high = np.minimum(low + width, last + 1)
    total = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, dtype=np.float64, out=total[1:])
    return ((total.take(high, axis=0) - total.take(low, axis=0)) / (high - low)[:, None]).astype(values.dtype)


def phase_sums(values: Array, starts: Array, period: int, turns: int) -> Array:
    """The sum of complete `values` at each slot's own phase, up to `turns` periods either way."""
    (first, last), slots = limits(starts), np.arange(len(values))
    total = np.zeros((len(values) // period + 2, period, values.shape[1]))
    flat = total.reshape(-1, values.shape[1])
    flat[period : period + len(values)] = values
    np.cumsum(total, axis=0, out=total)
    low, high = (
        slots + way * period * np.minimum(room // period, turns)
        for way, room in ((-1, slots - first), (1, last - slots))
    )
    return (flat.take(high + period, axis=0) - flat.take(low, axis=0)).astype(values.dtype)


def runs(flags: Array, starts: Array) -> tuple[Array, Array]:
    """The first slot and the slot past the end of each run of True in one channel."""
    joined = np.zeros(len(flags) + 1, bool)
    joined[1:-1] = flags[1:] & flags[:-1]
    joined[starts] = False
    return np.flatnonzero(flags & ~joined[:-1]), np.flatnonzero(flags & ~joined[1:]) + 1


def slots_in(begins: Array, ends: Array) -> Array:
    """All slots of the ranges `begins[i]:ends[i]`, in order."""
    sizes = ends - begins
    return np.arange(sizes.sum()) + np.repeat(begins - (np.cumsum(sizes) - sizes), sizes)


def chunks(starts: Array, size: int, margin: int) -> Iterator[tuple[slice, slice, Array]]:
    """Cover the slots in pieces of about `size`: (slots to read, part of those to keep, starts).

    A segment is cut only if it is longer than `size`, at places that depend on it alone, and the
    pieces then overlap by `margin`.
    """
    segment = 0
    while segment < len(starts) - 1:
        begin, end = int(starts[segment]), int(starts[segment + 1])
        if end - begin > size:
            cuts = np.linspace(begin, end, -((begin - end) // size) + 1).astype(int).tolist()
            for left, right in pairwise(cuts):
                low, high = max(left - margin, begin), min(right + margin, end)
                yield slice(low, high), slice(left - low, right - low), np.array([0, high - low])
            segment += 1
        else:
            stop = int(np.searchsorted(starts, begin + size, side="right")) - 1
            yield slice(begin, int(starts[stop])), slice(None), starts[segment : stop + 1] - begin
            segment = stop


def sample(starts: Array, most: int, shift: float = 0.5, pieces: int = 8) -> tuple[Array | slice, Array]:
    """About `most` slots in stretches spread evenly over the record, and their own `starts`.

    `shift`, from 0 to 1, slides each stretch across its share of the record.
    """
    slots = int(starts[-1])
    if slots <= most:
        return slice(None), starts
    size, share = most // pieces, slots // pieces
    begins = np.arange(pieces) * share + int(shift * (share - size))
    chosen = slots_in(begins, begins + size)
    return chosen, np.append(np.flatnonzero(np.isin(chosen, starts) | np.isin(chosen, begins)), len(chosen))
