"""What the four exams share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gapless import damage
from gapless.errors import GaplessError
from gapless.linear import segments
from gapless.report.scoring import Answers, Marking
from gapless.table import frames
from gapless.table.readings import Readings, to_readings
from gapless.table.schema import Schema
from gapless.tasks.base import Task

FEWEST_CASES = 10
_STRETCHES = 8
_SHORTEST_STRETCH = 400  # slots

# From `[trial, slot, column]` damaged readings to each trial's answers.
Runner = Callable[[np.ndarray], list[Answers]]


@dataclass(frozen=True)
class Material:
    frame: pd.DataFrame
    schema: Schema  # with the inputs of all the models
    tasks: list[Task]  # the first says what the task is
    trained: np.ndarray  # [row] those that may not be scored
    train: pd.DataFrame | None  # for the baselines
    size: int | None
    seed: int


class Stretch(NamedTuple):
    """One output over time, for a picture. All arrays are `[point]`."""

    name: str
    clock: np.ndarray
    truth: np.ndarray
    estimate: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None
    lost: np.ndarray  # the share of readings missing
    labels: list[str] | None = None  # of a class target, whose values are codes


class Exam:
    """Readings laid end to end as `values[slot, column]`, divided at `starts`."""

    unit: str  # what a case is
    values: np.ndarray
    starts: np.ndarray
    truth: np.ndarray  # [case, target]
    marking: Marking
    metric: str  # the main one
    probe = 0.0  # the share of readings that must be hidden for there to be anything to score

    def __init__(self, material: Material) -> None:
        self.material, self.schema = material, material.schema
        self.notes: list[str] = []
        self.spared: list[int] = []  # columns that are never damaged

    def runner(self, model: Any) -> Runner:
        raise NotImplementedError

    def baselines(self) -> dict[str, Runner]:
        raise NotImplementedError

    def stretches(self, damaged: np.ndarray, answers: Answers, outputs: list[int]) -> list[Stretch]:
        """Some outputs of one trial over time, where the cases have an order in time."""
        return []

    def truth_of(self, damaged: np.ndarray) -> np.ndarray:
        return self.truth

    @property
    def burst(self) -> int:
        """The paper's 11 readings, but long enough to blank whole steps where those hold many."""
        return max(11, 2 * self.schema.patch + 1)

    def lose(self, shape: tuple[int, int], rate: float, rng: np.random.Generator) -> np.ndarray:
        return damage.bursts(shape, rate, rng, self.burst)

    def while_dead(self) -> np.ndarray:
        """The slots in which a dead sensor is silent."""
        return np.ones(len(self.values), bool)

    def require_cases(self, count: int) -> None:
        if count < FEWEST_CASES:
            raise GaplessError(f"the table has {count} {self.unit} to score; give at least {FEWEST_CASES}")

    def places_for(self, model: Any) -> list[int] | None:
        """Where a model's inputs lie among the exam's, if it can be run on the exam's own arrays."""
        if not isinstance(model, Task):
            return None
        ours, theirs = self.schema, model.schema_
        if any(getattr(ours, name) != getattr(theirs, name) for name in ("time", "tick", "patch", "utc_offset")):
            return None
        if any(ours.categories.get(name) != levels for name, levels in theirs.categories.items()):
            return None
        return [ours.columns.index(name) for name in theirs.columns]

    def table(self, frame: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
        """What a function is given: the times and series of `frame`, with `[row, column]` values as its inputs."""
        schema, sensors = self.schema, len(self.schema.sensors)
        parts = [frames.keys(frame, schema), pd.DataFrame(values[:, :sensors], frame.index, schema.sensors)]
        for (name, levels), codes in zip(schema.categories.items(), values[:, sensors:].T, strict=True):
            spelt = np.array([*levels, None], object)[np.nan_to_num(codes, nan=-1).astype(int)]
            parts.append(pd.Series(spelt, frame.index, name=name))
        return pd.concat(parts, axis=1)

    def ask(self, function: Callable[..., Any], table: pd.DataFrame, rows: Any = slice(None)) -> Answers:
        """The `rows` of a function's answer to each row of a table. Rows that it reordered go back by their index."""
        given = function(table.copy(deep=False))
        indexed = isinstance(given, pd.DataFrame | pd.Series) and len(given) == len(table) and table.index.is_unique
        if indexed and not given.index.equals(table.index) and table.index.isin(given.index).all():
            given = given.reindex(table.index)
        return self.marking.read(given, len(table), rows)

    def sample_rows(
        self, frame: pd.DataFrame, useful: np.ndarray, most: int, longest_gap: int
    ) -> tuple[pd.DataFrame, Readings]:
        """The table by series and time, and its readings. Past `most` slots, stretches among its `useful` rows."""
        readings = to_readings(frame, self.schema, longest_gap)
        if len(readings.values) > most and useful.any():
            frame = frame[self._stretches_of(readings, useful, most)]
            readings = to_readings(frame, self.schema, longest_gap)
        return self.in_order(frame, readings)

    def in_order(self, frame: pd.DataFrame, readings: Readings) -> tuple[pd.DataFrame, Readings]:
        """Sorted, so that a function may simply fill forward, and numbered afresh unless the index is a key."""
        order, keys = np.argsort(readings.slot_of_row), {self.schema.time, self.schema.series} - {None}
        frame = frame.iloc[order].reset_index(drop=True) if keys <= set(frame.columns) else frame.iloc[order]
        return frame, replace(readings, slot_of_row=readings.slot_of_row[order])

    def _stretches_of(self, readings: Readings, useful: np.ndarray, most: int) -> np.ndarray:
        count = int(np.clip(most // _SHORTEST_STRETCH, 1, _STRETCHES))
        block = readings.slot_of_row // (most // count)
        blocks = np.unique(block[useful])
        spread = ((np.arange(count) + 0.5) * len(blocks) / count).astype(int)
        kept = np.isin(
            block, blocks[spread] if self.schema.time else blocks[max(len(blocks) - count, 0) // 2 :][:count]
        )
        if not kept.all():
            self.notes.append(
                f"For speed, {kept.sum():,} of {len(kept):,} rows were used; size (--size) sets how many."
            )
        return kept


def as_function(model: Any) -> Callable[..., Any]:
    return getattr(model, "predict", None) or getattr(model, "transform", None) or model


def tiled(starts: np.ndarray, copies: int) -> np.ndarray:
    """The `starts` of that many copies of the segments, laid end to end."""
    return np.append((np.arange(copies)[:, None] * starts[-1] + starts[:-1]).ravel(), copies * starts[-1])


def held(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each reading carried forward through the gap after it; NaN before a segment's first."""
    source = np.where(np.isnan(values), 0, np.arange(len(values), dtype=np.int32)[:, None])
    source[starts[:-1]] = starts[:-1, None]
    return np.take_along_axis(values, np.maximum.accumulate(source, axis=0), axis=0)


def liveliest(truth: np.ndarray, starts: np.ndarray, length: int) -> slice:
    """The run of at most `length` slots, within one segment, over which `truth[slot]` varies most."""
    firsts, _ = segments.limits(starts)
    cuts = np.flatnonzero((np.arange(len(truth)) - firsts) % length == 0)
    variance, count = segments.variances(truth[:, None], np.append(cuts, len(truth)))
    best = int(((np.sqrt(variance) + 1e-12) * count).argmax())
    return slice(cuts[best], cuts[best + 1] if best + 1 < len(cuts) else len(truth))
