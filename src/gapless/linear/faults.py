"""Find readings that are present but wrong: spikes, shifted stretches and frozen sensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapless.linear import segments
from gapless.linear.kinds import find_kind
from gapless.linear.prior import Prior, Solution, fit_prior
from gapless.linear.segments import Array

KINDS = ("", "spike", "shift", "frozen")
SPIKE, SHIFT, FROZEN = 1, 2, 3
LONGEST_SHIFT = 48
FEWEST_READINGS = 30
_SMALLEST_FAULT = 1.2  # standard deviations; less only for a channel that is very predictable
_FIT_SLOTS = 12_000
_CHUNK_CELLS = 1 << 21
_ITERATIONS = 10


@dataclass
class Detector:
    """A light prior of healthy behaviour, and how far each channel may stray from it."""

    prior: Prior
    limit: Array  # in the prior's standard units; infinite for a channel that jumps by nature

    def find(self, values: Array, starts: Array, clock: Array) -> Array:
        """For each cell an index into `KINDS`; 0 for a healthy or missing one."""
        faults = _frozen(values, starts) * np.int8(FROZEN)
        size = max(_CHUNK_CELLS // values.shape[1], 4096)
        for read, keep, inner in segments.chunks(starts, size, 4 * LONGEST_SHIFT):
            standard = self.prior.standardise(np.where(faults[read] == FROZEN, np.nan, values[read]))
            suspect = self._search(standard, inner, clock[read], np.zeros(standard.shape, bool), rounds=3)
            alone = segments.gap_lengths(~suspect, inner) <= 2
            faults[read][keep] += (suspect * np.where(alone, SPIKE, SHIFT).astype(np.int8))[keep]
        return faults

    def _search(self, standard: Array, starts: Array, clock: Array, suspect: Array, rounds: int) -> Array:
        """Hide what looks wrong, then release what the remaining readings vouch for.

        A fault makes its neighbours, in time and in related channels, look wrong too. They are cleared
        once the fault itself is hidden.
        """
        for turn in range(rounds + 3):
            shown = np.where(suspect, np.nan, standard)
            solution = self.prior.solve(shown, starts, clock, _ITERATIONS)
            # A reading in line with its own neighbours is innocent, whatever the other channels say.
            distance = np.minimum(
                np.abs(standard - solution.standard), 2 * np.abs(standard - segments.interpolate(shown, starts))
            )
            height = solution.standard - solution.baseline
            height -= segments.moving_mean(height, starts, 2 * LONGEST_SHIFT)
            previous, suspect = suspect, np.zeros_like(suspect)
            for channel in np.flatnonzero(np.isfinite(self.limit)).tolist():
                hidden = previous[:, channel]
                trusted = ~np.isnan(standard[:, channel]) & ~hidden
                limit = self._local_limit(solution, channel, trusted, starts)
                away = distance[:, channel] / limit
                suspect[:, channel] = _confirmed(hidden, away, starts)
                if turn < rounds:
                    surprise = solution.surprise[:, channel] * trusted
                    stiffness = self.prior.stiffness(channel, LONGEST_SHIFT)
                    suspect[:, channel] |= _candidates(
                        surprise, height[:, channel], limit, stiffness, starts
                    ) & ~np.isnan(away)
            if (suspect == previous).all():
                break
        return suspect

    def _local_limit(self, solution: Solution, channel: int, trusted: Array, starts: Array) -> Array:
        """The channel's limit, raised through stretches where it is restless anyway."""
        limit = self.limit[channel] * solution.unit[:, channel]
        unrest = np.minimum(np.abs(solution.surprise[:, channel]), limit / 2) * trusted
        unrest, share = segments.moving_mean(np.column_stack([unrest, trusted]), starts, 25).T
        return np.maximum(limit, 9.0 * unrest / np.maximum(share, 0.04))


def fit_detector(values: Array, starts: Array, clock: Array, tick: int | None, names: Sequence[str]) -> Detector:
    """Learn healthy behaviour from readings that may hold faults themselves."""
    chosen, starts = segments.sample(starts, _FIT_SLOTS)
    values, clock = values[chosen], clock[chosen]
    values = np.where(_frozen(values, starts), np.nan, values)
    judged = np.array([_is_smooth(name, column, starts) for name, column in zip(names, values.T, strict=True)])
    suspect = np.zeros(values.shape, bool)
    for last in (False, False, True):
        healthy = np.where(suspect, np.nan, values)
        prior = fit_prior(healthy, starts, clock, tick, bend=False, light=True)
        solution = prior.solve(prior.standardise(healthy), starts, clock, _ITERATIONS)
        surprise = np.abs(solution.surprise / solution.unit)
        limit = np.full(len(judged), np.inf)
        for channel in np.flatnonzero(judged):
            usual, high = np.quantile(surprise[~np.isnan(healthy[:, channel]), channel], [0.6, 0.9])
            # While faults are still among the readings, only the lower quantile can be trusted.
            noise = 4 * high if last else 6 * usual
            limit[channel] = max(noise, min(_SMALLEST_FAULT, 40 * high), 0.05)
        detector = Detector(prior, limit)
        if not last:
            suspect = detector._search(prior.standardise(values), starts, clock, suspect, rounds=1)
    return detector


