"""Seeded sensor damage on plain `[..., time, channel]` arrays.

The pattern functions return a boolean array that is true where a cell is hit. A `rate` is the expected share of
cells, and may be an array that broadcasts against the shape, such as one rate for each row of a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapless.errors import GaplessError

Seed = int | Sequence[int] | np.random.Generator
Rate = float | np.ndarray
Shape = tuple[int, ...]


def _checked(rate: Rate) -> np.ndarray:
    rates = np.asarray(rate, float)
    if not ((rates >= 0) & (rates <= 1)).all():
        raise GaplessError(f"a damage rate must lie between 0 and 1, not {rates.ravel()[0]:g}")
    return rates


def points(shape: Shape, rate: Rate, seed: Seed = 0) -> np.ndarray:
    """Single cells, each on its own."""
    return np.random.default_rng(seed).random(shape, np.float32) < _checked(rate)


def bursts(shape: Shape, rate: Rate, seed: Seed = 0, width: int = 11) -> np.ndarray:
    """Clusters in time: white noise, averaged over `width` steps and thresholded (SHIE-RCFT, equation 5)."""
    from scipy.special import ndtri

    *batch, steps, channels = shape
    noise = np.random.default_rng(seed).standard_normal((*batch, steps + width, channels), np.float32)
    total = noise.cumsum(axis=-2)
    return total[..., width:, :] - total[..., :-width, :] < (ndtri(_checked(rate)) * width**0.5).astype(np.float32)


def outages(shape: Shape, rate: Rate, seed: Seed = 0, shortest: int = 12, longest: int = 96) -> np.ndarray:
    """Runs of `shortest` to `longest` steps, in each channel on its own, with random pauses between them."""
    rng = np.random.default_rng(seed)
    *batch, steps, channels = shape
    rates = np.broadcast_to(_checked(rate), (*batch, 1, channels))
    mean_length = (shortest + longest) / 2
    mean_pause = mean_length * (1 - rates) / np.maximum(rates, 1e-12)
    lead = 4 * longest  # the process starts early, so that the first steps are hit at the same rate as the rest
    runs = int((steps + lead) / mean_length * 1.3 * rates.max(initial=0)) + 12
    lengths = rng.integers(shortest, longest + 1, (*batch, runs, channels))
    ends = np.cumsum(lengths + rng.exponential(mean_pause, lengths.shape), axis=-2) - lead
    edges = np.zeros((*batch, steps + 1, channels), np.int8)
    places: list[np.ndarray] = list(np.indices(lengths.shape, sparse=True))
    for positions, sign in ((ends - lengths, 1), (ends, -1)):
        places[-2] = np.clip(positions, 0, steps).astype(np.int64)
        np.add.at(edges, tuple(places), sign)
    return edges[..., :-1, :].cumsum(axis=-2, dtype=np.int8) > 0


def dead(shape: Shape, channels: Sequence[int] | np.ndarray, start: int = 0) -> np.ndarray:
    """The given channels (one sensor, or a whole group) from step `start` on."""
    hit = np.zeros(shape, bool)
    hit[..., start:, list(channels)] = True
    return hit


def sparsity(shape: Shape, rate: Rate, seed: Seed = 0, block: int | None = None) -> np.ndarray:
    """The TCF paper's protocol (table 2), or with `block`, runs of exactly that length (table 7).

    Up to 30% is lost as points. Up to 50%, half is lost in gaps of 2 to 11 steps; beyond, in blocks of 12 to 96.
    """
    rng, rates = np.random.default_rng(seed), _checked(rate)
    if block is not None:
        return outages(shape, rates, rng, block, block)
    in_runs = np.where(rates > 0.3, rates / 2, 0)
    short = outages(shape, in_runs * (rates <= 0.5), rng, 2, 11)
    long = outages(shape, in_runs * (rates > 0.5), rng, 12, 96)
    return short | long | points(shape, (rates - in_runs) / (1 - in_runs), rng)


def corrupt(values: np.ndarray, where: np.ndarray, seed: Seed = 0, strength: Rate = 0.5) -> np.ndarray:
    """Unflagged multiplicative noise on the cells in `where` (SHIE-RCFT, equation 7)."""
    factors = np.zeros(values.shape, np.float32)
    factors[where] = np.random.default_rng(seed).standard_normal(int(where.sum()), np.float32)
    return values + values * (strength * factors).astype(np.float32)


def stuck(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Each run of cells in `where` repeats the reading before it."""
    source = np.where(where, 0, np.arange(values.shape[-2])[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(source, axis=-2), axis=-2)


def background(
    values: np.ndarray,
    scale: Rate,
    seed: Seed = 0,
    noise: Rate = 0.02,
    offset: Rate = 0.01,
    drift: Rate = 0.01,
    drift_steps: float = 50,
) -> np.ndarray:
    """White noise, a fixed offset for each channel and slow drift, in units of `scale` (SHIE-RCFT, equation 8)."""
    rng = np.random.default_rng(seed)
    *batch, steps, channels = values.shape
    added = rng.standard_normal(values.shape, np.float32) * np.asarray(noise * scale, np.float32)
    added += offset * scale * rng.standard_normal((*batch, 1, channels))
    if np.any(drift):
        from scipy.ndimage import gaussian_filter1d

        # Drift is smooth, so it is filtered on a coarse grid and stretched.
        stride = max(1, int(drift_steps / 4))
        sigma = drift_steps / stride
        margin = int(4 * sigma) + 1
        coarse = rng.standard_normal((*batch, steps // stride + 2 + 2 * margin, channels), np.float32)
        smooth = gaussian_filter1d(coarse, sigma, axis=-2) * (2 * sigma * np.pi**0.5) ** 0.5
        knot, fraction = np.divmod(np.arange(steps), stride)
        left, right = smooth[..., margin + knot, :], smooth[..., margin + knot + 1, :]
        added += drift * scale * (left + (right - left) * (fraction / stride)[:, None])
    return values + added


@dataclass(frozen=True)
class Damage:
    """A mix of faults. The defaults are the SHIE-RCFT paper's training setting."""

    missing: float | tuple[float, float] = 0.05  # a range is drawn from, once for each row of a batch
    corruption: float = 0.05
    strength: float = 0.5
    noise: float = 0.02
    offset: float = 0.0
    drift: float = 0.0
    spikes: float = 0.0  # single cells thrown by 2 to 6 scales
    stuck: float = 0.0
    dead: float = 0.0  # the chance that a channel is lost for a whole row of the batch
    spared: float = 0.0  # the chance that a row of the batch is left as it was
    widths: tuple[int, ...] = (11,)  # of the bursts, in steps; one is drawn for each call

    def apply(
        self,
        values: np.ndarray,
        seed: Seed = 0,
        scale: Rate | None = None,
        channel_of: Sequence[int] | np.ndarray | None = None,
    ) -> np.ndarray:
        """A damaged copy, with NaN for lost cells.

        `scale` sizes the background noise (by default, each column's standard deviation). Columns with the same
        number in `channel_of` are lost and corrupted together.
        """
        rng = np.random.default_rng(seed)
        *batch, steps, columns = values.shape
        channel = np.arange(columns) if channel_of is None else np.asarray(channel_of)
        shape, each_row = (*batch, steps, int(channel.max()) + 1), (*batch, 1, 1)
        width = int(rng.choice(self.widths))
        hit = rng.random(each_row) >= self.spared
        if scale is None:
            scale = np.ma.masked_invalid(values.reshape(-1, columns)).std(axis=0).filled(0)
        damaged = values
        if self.noise or self.offset or self.drift:
            damaged = background(damaged, scale, rng, self.noise * hit, self.offset * hit, self.drift * hit)
        if self.corruption:
            where = bursts(shape, self.corruption * hit, rng, width)
            damaged = corrupt(damaged, where[..., channel], rng, self.strength)
        if self.spikes:
            where = points(values.shape, self.spikes * hit, rng)
            jumps = np.zeros(values.shape, np.float32)
            jumps[where] = rng.uniform(2, 6, where.sum()) * rng.choice([-1, 1], where.sum())
            damaged = damaged + jumps * scale
        if self.stuck:
            damaged = stuck(damaged, outages(shape, self.stuck * hit, rng, width, 4 * width)[..., channel])
        rate = rng.uniform(*self.missing, each_row) if isinstance(self.missing, tuple | list) else self.missing
        lost = bursts(shape, rate * hit, rng, width) | points((*batch, 1, shape[-1]), self.dead * hit, rng)
        return np.where(lost[..., channel], np.nan, damaged)
