"""Live readings in, answers out. The rules for time and state are here; an `Engine` does a task's arithmetic."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from gapless.errors import GaplessError
from gapless.runtime.rows import RowReader
from gapless.table.clock import clocks_went_back, spell, ticks_between, to_clock
from gapless.table.schema import Schema

Answer = dict[str, Any]
Memory = dict[str, np.ndarray]


class Move(NamedTuple):
    """One stream's next row."""

    memory: Memory  # the engine replaces its arrays, and never writes into them
    row: list[float]
    ticks: int  # since the row before, at least 1
    clock: int | None  # of this row; None until the stream has been told a time
    stride: int  # nanoseconds between the skipped ticks
    extra: Any = None  # what `Engine.read_extra` found in the reading


class Engine(Protocol):
    schema: Schema
    expected: list[str]  # names besides the inputs that a reading may carry

    def start(self) -> Memory:
        """The memory of a stream that has seen nothing."""

    def read_extra(self, reading: Mapping[str, Any]) -> Any:
        """Whatever else the engine takes from a reading. It refuses a bad one here, where no other stream is harmed."""

    def advance(self, moves: list[Move]) -> list[Answer]:
        """Move several streams on, in as few batched calls as may be."""


@dataclass(slots=True)
class Track:
    """All that one stream remembers."""

    memory: Memory
    clock: int | None = None
    row: list[float] = field(default_factory=list)
    answer: Answer = field(default_factory=dict)


class Tracker:
    """Turns a reading into a track's next move, refusing it before anything has changed."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._schema = schema = engine.schema
        self._reader = RowReader(schema, engine.expected)
        self._held = [schema.columns.index(name) for name in schema.hold]
        self._time_key = schema.time or "time"

    def plan(self, track: Track, reading: Mapping[str, Any], time: Any) -> Move | None:
        """The move that a reading makes, or None where it only repeats the last one."""
        row, tick = self._reader.read(reading), self._schema.tick
        extra = self.engine.read_extra(reading)
        for index in self._held if track.row else ():
            if row[index] != row[index]:
                row[index] = track.row[index]
        if time is None:
            time = reading.get(self._time_key, reading.get("time"))
        if time is None or self._schema.time is None:
            return Move(track.memory, row, 1, None if track.clock is None else track.clock + tick, tick, extra)
        clock = to_clock(time, self._schema)
        if not -(2**63) < clock < 2**63:
            raise GaplessError(f"the time {time!r:.40} is out of range; keep to the years 1678 to 2261")
        if track.clock is None:
            return Move(track.memory, row, 1, clock, tick, extra)
        elapsed = clock - track.clock
        if elapsed == 0 and extra is None and np.array_equal(row, track.row, equal_nan=True):
            return None
        if elapsed < 0 and not clocks_went_back(track.clock, clock, tick):
            raise GaplessError(f"the reading at {time} is {spell(-elapsed)} older than the last; send them in order")
        ticks = ticks_between(elapsed, tick)
        return Move(track.memory, row, ticks, clock, elapsed // ticks, extra)

    def commit(self, tracks: list[Track], moves: list[Move]) -> None:
        for track, move, answer in zip(tracks, moves, self.engine.advance(moves), strict=True):
            track.clock, track.row, track.answer = move.clock, move.row, answer

    def foresee(self, track: Track, steps: int) -> Answer:
        """The answer after `steps` with no reading. The track stays as it is."""
        ticks, tick = steps * self._schema.patch, self._schema.tick
        row = [value if index in self._held else math.nan for index, value in enumerate(track.row)]
        clock = None if track.clock is None else track.clock + ticks * tick
        [answer] = self.engine.advance([Move(dict(track.memory), row or self._reader.read({}), ticks, clock, tick)])
        return answer | {next(reversed(answer)): "stale"}  # the status comes last, whatever it is called


class Stream:
    """One feed. Its answers equal those of `predict` on the same rows, and each costs the same however long it runs."""

    def __init__(self, engine: Engine) -> None:
        self._tracker = Tracker(engine)
        self._track = Track(engine.start())

    def update(self, reading: Mapping[str, Any], time: Any = None) -> Answer:
        """Take one reading and answer. An absent key, None and NaN all mean missing.

        The time is `time`, or else the reading's own time key; with neither, the stream advances one row.
        A refused reading raises GaplessError and changes nothing.
        """
        move = self._tracker.plan(self._track, reading, time)
        if move is not None:
            self._tracker.commit([self._track], [move])
        return self._track.answer.copy()

    def silence(self, steps: int = 1) -> Answer:
        """The `stale` answer for a feed that has been silent for `steps`. A reading may still arrive for them."""
        return self._tracker.foresee(self._track, steps)

    def reset(self) -> None:
        self._track = Track(self._tracker.engine.start())


class Fleet:
    """Many feeds in one batched call. A feed joins with its first reading, and sees nothing of the others."""

    def __init__(self, engine: Engine) -> None:
        self._tracker = Tracker(engine)
        self.tracks: dict[Hashable, Track] = {}

    def update(self, readings: Mapping[Any, Mapping[str, Any]], time: Any = None) -> dict[Any, Answer]:
        """Take `{id: reading}` and answer `{id: answer}`. A refused reading answers `{"error": ...}` on its own."""
        tracker, tracks, moves = self._tracker, [], []
        refused: dict[Any, Answer] = {}
        for key, reading in readings.items():
            track = self.tracks.get(key) or Track(tracker.engine.start())
            try:
                move = tracker.plan(track, reading, time)
            except GaplessError as error:
                refused[key] = {"error": str(error)}
                continue
            if move is not None:
                self.tracks[key] = track
                tracks.append(track)
                moves.append(move)
        if moves:
            tracker.commit(tracks, moves)
        return {key: refused.get(key) or self.tracks[key].answer.copy() for key in readings}

    def silence(self, key: Hashable, steps: int = 1) -> Answer:
        return self._tracker.foresee(self.tracks[key], steps)

    def drop(self, key: Hashable) -> None:
        """Forget a feed. If it comes back, it starts afresh."""
        self.tracks.pop(key, None)

    def __len__(self) -> int:
        return len(self.tracks)

    def __contains__(self, key: Hashable) -> bool:
        return key in self.tracks
