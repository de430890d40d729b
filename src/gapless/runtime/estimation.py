"""Running an estimator's graph, over whole tables and one row at a time."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from gapless.records import restore
from gapless.runtime.modelfile import ModelFile
from gapless.runtime.session import open_session
from gapless.runtime.stream import Answer, Memory, Move
from gapless.runtime.targets import Targets
from gapless.table.schema import SECOND

LONGEST_REPLAY = 96  # steps; a longer break starts afresh instead of being replayed as empty steps
_CHUNK = 256  # steps in one call, which bounds a Transformer's attention matrix
_CELLS = 100_000  # in one call, so that the graph's intermediate values stay in cache
_OUTPUTS = ["estimates", "next_state"]


class EstimationEngine:
    """The graph maps `values [batch, step, patch * channel]`, `time [batch, step]` and `state [batch, size]`."""

    def __init__(self, model: ModelFile) -> None:
        self.model, self.schema = model, model.schema
        self.targets = restore(Targets, model.facts["targets"])
        self.expected = self.targets.names
        self.columns = self.targets.columns()
        self.longest_gap = LONGEST_REPLAY * self.schema.patch
        self._coded = list(self.targets.coded().items())
        self._session = open_session(model.graphs["estimator"])
        inputs = {port.name: port.shape for port in self._session.get_inputs()}
        self._timed = "time" in inputs
        self._held = np.isin(self.schema.columns, self.schema.hold)
        self._channels = len(self.schema.columns)
        self._fresh_state = np.zeros((1, inputs["state"][1]), np.float32)
        nothing = np.full((1, 1, self.schema.patch * self._channels), np.nan)
        self._prior = self._run(nothing, [[math.nan]], self._fresh_state)[0][0, 0]

    def _run(self, values: np.ndarray, seconds: Any, state: np.ndarray) -> list[np.ndarray]:
        feed = {"values": values, "state": state}
        if self._timed:
            feed["time"] = np.asarray(seconds, np.float64)
        return self._session.run(_OUTPUTS, feed)

    def estimate(self, values: np.ndarray, clock: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """`[slot, column]` outputs for the given slots of segments laid end to end, as in `Readings`."""
        patch, steps = self.schema.patch, np.diff(starts) // self.schema.patch
        first_step = np.concatenate([[0], np.cumsum(steps)])
        outputs = np.empty((first_step[-1] + 1, len(self.columns)))
        outputs[-1] = self._prior
        by_length = np.argsort(-steps, kind="stable")
        room = max(1, _CELLS // (patch * self._channels + len(self.columns) + 32))
        size = max(1, min(room // 8, 64))
        for batch in (by_length[begin : begin + size] for begin in range(0, len(steps), size)):
            state, done = self._fresh_state.repeat(len(batch), axis=0), 0
            while len(batch := batch[steps[batch] > done]):  # the shortest end first, so the rest stay in place
                count = min(_CHUNK, max(1, room // len(batch)), steps[batch[0]] - done)
                ticks = starts[batch, None] + np.arange(done * patch, (done + count) * patch)
                ticks = np.minimum(ticks, starts[batch + 1, None] - 1)  # past a segment's end, outputs are dropped
                chunk = values[ticks].reshape(len(batch), count, -1)
                answers, state = self._run(chunk, clock[ticks[:, patch - 1 :: patch]] / SECOND, state[: len(batch)])
                step = done + np.arange(count)
                real = step < steps[batch, None]
                outputs[(first_step[batch, None] + step)[real]] = answers[real]
                done += count
        segment = np.searchsorted(starts, slots, side="right") - 1
        completed = (slots - starts[segment] + 1) // patch
        return outputs[np.where(completed > 0, first_step[segment] + completed - 1, -1)]

    def start(self) -> Memory:
        skipped = np.full(self._channels, np.nan)  # what a skipped row reads: nothing, but for held columns
        return {"state": self._fresh_state, "pending": skipped[None][:0], "skipped": skipped, "outputs": self._prior}

    def read_extra(self, reading: Mapping[str, Any]) -> None:
        return None

    def advance(self, moves: list[Move]) -> list[Answer]:
        if len(moves) == 1:  # the lone stream's path: sorting into batches would add a tenth to its latency
            memory, (steps, seconds) = moves[0].memory, self._completed_steps(moves[0])
            if len(seconds):
                outputs, memory["state"] = self._run(np.array([steps]), [seconds], memory["state"])
                memory["outputs"] = outputs[0, -1]
            return [self._answer(memory["outputs"])]
        by_count = defaultdict(list)
        for move in moves:
            steps, seconds = self._completed_steps(move)
            if len(seconds):
                by_count[len(seconds)].append((move.memory, steps, seconds))
        for waiting in by_count.values():
            memories, chunks, times = zip(*waiting, strict=True)
            outputs, after = self._run(
                np.array(chunks), times, np.concatenate([memory["state"] for memory in memories])
            )
            for memory, state, last in zip(memories, after[:, None], outputs[:, -1], strict=True):
                # Copies, or one idle stream would keep a whole batch's arrays alive.
                memory["state"], memory["outputs"] = state.copy(), last.copy()
        return [self._answer(move.memory["outputs"]) for move in moves]

    def _completed_steps(self, move: Move) -> tuple[Any, Any]:
        """The steps that a row completes, skipped ones included, and the time of each."""
        memory, row, ticks, clock, stride, _ = move
        if ticks - 1 > self.longest_gap:
            memory.update(self.start())
            ticks = 1
        patch, now = self.schema.patch, math.nan if clock is None else clock / SECOND
        skipped = memory["skipped"]
        if self.schema.hold:
            memory["skipped"] = np.where(self._held, row, np.nan)
        if ticks == patch == 1:
            return [row], [now]
        rows = np.vstack([memory["pending"], np.tile(skipped, (ticks - 1, 1)), row])
        whole = len(rows) - len(rows) % patch
        memory["pending"] = rows[whole:]
        ticks_ago = len(rows) - np.arange(patch, whole + 1, patch)
        return rows[:whole].reshape(-1, patch * self._channels), now - ticks_ago * stride / SECOND

    def _answer(self, outputs: np.ndarray) -> Answer:
        answer = dict(zip(self.columns, outputs.tolist(), strict=True))
        for name, meanings in self._coded:
            answer[name] = meanings[int(answer[name])]
        return answer
