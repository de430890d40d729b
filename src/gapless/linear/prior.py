"""The linear prior: scaling, seasonal profiles and autoregressions, fitted to a table with holes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gapless.linear import periods as cycles
from gapless.linear import segments
from gapless.linear.autoregression import Autoregression, Solver, choose_lags, fit_autoregression
from gapless.linear.segments import Array
from gapless.table.scaling import Scaling
from gapless.table.schema import DAY
from gapless.threads import side_by_side

CHUNK_CELLS = 1 << 19
WIDEST_LIGHT_BLOCK = 24
ITERATIONS = 40
FARTHEST = 1e4  # in standard deviations; beyond it float32 would lose the ordinary readings

_POOLS = ThreadpoolController()


def one_blas_thread() -> Any:
    """A context. The products here are small: more threads gain little, and cost many times over on a busy machine."""
    return _POOLS.limit(limits=1, user_api="blas")


@dataclass
class Solution:
    """A table as the prior sees it. All arrays are float32 `[slots, channels]`."""

    standard: Array  # the readings and the filled cells, in standard units
    baseline: Array  # the segment's level plus the seasonal profiles
    surprise: Array  # a reading less what all other cells predict for it; about 0 where filled
    unit: Array  # the segment's own scale, in standard units


@dataclass
class Prior:
    """Standard units are `(asinh(x / knee) - centre) / scale`; a knee of 0 means no `asinh`."""

    knee: Array
    centre: Array
    scale: Array
    tick: int | None
    per_segment: bool  # whether each segment has a scale of its own, as well as a level
    periods: list[int] = field(default_factory=list)
    profiles: dict[int, Array] = field(default_factory=dict)
    blocks: list[tuple[Array, Autoregression]] = field(default_factory=list)

    def standardise(self, values: Array, channels: Array | slice = slice(None)) -> Array:
        """For a flat list of cells, `channels` gives each one's channel."""
        standard = _bend(values, self.knee[channels]) - self.centre[channels]
        standard /= self.scale[channels]
        return np.clip(standard, -FARTHEST, FARTHEST, out=standard).astype(np.float32, order="C")

    def restore(self, standard: Array, channels: Array | slice = slice(None)) -> Array:
        values = standard * self.scale[channels] + self.centre[channels]
        knee = self.knee[channels]
        bent = knee > 0
        values[..., bent] = np.sinh(np.clip(values[..., bent], -30, 30)) * knee[bent]
        return values

    def slope(self, standard: Array, channels: Array) -> Array:
        """How much larger a standard unit is at these values than at the channel's median."""
        bent = self.knee[channels] > 0
        centre = self.centre[channels] * bent
        here = np.clip(standard * self.scale[channels] * bent + centre, 0, 30)
        return (np.cosh(here) / np.cosh(centre)).astype(np.float32)

    def seasonal(self, clock: Array) -> Array:
        """The sum of the profiles at these times, in standard units."""
        total = np.zeros((len(clock), len(self.scale)), np.float32)
        for period, profile in self.profiles.items():
            total += cycles.profile_at(profile, self.steps(clock), period)
        return total

    def steps(self, clock: Array) -> Array:
        return (clock + self.tick // 2) // self.tick if self.tick else clock

    def fill(self, values: Array, starts: Array, clock: Array, iterations: int = ITERATIONS) -> Array:
        """`values` with every NaN replaced, in their own units."""
        solution = self.solve(self.standardise(values), starts, clock, iterations)
        return np.where(np.isnan(values), self.restore(solution.standard), values)

    def solve(self, standard: Array, starts: Array, clock: Array, iterations: int = ITERATIONS) -> Solution:
        """Fill a table in standard units, a chunk at a time."""
        baseline, unit, steady = self._baseline(standard, starts, clock)
        rest = (standard - baseline) / unit
        missing = np.isnan(rest)
        line = segments.interpolate(rest, starts)
        filled, surprise, jobs = line.copy(), np.zeros_like(rest), []
        for channels, model in self.blocks:
            margin = max(2 * int(model.lags[-1]), 128)
            size = max(CHUNK_CELLS // len(channels), 16 * margin)
            jobs += [(channels, model, *chunk) for chunk in segments.chunks(starts, size, margin)]

        def solve_chunk(job: tuple[Array, Autoregression, slice, slice, Array]) -> None:
            channels, model, read, keep, inner = job
            solver = Solver(model, inner)
            part = solver.solve(line[read].take(channels, 1), missing[read].take(channels, 1), iterations)
            filled[read][keep, channels], surprise[read][keep, channels] = part[keep], solver.surprise(part)[keep]

        with one_blas_thread():
            list(side_by_side(solve_chunk, jobs))
        filled[steady] = 0
        return Solution(np.where(missing, filled * unit + baseline, standard), baseline, surprise * unit, unit)

    def _baseline(self, standard: Array, starts: Array, clock: Array) -> tuple[Array, Array, Array]:
        """Each cell's level plus profiles, its segment's scale, and whether its readings there never change."""
        variance, count = segments.variances(standard, starts)
        trust = self.per_segment * np.maximum(count - 1, 0) / (count + 40)  # few readings say little about a spread
        unit = segments.spread(((variance + 1e-6) ** (trust / 2)).astype(np.float32), starts)
        steady = segments.spread((variance == 0) & (count > 1), starts)
        baseline = self.seasonal(clock) * unit * ~steady
        level = segments.means(standard - baseline, starts)[0].astype(np.float32)
        return baseline + segments.spread(level, starts), unit, steady

    def stiffness(self, channel: int, longest: int) -> Array:
        """At `[n]`, the summed surprise of `n` consecutive cells that are all one unit too high."""
        overlap: Array = np.zeros(longest + 1)
        overlap[0] = 1
        for channels, model in self.blocks:
            if channel in channels:
                rows = model.filters[-1][np.searchsorted(channels, channel) :: len(channels)]
                offsets = np.append(0, model.lags)
                apart = np.abs(offsets - offsets[:, None]).ravel()
                overlap = np.bincount(apart, (rows @ rows.T).ravel(), longest + 1)[: longest + 1]
        return np.append(0, np.cumsum(np.cumsum(overlap)))[:-1] / overlap[0]

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Plain JSON and named arrays, for a model file."""
        arrays = {"knee": self.knee, "centre": self.centre, "scale": self.scale}
        arrays |= {f"profile.{period}": profile for period, profile in self.profiles.items()}
        blocks = []
        for index, (channels, model) in enumerate(self.blocks):
            arrays |= {f"filter.{index}.{i}": weights for i, weights in enumerate(model.filters)}
            lags, count = model.lags.tolist(), len(model.filters)
            blocks.append({"channels": channels.tolist(), "lags": lags, "filters": count})
        plain = {"tick": self.tick, "per_segment": self.per_segment, "periods": self.periods}
        return plain | {"profiles": list(self.profiles), "blocks": blocks}, arrays

    @classmethod
    def from_state(cls, plain: dict[str, Any], arrays: dict[str, Array]) -> "Prior":
        scaling = arrays["knee"], arrays["centre"], arrays["scale"]
        prior = cls(*scaling, plain["tick"], plain["per_segment"], plain["periods"])
        prior.profiles = {period: arrays[f"profile.{period}"] for period in plain["profiles"]}
        for index, block in enumerate(plain["blocks"]):
            filters = [arrays[f"filter.{index}.{i}"] for i in range(block["filters"])]
            model = Autoregression(np.array(block["lags"]), filters)
            prior.blocks.append((np.array(block["channels"]), model))
        return prior


def fit_slots(channels: int) -> int:
    """How much of a long table a fit reads; more would cost time and change little."""
    return int(np.clip(4_000_000 // channels, 6000, 40_000))


def fit_prior(
    values: Array, starts: Array, clock: Array, tick: int | None, seed: int = 0, bend: bool = True, light: bool = False
) -> Prior:
    """Fit to `values[slots, channels]` with NaN, laid out in segments as in `Readings`.

    `clock` holds each slot's time and `tick` the length of a slot, in nanoseconds. With `tick=None`
    times mean nothing, so cycles enter through lags alone. `bend` compresses channels whose noise
    grows with their level; fills are then medians, so turn it off to minimise squared error.
    `light` gives up some accuracy for a fit and a solve that are several times quicker.
    """
    knee = _choose_knees(values, starts, clock, tick, seed) if bend else np.zeros(values.shape[1])
    return _fit(values, starts, clock, tick, seed, knee, light)


def _fit(values: Array, starts: Array, clock: Array, tick: int | None, seed: int, knee: Array, light: bool) -> Prior:
    chosen, starts_fitted = segments.sample(starts, fit_slots(values.shape[1]))
    prior = Prior(knee, *_scaling(_bend(values, knee), starts), tick, per_segment=len(starts) > 2)
    standard, starts, clock = prior.standardise(values[chosen]), starts_fitted, clock[chosen]

    rest = _rest_to_fit(prior, standard, starts, clock)
    prior.periods = cycles.find_periods(rest, starts, tick)
    for period in _profile_periods(prior, starts):
        trend = segments.moving_mean(segments.interpolate(rest, starts), starts, period)
        prior.profiles[period] = cycles.fit_profile(rest - trend, prior.steps(clock), period)
        rest = rest - cycles.profile_at(prior.profiles[period], prior.steps(clock), period)

    def fit_block(channels: Array) -> tuple[Array, Autoregression]:
        part, length = rest.take(channels, axis=1), segments.typical_length(starts)
        readings = int(np.sum(~np.isnan(part))) // len(channels)
        lags = choose_lags(prior.periods, length, len(channels), readings, 5 if light else 14)
        rng = np.random.default_rng([seed, channels[0]])
        return channels, _fit_through_gaps(part, starts, lags, 1 if light else 20, rng)

    # A short record cannot support the relations among many channels.
    widest = WIDEST_LIGHT_BLOCK if light else int(np.clip(0.7 * len(rest) ** 0.5, 40, 96))
    with one_blas_thread():
        prior.blocks = list(side_by_side(fit_block, _related_blocks(rest, starts, widest)))
    return prior


def refine_prior(prior: Prior, values: Array, starts: Array, clock: Array, seed: int) -> Prior:
    """The same prior with its autoregressions fitted further, to a table that has more of its readings."""
    chosen, starts = segments.sample(starts, fit_slots(values.shape[1]))
    standard, rng = prior.standardise(values[chosen]), np.random.default_rng([seed, 1])
    rest = _rest_to_fit(prior, standard, starts, clock[chosen])
    with one_blas_thread():
        blocks = [
            (channels, _fit_through_gaps(rest.take(channels, axis=1), starts, model.lags, 3, rng, model))
            for channels, model in prior.blocks
        ]
    return replace(prior, blocks=blocks)


def _rest_to_fit(prior: Prior, standard: Array, starts: Array, clock: Array) -> Array:
    """What the baseline leaves, in each segment's own scale, with wild readings reined in."""
    baseline, unit, _ = prior._baseline(standard, starts, clock)
    return np.clip((standard - baseline) / unit, -12, 12)


def _fit_through_gaps(
    rest: Array, starts: Array, lags: Array, most: int, rng: np.random.Generator, model: Autoregression | None = None
) -> Autoregression:
    """Stochastic EM, for at `most` rounds. Gaps hold draws, as conditional means would look too smooth."""
    missing = np.isnan(rest)
    share = 1 - missing.mean(0)
    # Slots with more readings than usual count for more: they show the relations that guesses would blur.
    holes = missing.mean(1)
    weight = np.exp(-1.5 * np.maximum(holes - np.quantile(holes, 0.25), 0) / (holes.std() + 1e-9))
    complete = segments.interpolate(rest, starts)
    if model is None:
        model = fit_autoregression(complete, starts, lags, weight, share)
    else:
        complete = Solver(model, starts).solve(complete, missing, 24, rng)
    rounds = int(np.ceil(min(2.0 / max(share.mean(), 0.01) ** 1.5, most)))
    for left in range(rounds, 0, -1):
        if missing.any():
            complete = Solver(model, starts).solve(complete, missing, 12, rng)
        # Reweighting shrinks the noise a little, which would compound over many rounds of draws.
        model = fit_autoregression(
            np.clip(complete, -12, 12), starts, lags, weight, share, model if left <= 3 else None
        )
    return model


def _profile_periods(prior: Prior, starts: Array) -> list[int]:
    """The periods found, and the day even if each segment is too short to show it."""
    if not prior.tick:
        return []
    day, remainder = divmod(DAY, prior.tick)
    enough = day >= 3 and not remainder and starts[-1] >= cycles.FEWEST_CYCLES * day
    return sorted({*prior.periods, *([day] if enough else [])})


def _bend(values: Array, knee: Array) -> Array:
    bent = knee > 0
    if bent.any():
        values = values.astype(np.float64)
        values[..., bent] = np.arcsinh(values[..., bent] / knee[bent])
    return values


def _choose_knees(values: Array, starts: Array, clock: Array, tick: int | None, seed: int) -> Array:
    """A bend that suits a channel can break its linear ties to the others, so hidden readings have the last word."""
    chosen, starts = segments.sample(starts, fit_slots(values.shape[1]))
    knees, gains = np.array([_best_knee(column[~np.isnan(column)]) for column in values[chosen].T]).T
    options = np.unique([knees * (gains > margin) for margin in (0.01, 0.03, 0.1)], axis=0)
    if len(options) == 1 or values.shape[1] > WIDEST_LIGHT_BLOCK:
        return knees * (gains > 0.03)
    fewer, starts = segments.sample(starts, 8000)
    values, clock = values[chosen][fewer], clock[chosen][fewer]
    hidden = (np.random.default_rng(seed).random(values.shape) < 0.15) & ~np.isnan(values)
    shown, scale = np.where(hidden, np.nan, values), Scaling.fit(values).scale

    def error(knee: Array) -> float:
        filled = _fit(shown, starts, clock, tick, seed, knee, light=True).fill(shown, starts, clock, iterations=15)
        return float(np.abs((filled - values) / scale)[hidden].sum())

    return min(options, key=error)


def _best_knee(readings: Array) -> tuple[float, float]:
    """For a channel that is never negative, the knee that makes its steps most likely, and by how much."""
    if len(readings) < 100 or readings.min() < 0 or readings.min() == readings.max():
        return 0.0, 0.0
    knees = readings.mean() * np.array([[2], [1], [0.5], [0.25]])
    steps = np.abs(np.diff(np.arcsinh(readings / knees))).mean(1)
    costs = np.log(steps + 1e-300) + np.log(np.hypot(readings, knees)).mean(1)
    return knees[costs.argmin(), 0], np.log(np.abs(np.diff(readings)).mean()) - costs.min()


def _scaling(values: Array, starts: Array) -> tuple[Array, Array]:
    """Each channel's median, and its spread within segments."""
    whole = Scaling.fit(values)
    # A channel that rests between bursts has a tiny robust scale, which would make every burst an outlier.
    scale = np.maximum(whole.scale, (whole.high - whole.low) / 50)
    if len(starts) == 2:
        return whole.center, scale
    within = Scaling.fit(values - segments.spread(segments.means(values, starts)[0], starts))
    return whole.center, np.clip(np.maximum(within.scale, (within.high - within.low) / 50), 1e-3 * scale, scale)


def _related_blocks(rest: Array, starts: Array, widest: int) -> list[Array]:
    """Halve a wide table along its main contrast until each block is narrow enough to be dense.

    A channel that never varies teaches nothing, so it joins no block and is interpolated.
    """
    varying = np.flatnonzero((np.abs(rest) > 1e-6).any(0))
    pending, blocks = [varying] if len(varying) else [], []
    if len(varying) <= widest:
        return pending
    chosen, starts = segments.sample(starts, 4096)
    change = np.diff(segments.interpolate(rest[chosen], starts), axis=0)
    change /= np.linalg.norm(change, axis=0) + 1e-9
    while pending:
        channels = pending.pop()
        if len(channels) <= widest:
            blocks.append(np.sort(channels))
            continue
        likeness = np.square(change[:, channels].T @ change[:, channels]) + 1e-9
        weight = likeness.sum(0) ** -0.5
        contrast = np.linalg.eigh(likeness * weight * weight[:, None])[1][:, -2] * weight
        pending += np.array_split(channels[np.argsort(contrast)], 2)
    return blocks
