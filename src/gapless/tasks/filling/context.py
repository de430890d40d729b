"""What the corrector network is told about one missing cell: the same short list for a table of any width."""

from dataclasses import dataclass

import numpy as np

from gapless.linear import segments
from gapless.linear.prior import Prior, Solution
from gapless.linear.segments import Array
from gapless.table.schema import DAY

RELATED = 6
WIDEST_PANEL = 12


@dataclass(frozen=True)
class Layout:
    """Which channels each channel looks at, and the units that make channels comparable."""

    related: Array  # [channel, k]: the channels most closely coupled to it, closest first
    signs: Array  # [channel, k]: whether they move with it or against it
    noise: Array  # [channel]: its mean surprise, in standard units

    @classmethod
    def fit(cls, prior: Prior, solution: Solution, observed: Array) -> "Layout":
        channels = observed.shape[1]
        count = min(RELATED, channels - 1)
        related, signs = np.zeros((channels, count), np.int64), np.zeros((channels, count), np.float32)
        for members, model in prior.blocks:
            weights = model.filters[-1][: len(members)]
            precision = weights @ weights.T
            size = np.sqrt(np.diag(precision))
            partial = np.eye(len(members)) - precision / size / size[:, None]
            closest = np.argsort(-np.abs(partial), axis=1)[:, : min(count, len(members) - 1)]
            related[members, : closest.shape[1]] = members[closest]
            signs[members, : closest.shape[1]] = np.sign(np.take_along_axis(partial, closest, 1))
        noise = np.sum(np.minimum(np.abs(solution.surprise / solution.unit), 3) * observed, 0) / (observed.sum(0) + 1)
        return cls(related, signs, np.maximum(noise, 1e-3).astype(np.float32))

    @property
    def evidence(self) -> int:
        """How many of the first features are signed distances, of which a correction may be made."""
        return 39 + 7 * self.related.shape[1]

    def panel(self, channel: Array) -> Array:
        """The channels that set the scene: all of a narrow table, in order, or else a channel and its kin."""
        if len(self.noise) <= WIDEST_PANEL:
            return np.arange(len(self.noise))[:, None]
        return np.vstack([channel, self.related[channel].T])


def _habits(level: Array, seen: Array, starts: Array, period: int) -> Array:
    """From each cell to the shape of many and of a few cycles around it, and from its cycle's level to theirs."""
    trend, shapes = segments.moving_mean(level, starts, period), []
    for turns in (25, 5):
        total, count = (segments.phase_sums(x, starts, period, turns) for x in ((level - trend) * seen, seen))
        shapes.append((total - count * (level - trend)) / (count + 0.5))
    return np.stack([*shapes, *(segments.moving_mean(level, starts, n * period) - trend for n in (14, 4))], axis=-1)


class Context:
    """A solved table, ready to describe any of its missing cells. Arrays in the methods have cells last."""

    def __init__(
        self, prior: Prior, layout: Layout, solution: Solution, observed: Array, starts: Array, clock: Array
    ) -> None:
        self.layout, self.solution, self.clock = layout, solution, clock * bool(prior.tick)
        self.first, self.last = segments.limits(starts)
        self.before, self.after = segments.nearest(observed, starts)
        period, longer = (*prior.periods, *prior.periods[-1:], 8, 8)[:2]
        far = [period, 2 * period, longer if longer > period else 3 * period]
        self.offsets = np.array([-1, 1, -2, 2, -3, 3, *(-lag for lag in far), *far])
        self.scale = solution.unit * layout.noise  # the size of a correction of 1, in standard units

        standard, seen = solution.standard, observed.astype(np.float32)
        surprise, level = solution.surprise * seen / self.scale, standard / self.scale
        bend = np.zeros_like(level)
        bend[1:-1] = level[1:-1] - (level[2:] + level[:-2]) / 2
        bend[starts[:-1]] = bend[starts[1:] - 1] = 0
        shares = {width: segments.moving_mean(seen, starts, width) for width in (7, 49)}
        size = np.minimum(np.abs(surprise), 20)
        unrest = [
            np.log((np.maximum(segments.moving_mean(size, starts, width), 0) + 0.5 / width) / (share + 0.5 / width))
            for width, share in shares.items()
        ]
        line = segments.interpolate(np.where(observed, standard, np.nan), starts)
        usual = [solution.baseline, line, *(segments.moving_mean(standard, starts, width) for width in (5, 25, 169))]
        # Stacked by cell, so that one look-up fetches them all.
        self.close = np.stack([level, seen, surprise, bend, *unrest], axis=-1)
        self.habit = _habits(level, seen, starts, period)
        self.scene = np.stack([standard, shares[7] * 2 - 1, *(2 * (x - standard) for x in usual)], axis=-1)

    def _look(self, table: Array, slots: Array, channels: Array) -> Array:
        cells = table.reshape(-1, table.shape[-1]).take(slots * table.shape[1] + channels, axis=0)
        return np.moveaxis(cells, -1, 0)

    def _anchors(self, slot: Array, channel: Array) -> Array:
        """The nearest reading before and after, then the second nearest; -1 where there is none."""
        nearest, second = [], []
        for side, step, edge in ((self.before, -1, self.first), (self.after, 1, self.last)):
            nearest.append(side[slot, channel])
            further = (nearest[-1] >= 0) & (nearest[-1] != edge[slot])
            second.append(np.where(further, side[(nearest[-1] + step) * further, channel], -1))
        return np.stack([*nearest, *second])

    def describe(self, slot: Array, channel: Array) -> Array:
        """`[cell, feature]`, each squashed to about its square root where it is large."""
        first, last = self.first[slot], self.last[slot]
        anchors = self._anchors(slot, channel)
        exists = anchors >= 0
        anchors = np.where(exists, anchors, slot)
        distance = np.abs(anchors - slot).astype(np.float32)
        here, ends = self._look(self.close, slot, channel), self._look(self.close, anchors, channel)
        around = self._look(self.close, np.clip(slot + self.offsets[:, None], first, last), channel)
        own = self._look(self.scene, slot, channel)

        others, signs = self.layout.related[channel].T, self.layout.signs[channel].T
        beside, earlier, later = (self._look(self.close, at, others) for at in (slot, *anchors[:2]))
        adjacent = sum(self.close[np.clip(slot + step, first, last), others, 1] for step in (-1, 1))
        moves = [beside[2], beside[0] - earlier[0], beside[0] - later[0], earlier[2], later[2]]
        moves += [*self._look(self.habit, slot, others)[::2]]
        evidence = [ends[0] - here[0], ends[2], around[0] - here[0], around[2, 6:], around[3, 6:], here[3:4]]
        evidence += [self._look(self.habit, slot, channel)]
        evidence += [own[2:4] / (2 * self.scale[slot, channel]), *(signs * move for move in moves)]

        day = (self.clock[slot] % (7 * DAY) * (2 * np.pi / DAY)).astype(np.float32)
        angles = np.stack([day, 2 * day, day / 7])
        setting = [2 * exists / np.sqrt(distance + 1e-9), np.log1p(distance[:2]) / 2, around[1], here[4:], own[:1]]
        setting += [beside[1], beside[4], adjacent - 1, np.log(self.solution.unit[slot, channel])[None]]
        setting += [np.sin(angles), np.cos(angles), *self._look(self.scene, slot, self.layout.panel(channel))]
        features = np.clip(np.concatenate([*evidence, *setting], dtype=np.float32), -200, 200)
        features /= np.sqrt(1 + np.abs(features))
        return np.ascontiguousarray(features.T)
