"""Readings to hide, for training and for validation, in gaps shaped like the table's own."""

import numpy as np

from gapless.linear import segments
from gapless.linear.segments import Array

LONGEST = 256


def practice_gaps(missing: Array, rate: float, rng: np.random.Generator, everywhere: bool = False) -> Array:
    """Choose about `rate` of the readings or, with `everywhere`, of all cells.

    Most come from the table's own gaps, moved in time, which keeps their lengths and which channels fail
    together. Single points and outages of every length make up the rest, as a later table may have those.
    """
    longest = int(np.clip(len(missing) // 30, 1, LONGEST))
    hidden = _moved(missing, 0.5 * rate, longest, rng)
    spare = max(rate - float(hidden.mean()), 0.0)
    hidden |= rng.random(missing.shape, np.float32) < 0.7 * spare
    hidden |= _outages(missing.shape, (1 - 0.7) * spare, longest, rng)
    return hidden if everywhere else hidden & ~missing


def _moved(missing: Array, rate: float, longest: int, rng: np.random.Generator) -> Array:
    slots = len(missing)
    whole = np.array([0, slots])
    begin = segments.nearest(~missing, whole)[0] + 1
    piece = begin + (np.arange(slots, dtype=np.int32)[:, None] - begin) // longest * longest
    # Cells of one long gap tell much the same story, so long gaps are drawn less often.
    chance = missing * np.clip(segments.gap_lengths(~missing, whole), 1, longest).astype(np.float32) ** -0.25
    copies = int(np.clip(np.ceil(rate / max(missing.mean(), 1e-9)), 1, 3))
    chance *= rate / copies / max(chance.mean(), 1e-9)
    hidden = np.zeros_like(missing)
    for _ in range(copies):
        luck = rng.random(slots + 1, np.float32)[piece]  # gaps that begin together are drawn together
        hidden |= np.roll(luck < chance, rng.integers(slots), axis=0)
    return hidden


def _outages(shape: tuple[int, ...], rate: float, longest: int, rng: np.random.Generator) -> Array:
    """Runs with about as many cells in each octave of length. One in five takes every channel."""
    hidden = np.zeros(shape, bool)
    lengths = np.arange(1, longest + 1)
    weight = lengths**-2.0 / np.sum(lengths**-2.0)
    for share, width in ((0.8, shape[1]), (0.2, 1)):
        sizes = rng.choice(lengths, rng.poisson(share * rate * shape[0] * width / (weight @ lengths)), p=weight)
        begins = rng.integers(shape[0] * width, size=len(sizes))
        flat = np.zeros(shape[0] * width + longest, bool)
        flat[segments.slots_in(begins, begins + sizes)] = True
        hidden |= flat[:-longest].reshape(width, -1).T
    return hidden