def find_faults(values: Array, starts: Array, clock: Array, tick: int | None, names: Sequence[str]) -> Array:
    """Judge a table by its own behaviour. Arguments are as for `fit_prior`, the result as for `Detector.find`."""
    return fit_detector(values, starts, clock, tick, names).find(values, starts, clock)


def _is_smooth(name: str, column: Array, starts: Array) -> bool:
    """False for switches, directions and quantities such as rain, which rest at one value between bursts."""
    counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    if counts.sum() < FEWEST_READINGS or len(counts) < 4 or max(counts[0], counts[-1]) > 0.6 * counts.sum():
        return False
    return not find_kind(name, column, starts).circular


def _candidates(surprise: Array, height: Array, limit: Array, stiffness: Array, starts: Array) -> Array:
    """Stretches of one channel that would fit far better if moved by more than the limit."""
    edges = np.flatnonzero(np.abs(surprise) > 0.25 * limit)
    total = np.append(0, np.cumsum(surprise, dtype=np.float64))
    last = segments.limits(starts)[1]
    begins = np.concatenate([edges[: max(len(edges) - skip, 0)] for skip in range(8)])
    ends = np.concatenate([edges[skip:] for skip in range(8)]) + 1
    possible = (ends - begins <= LONGEST_SHIFT) & (ends - 1 <= last[begins])
    begins, ends = begins[possible], ends[possible]
    pull = total[ends] - total[begins]
    shift = pull / stiffness[ends - begins]
    both_ends = np.minimum(surprise[begins] / (shift + 1e-12), surprise[ends - 1] / (shift + 1e-12)) > 0.2
    large = both_ends & (np.abs(shift) > limit[begins])
    # The healthy stretch between two faults has sharp ends too, but it does not stand out from the level around it.
    heights = np.append(0, np.cumsum(height, dtype=np.float64))
    large &= (heights[ends] - heights[begins]) / (ends - begins) / (shift + 1e-12) > 0.5
    begins, ends, gain = begins[large], ends[large], (pull * shift)[large]
    # Of stretches that touch, only the best explanation stands; the rest are its echoes.
    best = np.zeros(len(surprise) + 1)
    np.maximum.at(best, segments.slots_in(begins, ends + 1), np.repeat(gain, ends + 1 - begins))
    wins = gain >= np.maximum(best[begins], best[ends])
    flags = np.abs(surprise) > 2 * limit  # in a burst of noise, faults touch without being echoes
    flags[segments.slots_in(begins[wins], ends[wins])] = True
    return flags


def _confirmed(hidden: Array, away: Array, starts: Array) -> Array:
    """Hidden readings that stay suspect: each run is trimmed to its first and last one past the limit."""
    far = (hidden & (away > 1))[:, None]
    run_starts = np.unique(np.concatenate([starts, *segments.runs(hidden | np.isnan(away), starts)]))
    before, after = segments.nearest(far, run_starts)
    return hidden & (before[:, 0] >= 0) & (after[:, 0] >= 0) & (away > 0.7)


def _frozen(values: Array, starts: Array) -> Array:
    """Repeats of one value that last far longer than the channel otherwise holds still."""
    frozen = np.zeros(values.shape, bool)
    segment = segments.limits(starts)[0]
    for channel, column in enumerate(values.T):
        slots = np.flatnonzero(~np.isnan(column))
        if len(slots) < FEWEST_READINGS:
            continue
        seen = column[slots]
        begins = np.flatnonzero(np.append(True, (np.diff(seen) != 0) | (np.diff(segment[slots]) != 0)))
        sizes, levels = np.diff(begins, append=len(seen)), seen[begins]
        # Zero and the ends of the range are where sensors rest or saturate.
        ordinary = (levels > seen.min()) & (levels < seen.max()) & (levels != 0)
        if ordinary.sum() < FEWEST_READINGS:
            continue
        # A slow signal creeps into a hold and out again by the sensor's finest step; a frozen one mostly jumps.
        steps = np.abs(np.diff(levels))
        finest = 1.5 * steps[steps > 0].min(initial=np.inf)
        creeping = (np.append(0, steps) < finest) & (np.append(steps, 0) < finest)
        long = ordinary & (sizes >= np.where(creeping, 2, 1) * max(12, 4 * np.quantile(sizes[ordinary], 0.95)))
        # A value that is held again and again is a set point or an idle level.
        distinct, count = np.unique(levels[long], return_counts=True)
        long &= ~np.isin(levels, distinct[count > max(2, count.sum() / 4)])
        for begin, size in zip(begins[long], sizes[long], strict=True):
            # A coarse sensor that holds still also shows few distinct values just before or after.
            sides = seen[max(begin - size, 0) : begin], seen[begin + size : begin + 2 * size]
            if all(len(np.unique(side)) >= min(5, len(side) / 2) for side in sides):
                frozen[slots[begin + 1 : begin + size], channel] = True
    return frozen
