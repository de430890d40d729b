"""What the corrector network is told about one missing cell: the same short list for a table of any width."""

from dataclasses import dataclass

import numpy as np

from gapless.linear import segments
from gapless.linear.prior import Prior, Solution
from gapless.linear.segments import Array
from gapless.table.schema import DAY


@dataclass(frozen=True)
class Layout:
    """Which channels each channel looks at, and the units that make channels comparable."""

    related: Array  # [channel, k]: the channels most closely coupled to it, closest first
    signs: Array  # [channel, k]: whether they move with it or against it
    noise: Array  # [channel]: its mean surprise, in standard units

    @classmethod
    def fit(cls, prior: Prior, solution: Solution, observed: Array) -> "Layout":
        channels = observed.shape[1]
        count = min(6, channels - 1)
        related, signs = np.zeros((channels, count), np.int64), np.zeros((channels, count), np.float32)
        for members, model in prior.blocks:
            weights = model.filters[-1][: len(members)]
            precision = weights @ weights.T
            size = np.sqrt(np.diag(precision))
            partial = np.diag(np.ones(len(members))) - precision / size / size[:, None]
            closest = np.argsort(-np.abs(partial), axis=1)[:, : min(count, len(members) - 1)]
            related[members, : closest.shape[1]] = members[closest]
            signs[members, : closest.shape[1]] = np.sign(np.take_along_axis(partial, closest, 1))
        noise = np.sum(np.minimum(np.abs(solution.surprise / solution.unit), 3) * observed, 0) / (observed.sum(0) + 1)
        return cls(related, signs, np.maximum(noise, 1e-3).astype(np.float32))


class Context:
    """A solved table, ready to describe any of its missing cells."""

    def __init__(
        self, prior: Prior, layout: Layout, solution: Solution, observed: Array, starts: Array, clock: Array
    ) -> None:
        self.layout, self.solution, self.clock = layout, solution, clock * bool(prior.tick)
        self.channels = observed.shape[1]
        self.first, self.last = segments.limits(starts)
        self.before, self.after = (side.ravel() for side in segments.nearest(observed, starts))
        period, longer = (*prior.periods, *prior.periods[-1:], 8, 8)[:2]
        far = [period, 2 * period, longer if longer > period else 3 * period]
        self.offsets = np.array([-1, 1, -2, 2, -3, 3, *(-lag for lag in far), *far])
        self.scale = solution.unit * layout.noise
        seen = observed.astype(np.float32)
        surprise = solution.surprise * seen / self.scale
        level = solution.standard / self.scale
        bend = np.zeros_like(level)
        bend[1:-1] = level[1:-1] - (level[2:] + level[:-2]) / 2
        bend[starts[:-1]] = bend[starts[1:] - 1] = 0
        unrest = [_unrest(surprise, seen, starts, width) for width in (7, 49)]
        self.share = seen.mean(1)
        # One row per cell, so that a look-up fetches all of these from one cache line.
        self.cells = np.stack([level, seen, surprise, bend, *unrest], axis=-1).reshape(-1, 6)

    def describe(self, slot: Array, channel: Array) -> Array:
        """`[cell, feature]`. The first `evidence_width` are signed distances, in units of `self.scale`."""
        first, last = self.first[slot], self.last[slot]
        cell = slot * self.channels + channel
        here = self.cells[cell].T

        def look(slots: Array, channels: Array) -> Array:
            return np.moveaxis(self.cells.take(np.clip(slots, first, last) * self.channels + channels, axis=0), -1, 0)

        def reading(side: Array, start: Array, step: int) -> Array:
            inside = (start >= 0) & (start + step >= first) & (start + step <= last)
            return np.where(inside, side[np.where(inside, start + step, 0) * self.channels + channel], -1)

        before, after = self.before[cell], self.after[cell]
        anchors = np.stack([before, after, reading(self.before, before, -1), reading(self.after, after, 1)])
        exists = anchors >= 0
        anchors = np.where(exists, anchors, slot)
        distance = np.abs(anchors - slot).astype(np.float32)
        ends = look(anchors, channel)
        weights = distance[1::-1] + np.float32(1e-3) * exists[:2]
        weights = weights * exists[:2] / np.maximum((weights * exists[:2]).sum(0), 1e-3)
        around = look(slot + self.offsets[:, None], channel)

        others, signs = self.layout.related[channel].T, self.layout.signs[channel].T
        beside = look(slot, others)
        earlier, later = look(anchors[0], others), look(anchors[1], others)
        neighbours = look(slot - 1, others), look(slot + 1, others)
        scale = self.scale.ravel()[cell]
        evidence = [
            ends[0] - here[0],
            ends[2],
            around[0] - here[0],
            around[3, 6:],
            around[2, 6:],
            here[3:4],
            [((ends[0, :2] - here[0]) * weights).sum(0), self.solution.baseline.ravel()[cell] / scale - here[0]],
            signs * beside[2],
            signs * (beside[0] - earlier[0]),
            signs * (beside[0] - later[0]),
            signs * earlier[2],
            signs * later[2],
        ]
        day = (self.clock[slot] % (7 * DAY) / DAY * 2 * np.pi).astype(np.float32)
        setting = [
            np.where(exists, 1 / np.sqrt(distance + 1e-9), 0) * 2,
            np.log1p(distance[:2]) / 2,
            around[1],
            here[4:],
            beside[1],
            beside[4],
            neighbours[0][1] + neighbours[1][1] - 1,
            signs * self.solution.standard.ravel()[slot * self.channels + others],
            [self.solution.standard.ravel()[cell], self.share[slot], np.log(self.solution.unit.ravel()[cell])],
            [np.sin(day), np.cos(day), np.sin(2 * day), np.cos(2 * day), np.sin(day / 7), np.cos(day / 7)],
        ]
        return np.ascontiguousarray(np.concatenate([*evidence, *setting], dtype=np.float32).T)


def evidence_width(layout: Layout) -> int:
    return 35 + 5 * layout.related.shape[1]


def _unrest(surprise: Array, seen: Array, starts: Array, width: int) -> Array:
    """The log of the mean surprise nearby; 0 is usual."""
    total, share = (segments.moving_mean(x, starts, width) for x in (np.minimum(np.abs(surprise), 20), seen))
    return np.log((np.maximum(total, 0) + 0.5 / width) / (share + 0.5 / width))
