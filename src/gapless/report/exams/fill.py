"""Imputers: each reading that the damage hid is a case."""

from copy import copy
from typing import Any

import numpy as np

from gapless.linear import segments
from gapless.linear.kinds import find_kind
from gapless.report.exams.base import Exam, Material, Runner, Stretch, as_function, held, liveliest
from gapless.report.scoring import Answers, Marking
from gapless.runtime.targets import Targets
from gapless.tasks.imputer import Imputer

_CELLS = 12_000


class FillExam(Exam):
    unit = "rows"
    metric = "scaled_mae"
    probe = 0.1

    def __init__(self, material: Material) -> None:
        super().__init__(material)
        schema, frame = self.schema, material.frame[~material.trained]
        first = material.tasks[0]
        filled = first.schema_.sensors if first.__sklearn_is_fitted__() else schema.sensors
        names = [name for name in filled if name not in schema.hold and name in frame.columns]
        most = material.size or max(_CELLS // len(schema.columns), 400)
        self.frame, self.readings = self.sample_rows(frame, frame[names].notna().any(axis=1).to_numpy(), most, 96)
        self.values, self.starts = self.readings.values, self.readings.starts
        self.columns = [schema.columns.index(name) for name in names]
        self.truth = self._cells(self.values)
        self.require_cases(int((~np.isnan(self.truth)).any(axis=1).sum()))
        circular = [find_kind(schema.columns[c], self.values[:, c], self.starts).circular for c in self.columns]
        self.marking = Marking.of(self.truth, Targets(names), circular)

    def _cells(self, values: np.ndarray) -> np.ndarray:
        return values[self.readings.slot_of_row][:, self.columns]

    def truth_of(self, damaged: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self._cells(damaged)), self.truth, np.nan)

    def while_dead(self) -> np.ndarray:
        """The second half of each segment: with no reading at all, nothing would tell a sensor's level."""
        first, last = segments.limits(self.starts)
        return np.arange(len(first)) > (first + last) / 2

    def runner(self, model: Any) -> Runner:
        if isinstance(model, Imputer):
            model = copy(model).set_params(intervals=True, max_gap=None)
        function, rows = as_function(model), self.readings.slot_of_row
        return lambda trials: [self.ask(function, self.table(self.frame, values[rows])) for values in trials]

    def baselines(self) -> dict[str, Runner]:
        def line(values: np.ndarray) -> np.ndarray:
            return segments.interpolate(values, self.starts, np.nan, self.readings.clock)

        return {
            "linear interpolation": lambda trials: [Answers(self._cells(line(values)), []) for values in trials],
            "last value": lambda trials: [Answers(self._cells(held(values, self.starts)), []) for values in trials],
        }

    def stretches(self, damaged: np.ndarray, answers: Answers, outputs: list[int]) -> list[Stretch]:
        found = []
        for output in outputs:
            column = self.columns[output]
            shown = liveliest(self.values[:, column], self.starts, 160)
            paths = [
                self.readings.on_grid(part[:, output])[shown] for part in (answers.numbers, *(answers.bounds or ()))
            ]
            bounds = (paths[1], paths[2]) if paths[1:] else None
            truth, lost = self.values[shown, column], np.isnan(damaged[shown, column]).astype(float)
            found.append(
                Stretch(self.schema.columns[column], self.readings.clock[shown], truth, paths[0], bounds, lost)
            )
        return found
