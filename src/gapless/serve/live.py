"""A server's streams. They live on the event loop, so they need no lock; only saving leaves it."""

import asyncio
import logging
import time
from collections import deque
from itertools import islice
from typing import Any

from prometheus_client import Gauge
from starlette.exceptions import HTTPException

from gapless.errors import GaplessError
from gapless.runtime.stream import Answer, Refusal
from gapless.serve.feed import silence_before_stale, step_seconds
from gapless.serve.guard import Metrics
from gapless.serve.roster import Evicted, Full, Roster

log = logging.getLogger("gapless")

_CODES = {Evicted: 410, Full: 429, Refusal: 422}
_TURN = 0.02  # seconds of a large batch, after which other requests get theirs


class LiveStreams:
    def __init__(self, roster: Roster, metrics: Metrics) -> None:
        self._roster, self._metrics = roster, metrics
        self._waiting: deque[tuple[str, Any, asyncio.Future[Answer]]] = deque()
        self._share = 16  # readings in one turn, adapted to the model's speed
        roster.on_eviction = lambda _: metrics.evictions.inc()
        Gauge("gapless_streams", "Streams in memory", registry=metrics.registry).set_function(roster.fleet.__len__)

    def update_one(self, key: str, reading: Any) -> "asyncio.Future[Answer]":
        """Requests that arrive together share one batched call, and none waits for company."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._drain)
        self._waiting.append((key, reading, answer := loop.create_future()))
        return answer

    def _drain(self) -> None:
        while self._waiting:
            readings, futures = {}, []
            while self._waiting and self._waiting[0][0] not in readings:
                key, readings[key], future = self._waiting.popleft()
                futures.append(future)
            try:
                answers = list(self._update(readings).values())
            except Exception:  # a fault of ours must not leave requests hanging
                log.exception("a stream update failed")
                answers = [Refusal(error="the update failed; the server's log says why", code=500)] * len(futures)
            for future, answer in zip(futures, answers, strict=True):
                if not future.done():
                    future.set_result(answer)

    async def update_many(self, readings: Any) -> dict[str, Answer]:
        if not isinstance(readings, dict):
            raise GaplessError('send an object of readings by stream id, as in {"pump-1": {"t1": 24.9}}')
        answers: dict[str, Answer] = {}
        unread = iter(readings.items())
        while share := dict(islice(unread, self._share)):
            began = time.perf_counter()
            answers |= self._update(share)
            if len(share) == self._share:
                self._share = min(1024, max(16, int(len(share) * _TURN / (time.perf_counter() - began))))
                await asyncio.sleep(0)
        return answers

    def _update(self, readings: dict[str, Any]) -> dict[str, Answer]:
        new = [key for key in readings if key not in self._roster.heard]
        answers = self._roster.update(readings)
        counts: dict[str, int] = {}
        for answer in answers.values():
            if isinstance(answer, Refusal):
                status, answer["code"] = "refused", _CODES[type(answer)]
            else:
                status = next(reversed(answer.values()))
            counts[status] = counts.get(status, 0) + 1
        for status, count in counts.items():
            self._metrics.answers(status).inc(count)
        for key in new:
            if not isinstance(answers[key], Refusal):
                answers[key]["new_stream"] = True
        return answers

    def latest(self, key: str) -> Answer:
        roster, schema = self._roster, self._roster.engine.schema
        self._require(key)
        silent = time.monotonic() - roster.heard[key]
        if silent < silence_before_stale(schema):
            return roster.fleet.tracks[key].answer
        return roster.fleet.silence(key, int(silent / step_seconds(schema)))

    def end(self, key: str) -> None:
        if not self._roster.was_evicted(key):
            self._require(key)
        self._roster.drop(key)

    def _require(self, key: str) -> None:
        if self._roster.was_evicted(key):
            raise HTTPException(410, f"stream {key!r:.60} was evicted while silent")
        if key not in self._roster.heard:
            raise HTTPException(404, f"there is no stream {key!r:.60}; a stream starts with its first reading")

    async def keep_saved(self, every: float, stopping: asyncio.Event) -> None:
        """Save now and then, and once more on stopping. A save that fails on stopping is raised."""
        while not stopping.is_set():
            try:
                await asyncio.wait_for(stopping.wait(), max(every, 0.01))
            except TimeoutError:
                if self._roster.changed:
                    await self._save_aside()
        self._roster.snapshot()()

    async def _save_aside(self) -> None:
        try:
            await asyncio.to_thread(self._roster.snapshot())
        except (OSError, GaplessError) as error:
            self._roster.changed = True
            self._metrics.failed_saves.inc()
            log.error("gapless: could not save the state: %s", error)
