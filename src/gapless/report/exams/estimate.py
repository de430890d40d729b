"""Estimators: each labelled row is a case."""

from typing import Any

import numpy as np
import pandas as pd

from gapless.report.exams.base import Material, Runner, Stretch, as_function, held, liveliest, tiled
from gapless.report.exams.labelled import LabelledExam, padded, targets_of
from gapless.report.scoring import Answers, Marking
from gapless.runtime.estimation import LONGEST_REPLAY
from gapless.runtime.targets import Targets
from gapless.table.readings import Readings, to_readings
from gapless.table.schema import level_name
from gapless.tasks.labels import label_values

_STEPS = 4000
_CELLS = 250_000  # of inputs and targets


class EstimateExam(LabelledExam):
    unit = "labelled rows"
    ridge_name = "ridge on last values"

    def __init__(self, material: Material) -> None:
        super().__init__(material)
        schema, frame = self.schema, material.frame[~material.trained]
        targets = targets_of(material.tasks[0], material.frame)
        self._longest_gap = LONGEST_REPLAY * schema.patch
        width = len(schema.columns) * schema.patch + len(targets.names)
        most = material.size or int(np.clip(_CELLS // width, 400, _STEPS)) * schema.patch
        labelled = frame[targets.names].notna().any(axis=1).to_numpy()
        self.frame, readings = self.sample_rows(frame, labelled, most, self._longest_gap)
        self.readings, self.values, self.starts = readings, readings.values, readings.starts
        self.rows, self.truth = self._cases(self.frame, readings, targets)
        self.require_cases(len(self.rows))
        self.slots = readings.slot_of_row[self.rows]
        self.marking = Marking.of(self.truth, targets)
        by_number = "mae" if len(targets.numbers) == 1 else "scaled_mae"
        numbers, classes = (np.isfinite(part).any() for part in np.split(self.truth, [len(targets.numbers)], axis=1))
        self.metric = by_number if not classes else "mixed_error" if numbers else "error_rate"

    def _cases(self, frame: pd.DataFrame, readings: Readings, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        """The last labelled row of each step, in time order, and its labels."""
        labels = label_values(frame, targets)
        rows = np.flatnonzero(~np.isnan(labels).all(axis=1))
        rows = rows[np.argsort(readings.slot_of_row[rows])]
        slots = readings.slot_of_row[rows]
        step = slots - (slots - readings.starts[readings.segment_of_slot[slots]]) % self.schema.patch
        rows = rows[np.diff(step, append=-1) != 0]
        return rows, labels[rows]

    def features(self, values: np.ndarray) -> np.ndarray:
        return held(values, self.starts)[self.slots]

    def examples(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        readings = to_readings(frame, self.schema, self._longest_gap)
        rows, labels = self._cases(frame, readings, targets_of(self.material.tasks[0], self.material.frame))
        return held(readings.values, readings.starts)[readings.slot_of_row[rows]], labels

    def runner(self, model: Any) -> Runner:
        places, function, readings = self.places_for(model), as_function(model), self.readings
        if places is None:
            return lambda trials: [
                self.ask(function, self.table(self.frame, values[readings.slot_of_row]), self.rows) for values in trials
            ]
        engine, targets = model.engine_, self.marking.targets
        column = {name: place for place, name in enumerate(engine.columns)}
        middle, lower, upper = ([column[name + end] for name in targets.numbers] for end in ("", "_lower", "_upper"))
        classes = [
            ([column[chance] for chance in engine.targets.class_columns(name)], engine.targets.classes[name], labels)
            for name, labels in targets.classes.items()
        ]

        def run(trials: np.ndarray) -> list[Answers]:
            count, length, _ = trials.shape
            slots = (np.arange(count)[:, None] * length + self.slots).ravel()
            values = trials[..., places].reshape(count * length, -1)
            outputs = engine.estimate(values, np.tile(readings.clock, count), tiled(self.starts, count), slots)
            return [
                Answers(
                    trial[:, middle],
                    [padded(trial[:, chances], own, wanted) for chances, own, wanted in classes],
                    (trial[:, lower], trial[:, upper]) if middle else None,
                )
                for trial in outputs.reshape(count, len(self.slots), -1)
            ]

        return run

    def stretches(self, damaged: np.ndarray, answers: Answers, outputs: list[int]) -> list[Stretch]:
        targets, found = self.marking.targets, []
        starts = np.unique(np.searchsorted(self.slots, self.starts))
        estimates = np.column_stack([answers.numbers, *(chance.argmax(axis=1) for chance in answers.chances)])
        for output in outputs:
            name, shown = targets.names[output], liveliest(self.truth[:, output], starts, 240)
            slots, bounds = self.slots[shown], None
            if answers.bounds is not None and name in targets.numbers:
                bounds = answers.bounds[0][shown, output], answers.bounds[1][shown, output]
            labels = [level_name(label) for label in targets.classes.get(name, ())] or None
            paths = self.truth[shown, output], estimates[shown, output]
            found.append(
                Stretch(name, self.readings.clock[slots], *paths, bounds, np.isnan(damaged[slots]).mean(1), labels)
            )
        return found
