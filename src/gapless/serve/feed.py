"""`gapless stream`: messages in, an answer for each step, and a stale one when a feed falls silent."""

import math
import sys
from collections import OrderedDict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from gapless.errors import GaplessError
from gapless.runtime.stream import Refusal
from gapless.serve.answers import AnswerWriter
from gapless.serve.assembly import Assembler
from gapless.serve.messages import Decoder, Message
from gapless.serve.roster import Evicted, Roster
from gapless.table.clock import number_unit
from gapless.table.schema import SECOND, Schema

_UNTIMED_STEP = 30.0  # seconds that a step is taken to last where the model has no time column


class _Watch(NamedTuple):
    due: float
    heard: float
    time: Any  # of the last reading


def step_seconds(schema: Schema) -> float:
    return schema.step / SECOND if schema.time else _UNTIMED_STEP


def silence_before_stale(schema: Schema) -> float:
    """Two steps, but never so short that a network's hiccup would count."""
    return max(2 * step_seconds(schema), 2.0)


class Feed:
    """Every method takes `now`, in monotonic seconds, so that the caller alone deals with waiting."""

    def __init__(
        self,
        roster: Roster,
        decoder: Decoder,
        writer: AnswerWriter,
        now: float,
        *,
        assemble: bool = False,
        wait: float | None = None,
        stale_after: float | None = None,
    ) -> None:
        self._roster, self._decoder, self._writer, self._assemble = roster, decoder, writer, assemble
        self._schema = schema = roster.engine.schema
        self._step = step_seconds(schema)
        self._stale_after = silence_before_stale(schema) if stale_after is None else stale_after or math.inf
        self._assembler = Assembler(schema, self._step / schema.patch if wait is None else wait, roster.most)
        self._assembler.restore(roster.notes.get("steps", []), now)
        if any((key is None) != (decoder.series is None) for key in roster.heard):
            raise GaplessError(f"{roster.state} was written with another --series; give the same, or a new state file")
        self._watches = OrderedDict.fromkeys(roster.heard, _Watch(now + self._stale_after, now, None))
        roster.on_eviction = self._evicted
        self.answered = self.refused = 0

    def take(self, lines: list[str], now: float) -> None:
        steps = []
        for message in self._decoder.decode(lines):
            if message.error is None and (message.is_tag or self._assemble):
                try:
                    steps += self._assembler.add(message, now)
                    continue
                except GaplessError as error:
                    message.error = str(error)
            steps.append(message)
        self._answer(steps, now)

    def next_due(self) -> float:
        watch = next(iter(self._watches.values()), None)
        return min(self._assembler.next_due(), watch.due if watch else math.inf)

    def idle(self, now: float) -> None:
        """Do what has fallen due: end steps that have waited long enough, and speak for silent feeds."""
        self._answer(self._assembler.overdue(now), now)
        while self._watches and next(iter(self._watches.values())).due <= now:
            key, watch = self._watches.popitem(last=False)
            self._watches[key] = watch._replace(due=now + self._stale_after)
            if not self._assembler.is_open(key):
                steps = max(1, int((now - watch.heard) / self._step))
                time = _later(watch.time, steps * self._schema.step) if self._schema.time else None
                self._writer.write(time, key, self._roster.fleet.silence(key, steps))
        self._writer.flush()

    def finish(self, now: float) -> None:
        """The input has ended, so no step will get more tags."""
        self._answer(self._assembler.overdue(math.inf), now)

    def save(self) -> None:
        self._roster.notes["steps"] = self._assembler.state()
        self._roster.snapshot()()

    def _answer(self, messages: list[Message], now: float) -> None:
        """Batch each run of messages from different streams, which keeps the answers in order."""
        wave: dict[str | None, Message] = {}
        for message in messages:
            if message.series in wave or message.error:
                self._answer_wave(wave, now)
                wave = {}
            if message.error:
                self._refuse(message, message.error)
            else:
                wave[message.series] = message
        self._answer_wave(wave, now)
        self._writer.flush()

    def _answer_wave(self, wave: dict[str | None, Message], now: float) -> None:
        if not wave:
            return
        if self._schema.time:
            for message in wave.values():
                message.reading[self._schema.time] = message.time
        for key, answer in self._roster.update({key: message.reading for key, message in wave.items()}).items():
            message = wave[key]
            if isinstance(answer, Evicted):  # a pipe cannot be asked to send again
                print(f"gapless: line {message.line}: stream {key!r} starts afresh after eviction", file=sys.stderr)
                answer = self._roster.update({key: message.reading})[key]
            if isinstance(answer, Refusal):
                self._refuse(message, answer["error"])
                continue
            self.answered += 1
            self._writer.write(message.time, key, answer)
            self._watches[key] = _Watch(now + self._stale_after, now, message.time)
            self._watches.move_to_end(key)

    def _refuse(self, message: Message, error: str) -> None:
        self.refused += 1
        print(f"gapless: line {message.line}: {error}", file=sys.stderr)

    def _evicted(self, key: str) -> None:
        self._watches.pop(key, None)
        print(f"gapless: evicted the silent stream {key!r} to make room; --max-streams sets the limit", file=sys.stderr)


def _later(time: Any, nanoseconds: int) -> Any:
    """A reading's time moved on, in the same kind: a date or a number."""
    if time is None:
        return None
    try:
        date = datetime.fromisoformat(time.strip()) if isinstance(time, str) else time
        return date + timedelta(microseconds=nanoseconds // 1000)
    except (ValueError, TypeError):
        return float(time) + nanoseconds / number_unit(abs(float(time)))
