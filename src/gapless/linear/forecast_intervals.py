"""Forecast intervals: a regression for the size of the error, and the quantiles of errors measured in that size.

`xp` is `numpy` or `torch`, so that the exported graph shares this code.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gapless.linear.segments import Array

_SHARES = np.concatenate([[0.0005, 0.002], np.linspace(0.005, 0.995, 199), [0.998, 0.9995]])
_FLOOR = 1e-4  # errors and swings below this many standard deviations count as this
_FIT_CELLS = 400_000
_CAUTION = 0.85  # on each tail: held-out stretches lie among the training rows, and the future lies beyond them


def describe(lookbacks: Any, horizon: int, xp: Any = np) -> tuple[Any, Any]:
    """Clues to the error in `[batch, time, target]` look-backs: `[batch, target, 6]`, and `[batch, lead, target]`."""
    steps = int(lookbacks.shape[1])
    read = ~xp.isnan(lookbacks)
    mask, values = xp.where(read, xp.ones_like(lookbacks), 0.0), xp.where(read, lookbacks, 0.0)
    count, position = mask.sum(1), xp.ones_like(mask[:1, :, :1]).cumsum(1)
    distance = abs(values - (values.sum(1) / (count + 1e-9))[:, None]) * mask
    overall = (distance.sum(1) + 0.25) / (count + 0.5) if steps < 64 else (distance.sum(1) + 0.005) / (count + 0.01)
    recent = max(min(2 * horizon, steps // 4), 1)
    lately = (distance[:, -recent:].sum(1) + 2 * overall) / (mask[:, -recent:].sum(1) + 2)
    stale = steps - xp.amax(mask * position, 1)
    clues = [
        xp.log(overall + _FLOOR),
        xp.log((lately + _FLOOR) / (overall + _FLOOR)),
        xp.log(1 + stale) / 4,
        mask[:, -recent:].mean(1),
        (count + 1) ** -0.5,
        1 - count / (count + 1e-9),
    ]
    leads = xp.ones_like(lookbacks[:1, [0] * horizon, :1]).cumsum(1)
    return xp.stack(clues, -1), xp.log(leads + stale[:, None]) / 4


@dataclass(frozen=True)
class Intervals:
    weights: Any  # [target, 9]: on the clues, then on a quadratic in the time since the last reading
    quantiles: Any  # [share, target]

    def size(self, lookbacks: Any, horizon: int, xp: Any = np) -> Any:
        clues, wait = describe(lookbacks, horizon, xp)
        w = self.weights
        return xp.exp(((clues * w[:, :6]).sum(-1) + w[:, 6])[:, None] + (w[:, 7] + w[:, 8] * wait) * wait)

    def multiples(self, level: float) -> Array:
        """`[2, target]`: how many sizes below and above the forecast the bounds lie."""
        tail = _CAUTION * (1 - level) / 2
        places = np.interp([tail, 1 - tail], _SHARES, np.arange(len(_SHARES)))
        below, along = np.minimum(places.astype(np.int64), len(_SHARES) - 2), places[:, None]
        low, high = self.quantiles[below] + (along - below[:, None]) * np.diff(self.quantiles, axis=0)[below]
        return np.array([np.minimum(low, 0), np.maximum(high, 0)])


def fit_intervals(lookbacks: Array, errors: Array) -> Intervals:
    """From held-out `[batch, lead, target]` errors with NaN, and the look-backs that they were made from."""
    batch, horizon, targets = errors.shape
    clues, wait = describe(lookbacks, horizon)
    rng = np.random.default_rng(0)
    cases = []
    for target in range(targets):
        row, lead = np.nonzero(~np.isnan(errors[..., target]))
        kept = rng.permutation(len(row))[: max(_FIT_CELLS // targets, 2000)]
        row, lead = row[kept], lead[kept]
        powers = wait[row, lead, target, None] ** np.arange(3)
        cases.append((np.concatenate([clues[row, target], powers], 1).astype(float), errors[row, lead, target]))
    start = np.array([0.7, 0.3, 0, 0, 0, 0, -1, 0.5, 0])  # what to believe where there is little evidence
    designs, outcomes = zip(*cases, strict=True)
    shared = _fit_size(np.concatenate(designs), np.concatenate(outcomes), start, 3 / batch)
    weights = np.array([_fit_size(*case, shared, 3 / batch + 10 / max(len(case[1]), 1)) for case in cases])
    scores = [error / np.exp(design @ row) for (design, error), row in zip(cases, weights, strict=True)]
    pooled = np.quantile(np.concatenate(scores), _SHARES)
    quantiles = []
    for score in scores:
        trust = len(score) / (len(score) + 200)
        quantiles.append(pooled + trust * (np.quantile(score, _SHARES) - pooled) if len(score) else pooled)
    return Intervals(weights.astype(np.float32), np.array(quantiles, np.float32).T)


def _fit_size(design: Array, errors: Array, start: Array, penalty: float) -> Array:
    """Fisher scoring for the log of the mean absolute error, with wild errors reined in and a free constant."""
    if not len(errors):
        return start
    ridge = np.diag(np.where(np.arange(len(start)) == 6, 1e-3, 1) * penalty)
    inverse = np.linalg.inv(design.T @ design / len(design) + ridge)
    weights, sizes = start, np.abs(errors) + _FLOOR
    for _ in range(12):
        excess = np.minimum(sizes * np.exp(-np.clip(design @ weights, -30, 30)), 4) - 1
        weights = weights + inverse @ (design.T @ excess / len(design) - ridge @ (weights - start))
    return weights
