"""Messages that each carry one tag, gathered into whole steps."""

import math
from collections import OrderedDict
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from gapless.errors import GaplessError
from gapless.serve.messages import Message
from gapless.table.clock import clocks_went_back, spell, to_clock
from gapless.table.schema import Schema

_SPAN = 0.9  # of a tick that a step's window covers, so that a scan which comes a little early opens the next


@dataclass(slots=True)
class _Step:
    line: int
    time: Any  # of its first message
    clock: int | None  # None where messages carry no time
    reading: dict[str, Any]
    answered: bool = False
    carried: dict[str, Any] = field(default_factory=dict)  # news since it was answered, for the next step


class Assembler:
    """A step opens with a message. It ends once every input is in, a later step opens, or `wait` seconds pass."""

    def __init__(self, schema: Schema, wait: float, most: int) -> None:
        self._schema, self._wait, self._most = schema, wait, most
        self._inputs = set(schema.columns)
        self._steps: OrderedDict[str | None, _Step] = OrderedDict()  # each stream's latest
        self._due: OrderedDict[str | None, float] = OrderedDict()

    def add(self, message: Message, now: float) -> list[Message]:
        """The steps that a message ends, as whole readings."""
        key, step, schema = message.series, self._steps.get(message.series), self._schema
        clock = None if message.time is None else to_clock(message.time, schema)
        if step is not None and self._belongs(step, clock):
            if step.answered:
                step.carried |= {tag: new for tag, new in message.reading.items() if step.reading.get(tag) != new}
                return []
            step.reading |= message.reading
            ended = []
        else:
            ended = self._end(key)
            time = message.time
            if time is None and schema.time_kind == "date":
                time = datetime.now().astimezone().isoformat(timespec="milliseconds")
            carried = self._still_news(step, clock) if step else {}
            step = self._steps[key] = _Step(message.line, time, clock, dict(message.reading), carried=carried)
            self._steps.move_to_end(key)
            self._due[key] = now + self._wait
        if step.reading.keys() >= self._inputs:
            ended += self._end(key)
        if len(self._steps) > self._most:
            ended += self._end(next(iter(self._steps)))
            self._steps.popitem(last=False)
        return ended

    def _belongs(self, step: _Step, clock: int | None) -> bool:
        if clock is None or step.clock is None:
            return not step.answered
        elapsed, tick = clock - step.clock, self._schema.tick
        if elapsed >= -tick // 2:
            return elapsed < _SPAN * tick
        # After a leap ahead, only the stream can tell which of the two times was wrong.
        if elapsed < -100 * tick or clocks_went_back(step.clock, clock, tick):
            return False
        raise GaplessError(f"this tag is {spell(-elapsed)} older than the step in hand; send them in order")

    def _still_news(self, step: _Step, clock: int | None) -> dict[str, Any]:
        """What came after `step` was answered counts for the step right after it; a held value, for any."""
        is_next = clock is not None and step.clock is not None and clock - step.clock < 1.5 * self._schema.tick
        return {tag: value for tag, value in step.carried.items() if is_next or tag in self._schema.hold}

    def _end(self, key: str | None) -> list[Message]:
        if self._due.pop(key, None) is None:
            return []
        step = self._steps[key]
        step.reading, step.carried, step.answered = step.carried | step.reading, {}, True
        return [Message(step.line, dict(step.reading), key, step.time)]

    def next_due(self) -> float:
        return next(iter(self._due.values()), math.inf)

    def overdue(self, now: float) -> list[Message]:
        """End the steps that have waited long enough."""
        ended = []
        while self._due and self.next_due() <= now:
            ended += self._end(next(iter(self._due)))
        return ended

    def is_open(self, key: str | None) -> bool:
        return key in self._due

    def state(self) -> list[Any]:
        return [[key, asdict(step)] for key, step in self._steps.items()]

    def restore(self, state: list[Any], now: float) -> None:
        self._steps = OrderedDict((key, _Step(**fields)) for key, fields in state)
        self._due = OrderedDict((key, now + self._wait) for key, step in self._steps.items() if not step.answered)
