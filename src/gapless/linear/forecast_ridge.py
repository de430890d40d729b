"""Ridge regressions by channel and lead, each drawn toward the one that all channels share."""

from itertools import product
from typing import Any

import numpy as np

from gapless.linear.forecast_history import FOLDS
from gapless.linear.segments import Array

_SHARED = (1e-5, 3e-3, 3e-2)  # penalties on the shared weights, relative to the features' variance
_OWN = (1e-5, 1e-2, 0.1, 1.0, 10.0)  # on a channel's departure from them
_CROSS = (1e-2, 0.1, 1.0, 30.0)  # on its use of other channels


class Bands:
    """Leads grouped into bands that widen with distance. Weights are fitted by band and interpolated between."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.edges = np.unique(np.round(np.geomspace(1, horizon + 1, 13)).astype(np.int64))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """`[count, band]` leads, in mirrored pairs that average to each band's middle."""
        leads = rng.integers(self.edges[:-1], self.edges[1:], (count // 2, len(self)))
        return np.stack([leads, self.edges[:-1] + self.edges[1:] - 1 - leads], 1).reshape(count, -1)

    def blend(self, leads: Array) -> Array:
        """`[lead, band]` shares: linear between the bands' middles, and on past the last."""
        shares = np.zeros((len(leads), len(self)), np.float32)
        if len(self) == 1:
            return shares + 1
        middles = (self.edges[:-1] + self.edges[1:] - 1) / 2
        left = np.clip(np.searchsorted(middles, leads) - 1, 0, len(self) - 2)
        along = (leads - middles[left]) / (middles[left + 1] - middles[left])
        shares[np.arange(len(leads)), left], shares[np.arange(len(leads)), left + 1] = 1 - along, along
        return shares


class Evidence:
    """Normal equations by fold, channel and band. The last `crossed` features come from other channels."""

    def __init__(self, channels: int, bands: int, features: int, crossed: int) -> None:
        self.own = features - crossed
        self.sums = np.zeros((FOLDS, channels, bands, features + 1, features + 1), np.float32)
        self.mass = np.zeros((FOLDS, channels, bands, 1, 1), np.float32)

    def add(self, features: Array, truth: Array, weight: Array, folds: Array) -> None:
        """`features` is `[batch, channel, band, feature]`; `truth` may hold NaN; `folds` is `[batch, band]`."""
        rows = np.concatenate([features, np.nan_to_num(truth)[..., None]], -1).transpose(1, 2, 0, 3)
        for fold in np.unique(folds):
            share = (weight * (~np.isnan(truth) & (folds == fold)[:, None])).transpose(1, 2, 0)[..., None]
            scaled = np.multiply(rows, np.sqrt(share), order="C")
            self.sums[fold] += scaled.swapaxes(-1, -2) @ scaled
            self.mass[fold] += share.sum(2, keepdims=True)

    def _moments(self, without: int | None) -> tuple[Array, Array, Array]:
        """Mean products of the features, their products with the truth, and each channel's typical variance."""
        kept = [fold for fold in range(FOLDS) if fold != without]
        mass = self.mass[kept].sum(0, dtype=float)
        sums = sum(self.sums[fold] for fold in kept) / np.maximum(mass, 1e-9)
        variances = np.diagonal(sums, axis1=-2, axis2=-1)[..., 2 : self.own]
        # Few readings support few weights, whatever the folds say.
        size = (variances.mean(-1, keepdims=True) + 1e-12) / np.minimum(mass[..., 0] / 200 + 1e-6, 1)
        return sums[..., :-1, :-1], sums[..., :-1, -1], size

    def _shared(self, gram: Array, moment: Array, size: Array, penalty: float) -> Array:
        own = self.own
        ridge = penalty * np.median(size, 0)[..., None] * np.eye(own)
        weights = np.zeros(moment.shape[1:])
        solved = np.linalg.solve(
            gram[..., :own, :own].mean(0) + ridge + 1e-9 * np.eye(own), moment[..., :own, None].mean(0)
        )
        weights[:, :own] = solved[..., 0]
        return weights

    def _near(self, gram: Array, moment: Array, size: Array, start: Array, own: Any, cross: Any) -> Array:
        """Each channel's weights, penalised for their distance from `start`."""
        theirs = np.diagonal(gram, axis1=-2, axis2=-1) + size
        ridge = np.where(np.arange(gram.shape[-1]) < self.own, own * size, cross * theirs / 2)
        pull = moment[..., None] - gram @ start[..., None]
        return start + np.linalg.solve(gram + (ridge[..., None] + 1e-9) * np.eye(gram.shape[-1]), pull)[..., 0]

    def _error(self, weights: Array, fold: int, channels: Array | slice = slice(None)) -> Array:
        """`[channel, band]`."""
        signed = np.concatenate([weights, -np.ones((*weights.shape[:-1], 1))], -1)
        sums = self.sums[fold, channels]
        return np.maximum((signed[..., None, :] @ sums @ signed[..., None])[..., 0, 0], 0)

    def choose_penalties(self, widths: Array, least: Array) -> tuple[float, Array, Array]:
        """By cross-validation, with bands counted by their `widths`. Each channel's choice leans on the others'.

        `least` is a floor for each channel's own penalty.
        """
        channels = self.sums.shape[1]
        sample = np.arange(0, channels, -(-channels // 16))
        moments = [self._moments(fold) for fold in range(FOLDS)] if channels <= 16 else None
        grid = list(product(_OWN, _CROSS if self.own < self.sums.shape[-1] - 1 else _CROSS[:1]))
        by_shared, by_pair = np.zeros((len(_SHARED), len(sample))), np.zeros((len(grid), len(sample)))
        for stage in ("shared", "own"):
            shared = _SHARED[int(_relative(by_shared).mean(1).argmin())]
            for fold in range(FOLDS):
                gram, moment, size = moments[fold] if moments else self._moments(fold)
                if stage == "shared":
                    for place, penalty in enumerate(_SHARED):
                        start = self._shared(gram, moment, size, penalty)
                        by_shared[place] += self._error(start, fold, sample) @ widths
                    continue
                start = self._shared(gram, moment, size, shared)
                parts = gram[sample], moment[sample], size[sample], start
                for place, (own, cross) in enumerate(grid):
                    by_pair[place] += self._error(self._near(*parts, own, cross), fold, sample) @ widths
        scores = _relative(by_pair)
        together = np.repeat(scores.mean(1, keepdims=True), channels, 1)
        together[:, sample] += scores
        own, cross = np.array(grid)[together.argmin(0)].T[..., None, None]
        return (
            max(shared, float(least.mean()) / 4),
            np.maximum(own, least[:, None, None]),
            np.maximum(cross, least[:, None, None]),
        )

    def solve(self, penalties: tuple[float, Array, Array], without: int | None = None) -> Array:
        """`[channel, band, feature]` weights from all folds but one."""
        moments = self._moments(without)
        return self._near(*moments, self._shared(*moments, penalties[0]), *penalties[1:]).astype(np.float32)

    def adjust(self, weights: Array, penalty: float, without: int | None = None) -> Array:
        """`weights`, moved toward this evidence."""
        return self._near(*self._moments(without), weights, penalty, penalty).astype(np.float32)


def _relative(errors: Array) -> Array:
    return np.log(errors + 1e-9 * errors.max(0) + 1e-30)
