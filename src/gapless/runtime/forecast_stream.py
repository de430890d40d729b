"""Forecasting from a live feed: the engine that `Stream` and `Fleet` drive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gapless.errors import GaplessError, listed
from gapless.runtime.forecast import ForecastEngine
from gapless.runtime.modelfile import ModelFile
from gapless.runtime.rows import RowReader
from gapless.runtime.stream import Answer, Memory, Move

_MUCH_MORE_MISSING = 0.5  # of the share that training had read


class LiveForecastEngine(ForecastEngine):
    """A stream's memory is its look-back, that look-back's clock, and what it has been told of the future.

    An answer holds a list over the horizon for each `<name>`, `<name>_lower` and `<name>_upper`, and a `status`.
    """

    def __init__(self, model: ModelFile) -> None:
        super().__init__(model)
        self.expected = ["future"] if self.known else []
        self._reader = RowReader(self.schema, [])
        self._held = np.isin(self.schema.columns, self.schema.hold)
        self._least_read = (1 - model.facts["missing"]) * _MUCH_MORE_MISSING
        self._after_training = max(model.facts["training_ends"].values(), default=0) + self.schema.tick

    def start(self) -> Memory:
        patch, layout = self.schema.patch, self.layout
        return {
            "values": np.full((layout.lookback * patch, len(self.schema.columns)), np.nan),
            "clock": np.empty(0, np.int64),
            "future": np.full((layout.horizon * patch, len(self.known)), np.nan),
        }

    def advance(self, moves: list[Move]) -> list[Answer]:
        memories = [self._moved(move) for move in moves]
        values, clock, future = (
            np.stack([memory[key] for memory in memories]) for key in ("values", "clock", "future")
        )
        paths = np.stack(self.forecast(values, clock, future), -1).reshape(len(moves), self.layout.horizon, -1)
        answers = []
        for move, memory, columns in zip(moves, memories, paths.transpose(0, 2, 1).tolist(), strict=True):
            move.memory.update(memory)
            answers.append({**dict(zip(self.columns, columns, strict=True)), "status": self._status(move)})
        return answers

    def read_extra(self, reading: Mapping[str, Any]) -> np.ndarray | None:
        """`reading["future"]`, a list for each known column that starts at the next row, as `[tick, known]`."""
        given, ticks = reading.get("future") if self.known else None, self.layout.horizon * self.schema.patch
        if given is None:
            return None
        try:
            columns = [list(given[name])[:ticks] for name in self.known]
            rows = [dict(zip(self.known, row, strict=True)) for row in zip(*columns, strict=True)]
        except (KeyError, TypeError, ValueError, IndexError):
            raise GaplessError(f"`future` must hold lists of one length for {listed(self.known)}") from None
        future = np.full((ticks, len(self.schema.columns)), np.nan)
        for place, row in enumerate(rows):
            future[place] = self._reader.read(row)
        return future[:, self.layout.known]

    def _moved(self, move: Move) -> Memory:
        values, clock, old_future = (move.memory[key] for key in ("values", "clock", "future"))
        ticks = min(move.ticks, len(values))
        skipped = np.tile(np.where(self._held, values[-1], np.nan), (ticks - 1, 1))
        now = move.clock
        if now is None:
            now = int(clock[-1]) + move.ticks * move.stride if len(clock) else self._after_training
        fresh = (
            ticks
            if len(clock) and now - int(clock[-1]) - move.ticks * move.stride in range(move.ticks)
            else len(values)
        )
        clock = np.append(clock, now - np.arange(fresh)[::-1] * move.stride)[-len(values) :]
        future = move.extra
        if future is None:
            future = np.vstack([old_future[move.ticks :], np.full_like(old_future[: move.ticks], np.nan)])
        return {"values": np.vstack([values[ticks:], skipped, move.row]), "clock": clock, "future": future}

    def _status(self, move: Move) -> str:
        read = ~np.isnan(move.memory["values"][:, self.layout.sensors])
        if not read[-self.schema.patch :].any():
            return "stale"
        untimed = move.clock is None and self.schema.time is not None
        blind = np.isnan(move.memory["values"][:, self.layout.targets]).all(0).any()
        unplanned = np.isnan(move.memory["future"][-self.schema.patch :]).all(0).any()
        return "degraded" if untimed or blind or unplanned or read.mean() < self._least_read else "ok"
