"""A fleet for a long-running process: bounded in size, and kept in a state file."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from gapless.atomic import check_writable
from gapless.runtime.statefile import Track, read_state, write_state
from gapless.runtime.stream import Answer, Engine, Fleet, Refusal
from gapless.table.schema import SECOND

MOST_STREAMS = 10_000
LONGEST_ID = 200
_MOST_EVICTED = 100_000  # ids that are remembered, so that they can be told


class Evicted(Refusal):
    """The stream's memory was given up for another's. Its next reading starts afresh."""


class Full(Refusal):
    """There is no room for a new stream."""


class Roster:
    """At the limit, a new stream takes the place of the longest silent one, but never of one that is live."""

    def __init__(
        self, engine: Engine, state: str | None = None, most: int = MOST_STREAMS, idle: float | None = None
    ) -> None:
        """`idle` is the seconds of silence after which a stream may be evicted: by default ten steps, or an hour."""
        self.engine, self.fleet, self.state, self.most = engine, Fleet(engine), state, most
        self.idle = max(3600, 10 * engine.schema.step / SECOND) if idle is None else idle
        self.notes: dict[str, Any] = {}
        self.changed = False
        self.on_eviction: Callable[[Any], None] = lambda key: None
        if state is not None:
            check_writable(state)
            if Path(state).exists():
                self.fleet.tracks, self.notes = read_state(state, engine.model)
        self.heard: OrderedDict[Any, float] = OrderedDict.fromkeys(self.fleet.tracks, time.monotonic())
        self._evicted: OrderedDict[Any, None] = OrderedDict.fromkeys(self.notes.get("evicted", ()))

    def update(self, readings: Mapping[Any, Any]) -> dict[Any, Answer]:
        """As `Fleet.update`, with `Evicted` and `Full` among the refusals."""
        now, heard = time.monotonic(), self.heard
        are_known = heard.keys() >= readings.keys()
        answers = self.fleet.update(readings) if are_known else self._admitting(readings, now)
        for key, answer in answers.items():
            if not isinstance(answer, Refusal):
                heard[key] = now
                heard.move_to_end(key)
        self.changed = True
        return answers

    def _admitting(self, readings: Mapping[Any, Any], now: float) -> dict[Any, Answer]:
        room, refused, leaving = self.most - len(self.heard), {}, []
        idle = takewhile(lambda key: now - self.heard[key] >= self.idle, self.heard)
        silent = (key for key in idle if key not in readings)
        for key in (key for key in readings if key not in self.heard):
            if refusal := self._barred(key):
                refused[key] = refusal
            elif room > 0:
                room -= 1
            elif oldest := list(islice(silent, 1)):
                leaving += oldest
            else:
                refused[key] = Full(error=f"all {self.most:,} streams are live; end one, or raise --max-streams")
        answers = self.fleet.update({key: reading for key, reading in readings.items() if key not in refused})
        for key in leaving[: max(0, len(self.fleet) - self.most)]:  # a refused newcomer evicts nobody
            self._evict(key)
        return {key: refused.get(key) or answers[key] for key in readings}

    def _barred(self, key: Any) -> Refusal | None:
        if isinstance(key, str) and not 0 < len(key) <= LONGEST_ID:
            return Refusal(error=f"a stream's id has {len(key):,} characters; give 1 to {LONGEST_ID}")
        if key in self._evicted:
            del self._evicted[key]
            return Evicted(error=f"stream {key!r} was evicted while silent; send this reading again to start afresh")
        return None

    def _evict(self, key: Any) -> None:
        self.drop(key)
        self._evicted[key] = None
        if len(self._evicted) > _MOST_EVICTED:
            self._evicted.popitem(last=False)
        self.on_eviction(key)

    def was_evicted(self, key: Any) -> bool:
        return key in self._evicted

    def drop(self, key: Any) -> None:
        self.fleet.drop(key)
        self.heard.pop(key, None)
        self._evicted.pop(key, None)
        self.changed = True

    def snapshot(self) -> Callable[[], None]:
        """A call that writes the state as it is now. Another thread may make it while the streams go on."""
        if self.state is None:
            return lambda: None
        self.changed = False
        tracks = {key: _frozen(self.fleet.tracks[key]) for key in self.heard}
        return partial(write_state, self.state, self.engine.model, tracks, self.notes | {"evicted": [*self._evicted]})


def _frozen(track: Track) -> Track:
    before = track.before_leap and _frozen(track.before_leap)
    return replace(track, memory=dict(track.memory), before_leap=before)
