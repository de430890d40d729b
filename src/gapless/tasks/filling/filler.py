"""A fitted filler, on plain arrays: the prior, a network, their calibration and the column rules."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gapless.linear import segments
from gapless.linear.kinds import Kind
from gapless.linear.prior import Prior
from gapless.linear.segments import Array
from gapless.records import restore
from gapless.runtime.modelfile import ModelFile, prefixed
from gapless.tasks.filling import correction, windows
from gapless.tasks.filling.calibration import Calibration, Cells
from gapless.tasks.filling.columns import Columns
from gapless.tasks.filling.grid import Grid, Network

CHUNK_CELLS = 1 << 21
MARGIN = 1024

Answer = tuple[int, Array, Array]  # a column, some of its slots, and their `[estimate, lower, upper]`


@dataclass(frozen=True)
class Guesses:
    """A table in channels, with `[slot, channel]` guesses in standard units."""

    grid: Grid
    prior: Array
    network: Array
    spread: Array
    unit: Array


@dataclass
class Filler:
    columns: Columns
    prior: Prior
    network: Network | None = None
    calibration: Calibration = field(init=False)

    @cached_property
    def _session(self) -> Any:
        from gapless.runtime.session import open_session

        return self.network and open_session(self.network.graphs["network"])

    def guess(self, grid: Grid) -> Guesses:
        """Run the prior and the network over a table in channels, a chunk at a time."""
        arrays = np.zeros((4, *grid.values.shape), np.float32)
        size = max(CHUNK_CELLS // grid.values.shape[1], 16 * MARGIN)
        for read, keep, starts in segments.chunks(grid.starts, size, MARGIN):
            part = Grid(self.prior.standardise(grid.values[read]), starts, grid.clock[read])
            if not np.isnan(part.values[keep]).any():
                continue
            solution = self.prior.solve(part.values, starts, part.clock)
            refined, spread = solution.standard, solution.unit
            if self.network and self.network.kind == "corrector":
                refined, spread = correction.predict(self.prior, self.network, self._session, part, solution)
            elif self.network:
                refined = windows.predict(self.prior, self.network, self._session, part)
            for whole, piece in zip(arrays, (solution.standard, refined, spread, solution.unit), strict=True):
                whole[read][keep] = piece[keep]
        return Guesses(grid, *arrays)

    def cells(self, guesses: Guesses, slots: Array, channel: int) -> tuple[Cells, Array]:
        """Some missing cells of one channel, and the straight line through them in float64."""
        grid = guesses.grid
        observed = ~np.isnan(grid.values[:, channel, None])
        before, after = (side[slots, 0] for side in segments.nearest(observed, grid.starts))
        gap = segments.gap_lengths(observed, grid.starts)[slots, 0] * (1 + ((before < 0) | (after < 0)))
        closeness = (before >= 0) / np.maximum(slots - before, 1) + (after >= 0) / np.maximum(after - slots, 1)
        depth = 1 / np.maximum(closeness, 1 / gap)
        prior, network, spread, unit = (
            x[slots, channel] for x in (guesses.prior, guesses.network, guesses.spread, guesses.unit)
        )
        index, line = np.full(len(slots), channel), grid.line(channel)[slots]
        line = np.where(np.isnan(line), self.prior.restore(prior, index), line)
        return Cells(index, gap, depth, self.prior.standardise(line, index), prior, network, spread, unit), line

    def fill(self, grid: Grid, wanted: Array) -> Iterator[Answer]:
        if wanted.any():
            guesses = self.guess(self.columns.encode(grid))
            for column in np.flatnonzero(wanted.any(0)).tolist():
                slots = np.flatnonzero(wanted[:, column])
                yield column, slots, self.answer(guesses, grid.values[:, column], slots, column)

    def answer(self, guesses: Guesses, readings: Array, slots: Array, column: int) -> Array:
        starts, channels = guesses.grid.starts, []
        variance, count = (segments.spread(x, starts)[slots, 0] for x in segments.variances(readings[:, None], starts))
        for channel in self.columns.channels_of(column):
            cells, line = self.cells(guesses, slots, channel)
            stage, half = self.calibration.apply(cells)
            # A straight line in float64 keeps a meter rising and a constant exact, to the last digit.
            straight = (stage == 0) | ((variance < 1e-20) & (count > 1)) | self.columns.kinds[column].meter
            middle = np.where(straight, cells.line, cells.at(stage))
            rows = self.prior.restore(np.array([middle, middle - half, middle + half]), cells.channel)
            if self.prior.knee[channel]:  # undoing the bend is exponential, and would give absurd bounds
                reach = np.maximum(self.calibration.largest[channel], np.abs(rows[0]))
                rows = np.clip(rows, rows[0] - reach, rows[0] + reach)
            rows[:, straight] += line[straight] - rows[0, straight]
            rows[0, straight] = line[straight]
            channels.append(rows)
        if self.columns.kinds[column].meter:
            _keep_between_readings(channels[0], readings, slots, starts)
        return self.columns.decode(column, readings, channels)

    def store(self, model: ModelFile) -> None:
        model.facts["prior"], arrays = self.prior.state()
        model.facts["kinds"] = self.columns.kinds
        model.arrays |= prefixed("prior", arrays) | prefixed("calibration", vars(self.calibration))
        model.facts["network"] = self.network and {"kind": self.network.kind, "width": self.network.width}
        if self.network:
            model.arrays |= prefixed("weights", self.network.weights) | prefixed("extras", self.network.extras)
            model.graphs |= self.network.graphs

    @classmethod
    def load(cls, model: ModelFile) -> "Filler":
        kinds = [restore(Kind, kind) for kind in model.facts["kinds"]]
        columns = Columns(kinds, [model.schema.limits(name) for name in model.schema.sensors])
        filler = cls(columns, Prior.from_state(model.facts["prior"], model.under("prior")))
        filler.calibration = Calibration(**model.under("calibration"))
        if facts := model.facts["network"]:
            filler.network = Network(**facts, weights=model.under("weights"), graphs=model.graphs)
            filler.network = replace(filler.network, extras=model.under("extras"))
        return filler


def _keep_between_readings(rows: Array, readings: Array, slots: Array, starts: Array) -> None:
    """A meter cannot have been below its last reading or above its next, unless it was reset between them."""
    before, after = (side[slots, 0] for side in segments.nearest(~np.isnan(readings[:, None]), starts))
    low, high = np.where(before < 0, -np.inf, readings[before]), np.where(after < 0, np.inf, readings[after])
    reset = high < low
    rows[0, reset] = low[reset]
    rows[1], rows[2] = np.where(reset, 0, low), np.where(reset, np.maximum(rows[2], low), high)
    edge = np.isinf(rows[1:]).any(0)
    if edge.any():  # before the first reading or after the last, allow for a fast rate all the way
        seen = np.flatnonzero(~np.isnan(readings))
        rates = np.diff(readings[seen]) / np.diff(seen)
        reach = np.abs(slots - np.maximum(before, after)) * (np.quantile(rates, 0.95) if len(rates) else 0)
        rows[1:] = np.where(np.isinf(rows[1:]), rows[0] + np.array([-reach, reach]), rows[1:])
