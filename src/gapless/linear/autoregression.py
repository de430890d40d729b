"""A vector autoregression on chosen lags, and the most likely values of missing cells under it."""

from dataclasses import dataclass

import numpy as np

from gapless.linear import segments
from gapless.linear.preconditioner import Preconditioner
from gapless.linear.segments import Array

TILE = 1 << 19  # cells of lagged values handled at once, so that they stay in the cache
SMALL = 1024  # slots
RIDGE = 12.0
TOLERANCE = 1e-6
FREEDOM = 6  # of Student's t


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


def fit_autoregression(
    complete: Array, starts: Array, lags: Array, weight: Array, share: Array, earlier: Autoregression | None = None
) -> Autoregression:
    """Ridge regression of each slot on its lags. `weight` is by slot; `share` is how much of each channel was read.

    Slots that surprise the `earlier` model count for less, as under Student's t, so that outliers do not blur
    the relations that hold for all the rest.
    """
    channels = complete.shape[1]
    position = np.arange(len(complete)) - segments.limits(starts)[0]
    rows = np.flatnonzero(position >= lags[-1])
    offsets = np.append(0, lags)
    gram = np.zeros((len(offsets) * channels,) * 2)
    for part in np.array_split(rows, len(rows) // 2048 + 1):
        lagged = complete[part[:, None] - offsets].reshape(len(part), len(gram)).astype(np.float64)
        if earlier is not None:
            distance = np.square(lagged @ earlier.filters[-1]).sum(1, keepdims=True)
            lagged *= np.sqrt((FREEDOM + channels) / (FREEDOM + distance))
        lagged *= np.sqrt(weight[part, None])
        gram += lagged.T @ lagged
    gram /= max(weight[rows].sum(), 1e-9)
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


def _shaken(white: Array, rng: np.random.Generator | None) -> Array:
    return white if rng is None else white + rng.standard_normal(white.shape, np.float32)


class Solver:
    """An autoregression laid over particular segments.

    The body of each segment is filtered with whole slices. Its head, the slots that lack some lags, reads only
    itself, and is filtered by gathering each slot's own lags.
    """

    def __init__(self, model: Autoregression, starts: Array) -> None:
        self.model, self.starts = model, starts
        self.offsets = [0, *model.lags.tolist()]
        position = np.arange(starts[-1]) - segments.limits(starts)[0]
        # Gathering takes fewer calls, which is what counts in a small table.
        reach = self.offsets[-1] if len(position) > SMALL else len(position)
        self.body, self.head = (position >= reach).astype(np.float32), np.flatnonzero(position < reach)
        widths = [len(weights) // model.channels for weights in model.filters[: -1 if len(position) > SMALL else None]]
        level = np.searchsorted(np.take(self.offsets, np.array(widths) - 1), position[self.head], side="right") - 1
        # Each filter leaves one term per slot and lag; `back` lists the terms that a slot gets. Term 0 stays zero.
        self.back, self.groups, used = np.zeros((widths[-1], len(self.head)), np.intp), [], 1
        for index, width in enumerate(widths):
            reads = np.flatnonzero(level == index)[:, None] - self.offsets[:width]
            self.back[np.arange(width), reads] = used + np.arange(reads.size).reshape(reads.shape)
            if len(reads):
                self.groups.append((self.head[reads], model.filters[index], slice(used, used + reads.size)))
            used += reads.size
        self.terms = np.zeros((used, model.channels), np.float32)
        self.diagonal = self._diagonal()

    def _diagonal(self) -> Array:
        for reads, weights, place in self.groups:
            self.terms[place].reshape(len(reads), -1)[:] = np.square(weights).sum(1)
        padded = np.append(self.body, np.zeros(self.offsets[-1], np.float32))
        bodies = np.array([padded[offset : offset + len(self.body)] for offset in self.offsets])
        total = bodies.T @ np.square(self.model.filters[-1]).sum(1).reshape(len(self.offsets), -1)
        total[self.head] += self.terms.take(self.back, axis=0).sum(0)
        return total

    def pull(self, complete: Array, rng: np.random.Generator | None = None) -> Array:
        """The precision matrix times `complete`; with `rng`, plus noise of that covariance."""

        for reads, weights, place in self.groups:
            white = _shaken(complete.take(reads, axis=0).reshape(len(reads), -1) @ weights, rng)
            np.matmul(white, weights.T, out=self.terms[place].reshape(len(reads), -1))
        heads = self.terms.take(self.back, axis=0).sum(0)
        if len(heads) == len(complete):
            return heads
        total = self._pull_bodies(np.ascontiguousarray(complete.T), rng)
        total[self.head] += heads
        return total

    def _pull_bodies(self, rows: Array, rng: np.random.Generator | None) -> Array:
        weights, total = self.model.filters[-1], np.zeros_like(rows)
        length = max(TILE // len(weights), 2048)
        for begin in range(self.offsets[-1], len(self.body), length):
            end = min(begin + length, len(self.body))
            lagged = [slice(begin - offset, end - offset) for offset in self.offsets]
            white = _shaken(weights.T @ np.concatenate([rows[:, span] for span in lagged]), rng) * self.body[begin:end]
            for span, term in zip(lagged, (weights @ white).reshape(len(lagged), len(rows), -1), strict=True):
                total[:, span] += term
        return np.ascontiguousarray(total.T)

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
