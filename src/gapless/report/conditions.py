"""The damage that a sweep does: one `Condition` for each scenario and level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real

import numpy as np

from gapless import damage
from gapless.damage import Damage
from gapless.errors import GaplessError, listed
from gapless.linear import segments
from gapless.report.exams.base import Exam, held
from gapless.report.scoring import spread_known

Harm = Callable[[np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Sweep:
    """The levels of each scenario. An empty one is left out."""

    missing: tuple[float, ...] = tuple(round(0.05 * step, 2) for step in range(20))  # shares of readings lost
    outage: tuple[int, ...] = (3, 12, 24, 48, 96)  # lengths in steps
    outage_rate: float = 0.3  # the share of readings that the outages take
    corruption: tuple[float, ...] = (0.02, 0.05, 0.1, 0.2)  # shares of readings that are wrong without a flag
    high: tuple[float, ...] = (0.05, 0.1, 0.2, 0.3, 0.5)  # shares of each sensor's highest readings that vanish
    dead: bool = True  # each sensor and each group in turn
    background: Damage | None = None  # noise and corruption on top of every missing rate above 0, as in the paper

    def __post_init__(self) -> None:
        shares = [*self.missing, self.outage_rate, *self.corruption, *self.high]
        if odd := [share for share in shares if not (isinstance(share, Real) and 0 <= float(share) < 1)]:
            raise GaplessError(f"a share of readings must be at least 0 and under 1, not {listed(odd)}; 20% is 0.2")
        if odd_lengths := [steps for steps in self.outage if not isinstance(steps, Integral) or steps < 1]:
            raise GaplessError(f"an outage lasts a whole number of steps from 1 up, not {listed(odd_lengths)}")
        if len({rate for rate in self.missing if rate}) < 2:
            raise GaplessError("a sweep needs at least two missing rates above 0, such as (0.25, 0.5, 0.75)")


@dataclass(frozen=True)
class Condition:
    scenario: str  # a field of `Sweep`, with "dead" as "dead sensor" or "dead group"
    level: float
    harm: Harm
    random: bool = True  # whether trials differ
    name: str = ""  # of what is dead


class Saboteur:
    """Damaged copies of an exam's readings. The subchannels of a sensor fail together."""

    def __init__(self, exam: Exam, sweep: Sweep) -> None:
        self.exam, self.sweep, schema = exam, sweep, exam.schema
        self.channel = np.array(schema.channel_of())
        self.shape = (len(exam.values), int(self.channel.max()) + 1)
        self.sensors = [place for place in range(len(schema.sensors)) if place not in exam.spared]
        self.scale = spread_known(exam.values)[self.sensors]
        self.on_change = [schema.columns.index(name) for name in schema.hold]

    def _without(self, lost: np.ndarray, sensors: np.ndarray | None = None) -> np.ndarray:
        """The readings, with other values for the `sensors` if given, and NaN in the `lost` cells."""
        exam, values = self.exam, self.exam.values.copy()
        if sensors is not None:
            values[:, self.sensors] = sensors
        np.putmask(values, lost, np.nan)
        values[:, exam.spared] = exam.values[:, exam.spared]
        if self.on_change:  # their silence means unchanged, so a lost message leaves the old value standing
            values[:, self.on_change] = held(values[:, self.on_change], exam.starts)
        return values

    def missing(self, rate: float, rng: np.random.Generator) -> np.ndarray:
        lost, noisy = self.exam.lose(self.shape, rate, rng)[:, self.channel], None
        if rate and self.sweep.background and self.sensors:
            noise = replace(self.sweep.background, missing=0.0, widths=(self.exam.burst,))
            noisy = noise.apply(self.exam.values[:, self.sensors], rng, self.scale, self.channel[self.sensors])
        return self._without(lost, noisy)

    def outage(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        ticks = steps * self.exam.schema.patch
        return self._without(damage.outages(self.shape, self.sweep.outage_rate, rng, ticks, ticks)[:, self.channel])

    def corruption(self, rate: float, rng: np.random.Generator) -> np.ndarray:
        wrong = damage.bursts(self.shape, rate, rng, self.exam.burst)[:, self.channel[self.sensors]]
        lost = self.exam.lose(self.shape, self.exam.probe, rng)[:, self.channel] if self.exam.probe else None
        corrupt = damage.corrupt(self.exam.values[:, self.sensors], wrong, rng)
        return self._without(np.zeros(self.exam.values.shape, bool) if lost is None else lost, corrupt)

    def high(self, share: float, _: np.random.Generator) -> np.ndarray:
        lost = np.zeros(self.exam.values.shape, bool)
        for place in self.sensors:
            column = self.exam.values[:, place]
            if len(read := column[~np.isnan(column)]):
                lost[:, place] = column > np.quantile(read, 1 - share)
        return self._without(lost)

    def dead(self, names: list[str], _: np.random.Generator) -> np.ndarray:
        return self._without(self.exam.while_dead()[:, None] & np.isin(self.exam.schema.columns, names))

    def conditions(self) -> Iterator[Condition]:
        exam, sweep = self.exam, self.sweep
        for rate in sorted({*sweep.missing, 0.0}):
            if rate or not exam.probe:
                yield Condition("missing", rate, partial(self.missing, rate), random=rate > 0)
        longest = segments.typical_length(exam.starts) // exam.schema.patch
        for steps in sorted(set(sweep.outage)):
            if steps < longest:
                yield Condition("outage", steps, partial(self.outage, steps))
        for rate in sorted(set(sweep.corruption) - {0}) if self.sensors else ():
            yield Condition("corruption", rate, partial(self.corruption, rate))
        for share in sorted(set(sweep.high) - {0}) if self.sensors else ():
            yield Condition("high", share, partial(self.high, share), random=False)
        if sweep.dead:
            yield from self._deaths()

    def _deaths(self) -> Iterator[Condition]:
        schema = self.exam.schema
        spared = {schema.columns[place] for place in self.exam.spared}
        grouped = 1 < len(schema.groups) < self.shape[1]  # otherwise the groups say nothing new
        for group, channels in schema.groups.items():
            mortal = [channel for channel in channels if not spared.issuperset(channel)]
            for channel in mortal:
                yield Condition("dead sensor", np.nan, partial(self.dead, channel), False, ", ".join(channel))
            if mortal and grouped:
                everyone = [name for channel in mortal for name in channel]
                yield Condition("dead group", np.nan, partial(self.dead, everyone), False, group)
