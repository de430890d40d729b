"""What held-out readings decide: how much of each method to keep, and how wide the intervals are."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gapless.linear.segments import Array

OCTAVES = 9  # gaps of 1, 2, 3-4, 5-8 and so on; the last is over 128
FEWEST = 20  # held-out cells; with fewer, nothing but a straight line can be justified
_STAGES = np.array([0, 0.5, 1, 1.5, 2], np.float32)
_POWERS = np.linspace(0, 0.7, 15)
_BANDS = ([0, 1], [2, 3, 4], [5, 6, 7, 8])


@dataclass(frozen=True)
class Cells:
    """Missing or hidden cells, with each method's guess in standard units."""

    channel: Array
    gap: Array  # its length in steps, doubled where it has a reading on one side only
    depth: Array  # how far it is from readings: a random walk's variance there, in steps
    line: Array
    prior: Array
    network: Array
    spread: Array  # the expected error, up to a factor
    unit: Array  # the spread of the readings themselves

    @property
    def octave(self) -> Array:
        return np.minimum(np.frexp(np.maximum(self.gap, 1) - 1)[1], OCTAVES - 1)

    def at(self, stage: Array | float) -> Array:
        """Stage 0 is the straight line, 1 the prior and 2 the network; between them, a mix."""
        towards_prior = np.minimum(stage, 1) * (self.prior - self.line)
        return self.line + towards_prior + np.maximum(stage - 1, 0) * (self.network - self.prior)


@dataclass(frozen=True)
class Calibration:
    stages: Array  # [channel, octave]
    factors: Array  # [channel, octave]: half an interval's width, over `spread * depth**power`
    constants: Array  # the power, the longest gap validated, and the half width of a guess that knows nothing
    largest: Array  # [channel]: the size of its largest reading, in its own units

    @classmethod
    def fit(cls, cells: Cells, truth: Array, largest: Array, coverage: float, stages: str) -> "Calibration":
        """`stages` is "network" to keep the network whole, "prior" if there is none, or "any"."""
        channels = len(largest)
        chosen = np.full((channels, OCTAVES), 2 if stages == "network" else 0, np.float32)
        blind = NormalDist().inv_cdf((1 + coverage) / 2)
        if len(truth) < FEWEST:
            return cls(chosen, np.full_like(chosen, blind), np.array([0, np.inf, blind]), largest)
        if stages != "network":
            chosen = _choose_stages(cells, truth, channels, _STAGES[:3] if stages == "prior" else _STAGES)
        error = np.abs(cells.at(chosen[cells.channel, cells.octave]) - truth) / cells.spread
        # The power that makes the errors most likely, if they follow Laplace's law.
        power = min(
            _POWERS, key=lambda p: np.log(np.mean(error / cells.depth**p) + 1e-30) + p * np.log(cells.depth).mean()
        )
        factors = _conformal_factors(cells, error / cells.depth**power, channels, coverage)
        return cls(chosen, factors, np.array([power, np.quantile(cells.gap, 0.98), blind]), largest)

    def apply(self, cells: Cells) -> tuple[Array, Array]:
        """Each cell's stage, and half the width of its interval."""
        octave, (power, longest, blind) = cells.octave, self.constants
        half = self.factors[cells.channel, octave] * cells.spread * np.minimum(cells.depth, longest) ** power
        # Past the gaps that were validated, doubt grows as a random walk's does, up to the readings' own spread.
        grown = np.minimum(half * np.sqrt(np.maximum(cells.gap / longest, 1)), blind * cells.unit)
        return self.stages[cells.channel, octave], np.maximum(half, grown)


def _choose_stages(cells: Cells, truth: Array, channels: int, options: Array) -> Array:
    """The best stage overall; a band of gap lengths or a channel departs from it only on clear evidence."""
    errors = np.abs(np.array([cells.at(stage) for stage in options]) - truth)
    octave, weight = cells.octave, 1 / np.sqrt(cells.gap)  # the cells of one gap are not independent

    def choose(among: Array, default: int) -> int:
        if among.sum() < FEWEST:
            return default
        best = int(errors[:, among].mean(1).argmin())
        gain = errors[default, among] - errors[best, among]
        return best if gain.mean() > 2 * gain.std() / np.sqrt(weight[among].sum()) else default

    overall = int(errors.mean(1).argmin())
    chosen = np.empty((channels, OCTAVES), np.intp)
    for band in _BANDS:
        inside = np.isin(octave, band)
        usual = choose(inside, overall)
        for channel in range(channels):
            chosen[channel, band] = choose(inside & (cells.channel == channel), usual)
    return options[chosen]


def _conformal_factors(cells: Cells, error: Array, channels: int, coverage: float) -> Array:
    """A factor for each channel, times the quantile of the errors in gaps of about each length."""
    octave = cells.octave
    by_octave = _quantiles(error, octave, cells.gap, coverage)
    relative = error / by_octave[octave]
    by_channel = np.ones(channels)
    for channel in np.unique(cells.channel):
        own = relative[cells.channel == channel]
        by_channel[channel] = max(np.quantile(own, coverage), 1e-4) ** (len(own) / (len(own) + 10))
    by_octave = _quantiles(error / by_channel[cells.channel], octave, cells.gap, coverage)
    return np.outer(by_channel, by_octave).astype(np.float32)


def _quantiles(error: Array, octave: Array, gap: Array, coverage: float) -> Array:
    """For each octave; one that has few gaps borrows cells from its neighbours."""
    found = np.empty(OCTAVES)
    for centre in range(OCTAVES):
        for reach in range(OCTAVES):
            near = np.abs(octave - centre) <= reach
            if np.sum(gap[near] ** -0.5) >= min(100, np.sum(gap**-0.5) / 4):
                break
        found[centre] = np.quantile(error[near], min(coverage * (1 + 1 / near.sum()), 1))
    return np.maximum(found, 1e-6)
