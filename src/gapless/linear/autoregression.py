"""A vector autoregression on chosen lags, and the most likely values of missing cells under it."""

from dataclasses import dataclass

import numpy as np

from gapless.linear import segments
from gapless.linear.preconditioner import Preconditioner
from gapless.linear.segments import Array

TILE = 1 << 16  # cells of lagged values handled at once, so that they stay in the cache
RIDGE = 12.0
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Autoregression:
    """`filters[i]` maps a slot and its first few lags to white noise of unit variance.

    The last filter uses every lag. The shorter ones serve a segment's first slots, which lack the
    history, so nothing is assumed about the time before a segment.
    """

    lags: Array
    filters: list[Array]

    @property
    def channels(self) -> int:
        return int(self.filters[0].shape[1])


def choose_lags(periods: list[int], length: int, channels: int, readings: int, most: int) -> Array:
    """Recent and seasonal lags by usefulness, as many as the data and a fixed cost a cell allow."""
    wanted = [1, 2]
    if periods:
        short, *longer = periods
        wanted += [short, short + 1, 3, short - 1]
        wanted += [long + shift for long in longer for shift in (0, 1)]
        wanted += [2 * short, 2 * short + 1, 4, short - 2, 3 * short, 3 * short + 1]
        wanted += [long - 1 for long in longer] + [6, 4 * short]
    else:
        wanted += [3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
    fitting = [lag for lag in dict.fromkeys(wanted) if lag <= max(length // 4, 1)]
    most = min(max(112 // channels, 4), most, max(readings // 25, 1))
    return np.sort(fitting[:most])


def fit_autoregression(complete: Array, starts: Array, lags: Array, share: Array) -> Autoregression:
    """Ridge regression of each slot on its lags. `share` is the part of each channel that was read."""
    channels = complete.shape[1]
    position = np.arange(len(complete)) - segments.limits(starts)[0]
    rows = np.flatnonzero(position >= lags[-1])
    offsets = np.append(0, lags)
    gram = np.zeros((len(offsets) * channels,) * 2)
    for part in np.array_split(rows, len(rows) // 2048 + 1):
        lagged = complete[part[:, None] - offsets].reshape(len(part), len(gram)).astype(np.float64)
        gram += lagged.T @ lagged
    gram /= max(len(rows), 1)
    evidence = max(len(rows) * float(share.mean()), 1.0)
    orders = sorted({0, 1, min(2, len(lags)), int(np.sum(lags <= 8)), len(lags) * 2 // 3, len(lags)})
    sizes = [(order + 1) * channels for order in orders]
    return Autoregression(lags, [_filter(gram[:n, :n], channels, evidence) for n in sizes])


def _filter(gram: Array, channels: int, evidence: float) -> Array:
    """Fit one order. A channel's own past is nearly free; the other channels' is shrunk hard."""
    weights = np.eye(len(gram), channels)
    order = len(gram) // channels - 1
    if order:
        past, target = gram[channels:, channels:], gram[channels:, :channels]
        power = np.diag(gram)
        change = power[:channels] + power[channels : 2 * channels] - 2 * np.diag(target)
        penalty = np.tile(RIDGE * channels * change / evidence + 1e-7, order)
        inverse = np.linalg.inv(past + np.diag(penalty))
        slopes = inverse @ target
        for channel in range(channels):  # Woodbury's identity lifts the penalty from the own lags
            own = np.arange(order) * channels + channel
            relief = np.diag(1 / (0.98 * penalty[own])) - inverse[np.ix_(own, own)]
            slopes[:, channel] += inverse[:, own] @ np.linalg.solve(relief, slopes[own, channel])
        weights[channels:] = -slopes
    noise = weights.T @ gram @ weights
    doubt = min(0.3 * (channels + len(gram) / 4) / evidence + 1e-4, 1.0)
    noise = (1 - doubt) * noise + np.diag(doubt * np.diag(noise) + 1e-7)
    return (weights @ np.linalg.inv(np.linalg.cholesky(noise)).T).astype(np.float32)


class Solver:
    """An autoregression laid over particular segments."""

    def __init__(self, model: Autoregression, starts: Array) -> None:
        self.starts, slots = starts, int(starts[-1])
        offsets = np.append(0, model.lags)
        widths = np.array([len(f) // model.channels for f in model.filters])
        position = np.arange(slots) - segments.limits(starts)[0]
        level = np.searchsorted(offsets[widths - 1], position, side="right") - 1
        self.tiles: list[tuple[Array, Array, slice]] = []
        # Each filter leaves one term per slot and lag; `self.back` lists the terms that a slot gets.
        self.back = np.zeros((slots, len(offsets)), np.intp)
        used = 1  # term 0 stays zero
        for index, (weights, width) in enumerate(zip(model.filters, widths, strict=True)):
            reads = np.flatnonzero(level == index)[:, None] - offsets[:width]
            self.back[reads, np.arange(width)] = used + np.arange(reads.size).reshape(reads.shape)
            height = max(TILE // len(weights), 512)
            for top in range(0, len(reads), height):
                tile = reads[top : top + height]
                self.tiles.append((tile, weights, slice(used, used + tile.size)))
                used += tile.size
        self.back = np.ascontiguousarray(self.back.T)
        self.terms = np.zeros((used, model.channels), np.float32)
        for tile, weights, place in self.tiles:
            self.terms[place].reshape(len(tile), -1)[:] = np.square(weights).sum(1)
        self.diagonal = self._collect()

    def _collect(self) -> Array:
        if self.terms.size <= 4 * TILE:
            return self.terms.take(self.back, axis=0).sum(0)
        total = self.terms.take(self.back[0], axis=0)
        for index in self.back[1:]:
            total += self.terms.take(index, axis=0)
        return total

    def pull(self, complete: Array, rng: np.random.Generator | None = None) -> Array:
        """The precision matrix times `complete`; with `rng`, plus noise of that covariance."""
        for tile, weights, place in self.tiles:
            white = complete.take(tile, axis=0).reshape(len(tile), -1) @ weights
            if rng is not None:
                white += rng.standard_normal(white.shape, np.float32)
            np.matmul(white, weights.T, out=self.terms[place].reshape(len(tile), -1))
        return self._collect()

    def surprise(self, complete: Array) -> Array:
        """How far each cell lies from what all the other cells predict for it."""
        return self.pull(complete) / self.diagonal

    def solve(self, guess: Array, missing: Array, iterations: int, rng: np.random.Generator | None = None) -> Array:
        """Move the missing cells of `guess` to their conditional mean, or with `rng` to a draw.

        Conjugate gradients with step sizes per segment, so that no segment affects another.
        """
        solution = guess.astype(np.float32)
        precondition = Preconditioner(missing, self.starts, self.diagonal)
        residual = -self.pull(solution, rng)
        direction = precondition(residual)
        size = self._dot(residual, direction)
        enough = TOLERANCE * size + 1e-12
        for _ in range(iterations):
            active = size > enough
            if not active.any():
                break
            pulled = self.pull(direction)
            step = self._per_slot(active * size / (self._dot(direction, pulled) + 1e-30))
            solution += step * direction
            residual -= step * pulled
            scaled = precondition(residual)
            previous, size = size, self._dot(residual, scaled)
            direction *= self._per_slot(active * size / (previous + 1e-30))
            direction += scaled
        return solution

    def _dot(self, left: Array, right: Array) -> Array:
        return np.add.reduceat((left * right).ravel(), self.starts[:-1] * left.shape[1])

    def _per_slot(self, per_segment: Array) -> Array:
        if len(per_segment) == 1:
            return per_segment
        return segments.spread(per_segment, self.starts)[:, None]
