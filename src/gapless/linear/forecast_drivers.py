"""The part of each channel that is known ahead: the time of year, and covariates whose future is given."""

from dataclasses import dataclass

import numpy as np

from gapless.linear import segments
from gapless.linear.forecast_history import Track
from gapless.linear.segments import Array
from gapless.table.schema import DAY

YEAR = int(365.2425 * DAY)
FEWEST_YEARS = 1.75  # with less, most dates have no other year to be checked against
_BLOCKS = 8
_RIDGE = 30.0


def waves(clock: Array, period: int, count: int) -> Array:
    """Sines and cosines of the first `count` harmonics."""
    angle = (clock % period * (2 * np.pi / period)).astype(np.float32)[..., None] * np.arange(1, count + 1, dtype="f")
    return np.concatenate([np.sin(angle), np.cos(angle)], -1)


def _terms(kind: str, clock: Array, known: Array) -> Array:
    if kind == "known":
        return known
    if kind == "hour":
        return waves(clock, DAY, 5)
    year = waves(clock, YEAR, 3)
    return year if kind == "year" else (waves(clock, DAY, 5)[:, :, None] * year[:, None]).reshape(len(clock), -1)


@dataclass(frozen=True)
class Drivers:
    """Weights by kind of term.

    "year" moves the level and "day" the daily shape over the year, and "known" is for covariates. "hour" is the
    daily shape itself, where the steps do not divide the day and so the prior has no profile for it.
    """

    weights: dict[str, Array]

    def parts(self, clock: Array, known: Array, channels: int) -> Array:
        """`[slot, channel, kind]`."""
        parts = np.empty((len(clock), channels, len(self.weights)), np.float32)
        for place, (kind, weights) in enumerate(sorted(self.weights.items())):
            parts[..., place] = _terms(kind, clock, known) @ weights
        return parts


def fit_drivers(signals: Array, known: Array, track: Track, dated: bool, horizon: int) -> tuple[Drivers, Array]:
    """The drivers, and their parts over the record as they would be had each stretch not been seen.

    Whatever is fitted on those parts then trusts them only as far as they hold for new dates.
    """
    clock, starts, step = track.clock, track.starts, track.step
    weights, parts = {}, {}

    def fast(values: Array, width: int) -> Array:
        return values - segments.moving_mean(segments.interpolate(values, starts), starts, width)

    rest = signals
    if known.shape[1]:
        # Shared cycles and slow drifts would pass for an effect, so the fit sees neither.
        width = max(4 * horizon, 96)
        cycles = [waves(clock, period, 7) for period in (DAY, 7 * DAY) if dated and period >= 4 * step]
        design = np.concatenate([fast(known, width), *cycles], 1)
        weights["known"] = _solve(*_moments(design, fast(rest, width)), 1.0)[: known.shape[1]]
        parts["known"] = known @ weights["known"]
        rest = rest - parts["known"]
    if dated and step <= DAY // 4 and DAY % step and np.ptp(clock) >= 4 * DAY:
        weights["hour"], parts["hour"] = _cross_fit(_terms("hour", clock, known), fast(rest, DAY // step), clock, step)
        rest = rest - parts["hour"]
    if dated and np.ptp(clock) >= FEWEST_YEARS * YEAR and step <= YEAR // 8:
        level = rest - segments.spread(segments.means(rest, starts)[0].astype(np.float32), starts)
        weights["year"], parts["year"] = _cross_fit(_terms("year", clock, known), level, clock, step)
        if step <= DAY // 8:
            design = np.concatenate([_terms("day", clock, known), waves(clock, DAY, 5)], 1)
            weights["day"], parts["day"] = _cross_fit(design, fast(rest, DAY // step), clock, step, kept=-10)
    stacked = np.stack([parts[kind] for kind in sorted(parts)], -1) if parts else np.empty((*signals.shape, 0))
    return Drivers(weights), stacked.astype(np.float32)


def _cross_fit(design: Array, values: Array, clock: Array, step: int, kept: int | None = None) -> tuple[Array, Array]:
    """Weights of the first `kept` terms and their out-of-block fit, both shrunk by how well that fit holds."""
    block = ((clock - clock.min()) / (np.ptp(clock) + 1) * _BLOCKS).astype(np.int64)
    grams, moments = zip(*(_moments(design[block == k], values[block == k]) for k in range(_BLOCKS)), strict=True)
    gram, moment = np.sum(grams, 0), np.sum(moments, 0)
    ridge = _RIDGE * min(1.0, DAY / 24 / step)
    unseen, left = np.zeros(values.shape, np.float32), values.copy()
    for k in range(_BLOCKS):
        weights, rows = _solve(gram - grams[k], moment - moments[k], ridge), block == k
        unseen[rows] = design[rows, :kept] @ weights[:kept]
        left[rows] -= design[rows] @ weights - unseen[rows]
    seen = ~np.isnan(values)
    trust = np.clip(np.nansum(unseen * left, 0) / (np.sum(seen * unseen**2, 0) + 1e-9), 0, 1)
    return _solve(gram, moment, ridge)[:kept] * trust, unseen * trust


def _moments(design: Array, values: Array) -> tuple[Array, Array]:
    """Each channel's normal equations, over the slots where it was read."""
    seen = ~np.isnan(values)
    grams = [rows.T @ rows for rows in (design[column] for column in seen.T)]
    return np.array(grams, float), (np.where(seen, np.clip(values, -20, 20), 0).T @ design).astype(float)


def _solve(grams: Array, moments: Array, ridge: float) -> Array:
    solved = np.linalg.solve(grams + ridge * np.eye(grams.shape[-1]), moments[..., None])
    return solved[..., 0].T.astype(np.float32)
