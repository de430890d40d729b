"""Live readings in, answers out. The rules for time and state are here; an `Engine` does a task's arithmetic."""

import math
import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from gapless.errors import GaplessError
from gapless.runtime.modelfile import ModelFile
from gapless.runtime.rows import RowReader
from gapless.runtime.statefile import Track, read_state, write_state
from gapless.table.clock import clocks_went_back, spell, ticks_between, to_clock
from gapless.table.schema import Schema

Answer = dict[str, Any]
Memory = dict[str, np.ndarray]

_LEAP = 100  # ticks; a time this far ahead may be a faulty clock, which the next reading can take back


class Move(NamedTuple):
    """One stream's next row."""

    memory: Memory  # the engine replaces its arrays, and never writes into them
    row: list[float]
    ticks: int  # since the row before, at least 1
    clock: int | None  # of this row; None until the stream has been told a time
    stride: int  # nanoseconds between the skipped ticks
    extra: Any = None  # what `Engine.read_extra` found in the reading


class Engine(Protocol):
    model: ModelFile
    schema: Schema
    expected: list[str]  # names besides the inputs that a reading may carry

    def start(self) -> Memory:
        """The memory of a stream that has seen nothing."""

    def read_extra(self, reading: Mapping[str, Any]) -> Any:
        """Whatever else the engine takes from a reading. It refuses a bad one here, where no other stream is harmed."""

    def advance(self, moves: list[Move]) -> list[Answer]:
        """Move several streams on, in as few batched calls as may be. A GaplessError leaves every memory as it was."""


class Refusal(dict[str, Any]):
    """A fleet's answer to a reading that it did not take: `{"error": message}`."""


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
        elapsed, before = clock - track.clock, track.before_leap
        if before and before.clock is not None and 0 < clock - before.clock < -elapsed:
            return self.plan(before, reading, time)
        if elapsed == 0 and extra is None and np.array_equal(row, track.row, equal_nan=True):
            return None
        if elapsed < 0 and not clocks_went_back(track.clock, clock, tick):
            raise GaplessError(f"the reading at {time} is {spell(-elapsed)} older than the last; send them in order")
        ticks = ticks_between(elapsed, tick)
        memory = track.memory if ticks < _LEAP else dict(track.memory)
        return Move(memory, row, ticks, clock, elapsed // ticks, extra)

    def commit(self, tracks: list[Track], moves: list[Move]) -> None:
        for track, move, answer in zip(tracks, moves, self.engine.advance(moves), strict=True):
            track.before_leap = None if move.ticks < _LEAP else _before_leap(track, move)
            track.memory, track.clock, track.row, track.answer = move.memory, move.clock, move.row, answer

    def foresee(self, track: Track, steps: int) -> Answer:
        """The answer after `steps` with no reading. The track stays as it is."""
        if steps < 1:
            raise GaplessError(f"a silence lasts at least one step, not {steps}")
        ticks, tick = steps * self._schema.patch, self._schema.tick
        row = [value if index in self._held else math.nan for index, value in enumerate(track.row)]
        clock = None if track.clock is None else track.clock + ticks * tick
        [answer] = self.engine.advance([Move(dict(track.memory), row or self._reader.read({}), ticks, clock, tick)])
        return answer | {next(reversed(answer)): "stale"}  # the status comes last, whatever it is called


def _before_leap(track: Track, move: Move) -> Track | None:
    taken_back = track.clock is not None and move.clock is not None and move.clock < track.clock
    return track.before_leap if taken_back else replace(track, before_leap=None)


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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what the stream remembers to one file, atomically."""
        write_state(path, self._tracker.engine.model, {None: self._track})

    def restore(self, path: str | os.PathLike[str]) -> Self:
        """Go on from a file that `save` wrote with the same model."""
        tracks, _ = read_state(path, self._tracker.engine.model)
        if list(tracks) != [None]:
            raise GaplessError(f"{path} holds a fleet of {len(tracks)} streams; restore it into stream(many=True)")
        self._track = tracks[None]
        return self


class Fleet:
    """Many feeds in one batched call. A feed joins with its first reading, and sees nothing of the others."""

    def __init__(self, engine: Engine) -> None:
        self._tracker = Tracker(engine)
        self.tracks: dict[Hashable, Track] = {}

    def update(self, readings: Mapping[Any, Mapping[str, Any]], time: Any = None) -> dict[Any, Answer]:
        """Take `{id: reading}` and answer `{id: answer}`. A refused reading answers `{"error": ...}` on its own."""
        if not isinstance(readings, Mapping):
            raise GaplessError(f"a fleet takes a dict of readings by stream id, not {readings!r:.40}")
        plan, known = self._tracker.plan, self.tracks
        moving, tracks, moves, answers = [], [], [], dict.fromkeys(readings, Answer())
        for key, reading in readings.items():
            track = known.get(key) or Track(self._tracker.engine.start())
            try:
                move = plan(track, reading, time)
            except GaplessError as error:
                answers[key] = Refusal(error=str(error))
                continue
            if move is None:
                answers[key] = track.answer.copy()
            else:
                moving.append(key)
                tracks.append(track)
                moves.append(move)
        if moves:
            self._commit(moving, tracks, moves, answers)
        return answers

    def _commit(self, keys: list[Any], tracks: list[Track], moves: list[Move], answers: dict[Any, Answer]) -> None:
        try:
            self._tracker.commit(tracks, moves)
        except GaplessError as error:  # the engine cannot answer some move, so halve the batch until it stands alone
            if len(keys) == 1:
                answers[keys[0]] = Refusal(error=str(error))
                return
            for half in (slice(len(keys) // 2), slice(len(keys) // 2, None)):
                self._commit(keys[half], tracks[half], moves[half], answers)
            return
        self.tracks.update(zip(keys, tracks, strict=True))
        answers.update(zip(keys, [track.answer.copy() for track in tracks], strict=True))

    def silence(self, key: Hashable, steps: int = 1) -> Answer:
        if key not in self.tracks:
            raise GaplessError(f"there is no stream {key!r:.40}; a stream joins with its first reading")
        return self._tracker.foresee(self.tracks[key], steps)

    def drop(self, key: Hashable) -> None:
        """Forget a feed. If it comes back, it starts afresh."""
        self.tracks.pop(key, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what every stream remembers to one file, atomically."""
        write_state(path, self._tracker.engine.model, self.tracks)

    def restore(self, path: str | os.PathLike[str]) -> Self:
        """Go on from a file that `save` wrote with the same model."""
        self.tracks, _ = read_state(path, self._tracker.engine.model)
        return self

    def __len__(self) -> int:
        return len(self.tracks)

    def __contains__(self, key: Hashable) -> bool:
        return key in self.tracks
