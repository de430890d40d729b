"""Series classifiers: each labelled series is a case, answered by a fitted model or by cross-validation."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from gapless.errors import GaplessError
from gapless.linear import segments
from gapless.report.exams.base import Material, Runner, as_function, held, tiled
from gapless.report.exams.labelled import LabelledExam, in_parts, padded, targets_of
from gapless.report.scoring import Answers, Marking
from gapless.runtime.estimation import LONGEST_REPLAY
from gapless.table import frames
from gapless.table.learning import as_names
from gapless.table.readings import Readings, to_readings
from gapless.tasks.base import Task, log
from gapless.tasks.classifier import series_classes

_CELLS = 400_000
_FEWEST_SAMPLED = 100


def grouped_folds(classes: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each case, such that no group is split and each class is spread as evenly as the groups allow."""
    tally = np.zeros((groups.max() + 1, classes.max() + 1))
    np.add.at(tally, (groups, classes), 1)
    tally /= np.maximum(tally.sum(axis=0), 1)
    filled, fold = np.zeros((folds, tally.shape[1])), np.zeros(len(tally), np.int64)
    for group in np.lexsort((np.random.default_rng(seed).random(len(tally)), -tally.max(axis=1))):
        fold[group] = np.argmin(filled @ tally[group] + 1e-9 * filled.sum(axis=1))
        filled[fold[group]] += tally[group]
    return fold[groups]


def summaries(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`[series, feature]`: each sensor's mean, standard deviation and last reading."""
    mean, count = segments.means(values, starts)
    spread = np.sqrt(segments.variances(values, starts)[0])
    return np.hstack([*np.where(count > 0, [mean, spread], np.nan), held(values, starts)[starts[1:] - 1]])


class ClassifyExam(LabelledExam):
    unit = "labelled series"
    ridge_name = "ridge on summaries"

    def __init__(self, material: Material, folds: int | None = None, fold_by: str | None = None) -> None:
        super().__init__(material)
        frame, schema = material.frame, self.schema
        if schema.series is None:
            raise GaplessError("classifying needs the column that tells the series apart; name it with series=")
        self._targets = targets_of(material.tasks[0], frame)
        self._series = frames.series_codes(frame, schema.series)[0]
        classes = series_classes(frame, schema, self._targets)
        usable = np.flatnonzero(~np.isnan(classes) & (np.bincount(self._series, material.trained) == 0))
        self.require_cases(len(usable))
        self._classes, self._fold_by, self._fold = classes, fold_by, np.full(len(classes), -1)
        if folds:
            self._fold[usable] = self._deal(usable, folds)
        rows = np.isin(self._series, usable).sum() / len(usable)
        most = material.size or max(int(_CELLS // (rows * len(schema.columns))), _FEWEST_SAMPLED)
        self.chosen = usable
        if len(usable) > most:
            shuffled = np.random.default_rng(material.seed).permutation(usable)
            by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
            self.chosen = np.sort(by_class[np.linspace(0, len(usable) - 1, most).astype(int)])
            self.notes.append(
                f"For speed, {most:,} of {len(usable):,} series were scored; size (--size) sets how many."
            )
        self.require_cases(len(self.chosen))
        frame = frame[np.isin(self._series, self.chosen)]
        readings, self.starts = self._gridded(frame)
        self.frame, self.readings = self.in_order(frame, readings)
        self.values, self.truth = self.readings.values, classes[self.chosen, None]
        self.marking = Marking.of(self.truth, self._targets)
        self.metric = "one_minus_auroc" if np.ptp(self.truth) else "error_rate"

    def _gridded(self, frame: pd.DataFrame) -> tuple[Readings, np.ndarray]:
        readings = to_readings(frame, self.schema, LONGEST_REPLAY * self.schema.patch)
        firsts = np.searchsorted(readings.series_of_segment, np.arange(len(readings.series_names) + 1))
        return readings, readings.starts[firsts]

    def _deal(self, usable: np.ndarray, folds: int) -> np.ndarray:
        frame, name, groups = self.material.frame, self._fold_by, np.arange(len(usable))
        if name is not None:
            frames.require(frame, [name], "fold_by")
            owners = frame[name].groupby(self._series)
            if (odd := owners.nunique().to_numpy()[usable] != 1).any():
                series = frames.series_codes(frame, self.schema.series)[1].tolist()[usable[odd.argmax()]]
                raise GaplessError(f"series {series!r} has no single {name!r}; give each series exactly one")
            groups = pd.factorize(owners.first().iloc[usable])[0]
        if not 2 <= folds <= groups.max() + 1:
            raise GaplessError(
                f"{folds} folds cannot be made from {groups.max() + 1} values of {name or self.schema.series!r}; "
                "give from 2 folds to that many"
            )
        apart = f", and no {name!r} on both sides" if name else ""
        self.notes.append(
            f"Cross-validated: each series was answered by a model fitted on the other {folds - 1} of {folds} folds, "
            f"with the classes spread evenly{apart}. The folds' answers are scored together."
        )
        return grouped_folds(self._classes[usable].astype(int), groups, folds, self.material.seed)

    def _by_fold(self) -> list[tuple[np.ndarray, pd.DataFrame]]:
        """Each fold's cases, with the rows to learn from for them."""
        own, by_row = self._fold[self.chosen], self._fold[self._series]
        return [(np.flatnonzero(own == k), self.material.frame[(by_row != k) & (by_row >= 0)]) for k in np.unique(own)]

    def features(self, values: np.ndarray) -> np.ndarray:
        return summaries(values, self.starts)

    def examples(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        readings, starts = self._gridded(frame)
        classes = series_classes(frame, self.schema, self._targets)
        return summaries(readings.values, starts)[~np.isnan(classes)], classes[~np.isnan(classes), None]

    def parts(self) -> np.ndarray:
        return grouped_folds(self.truth[:, 0].astype(int), np.arange(len(self.truth)), 5, self.material.seed)

    def lessons(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        if self._fold.max() < 0:
            return super().lessons()
        return [(cases, *self.examples(train)) for cases, train in self._by_fold()]

    def runner(self, model: Any) -> Runner:
        if self._fold.max() < 0 or not hasattr(model, "fit"):
            return self._runner(model, np.arange(len(self.chosen)))
        parts = []
        for number, (cases, train) in enumerate(self._by_fold()):
            log.info("fitting fold %d", number + 1)
            parts.append((cases, self._runner(self._refitted(model, train), cases)))

        def run(trials: np.ndarray) -> list[Answers]:
            by_part = [[(cases, answers) for answers in runner(trials)] for cases, runner in parts]
            return [in_parts(list(trial)) for trial in zip(*by_part, strict=True)]

        return run

    def _refitted(self, model: Any, train: pd.DataFrame) -> Any:
        schema = self.schema
        if not isinstance(model, Task):
            copy = deepcopy(model)
            wanted = (schema.time, schema.series, *schema.columns, *self._targets.names)
            copy.fit(train[[name for name in wanted if name in train.columns]])
            return copy
        params = {**model.get_params(), "time": schema.time, "series": schema.series, "checkpoint": None}
        if model.__sklearn_is_fitted__():
            params["inputs"], params["ignore"] = model.schema_.columns, None
        params["ignore"] = [*as_names(params["ignore"]), *as_names(self._fold_by)]
        fresh: Any = type(model)(**params)
        return fresh.fit(train)

    def _runner(self, model: Any, cases: np.ndarray) -> Runner:
        places, function = self.places_for(model), as_function(model)
        slots = segments.slots_in(self.starts[cases], self.starts[cases + 1])
        if places is not None:
            engine, [labels] = model.engine_, self._targets.classes.values()
            starts = np.append(0, np.diff(self.starts)[cases].cumsum())

            def on_arrays(trials: np.ndarray) -> list[Answers]:
                values = trials[:, slots][..., places].reshape(-1, len(places))
                chances = padded(engine.classify(values, tiled(starts, len(trials))), engine.labels, labels)
                return [Answers(np.empty((len(cases), 0)), [chance]) for chance in np.split(chances, len(trials))]

            return on_arrays
        rows = np.isin(self.readings.slot_of_row, slots)
        frame, names, key = self.frame[rows], self.readings.series_names[cases], self.schema.series

        def on_table(values: np.ndarray) -> Answers:
            given = function(self.table(frame, values[self.readings.slot_of_row[rows]]))
            if key in getattr(getattr(given, "index", None), "names", ()):
                given = given.reindex(names)
            elif key in getattr(given, "columns", ()):
                given = frames.to_pandas(given).drop_duplicates(key).set_index(key).reindex(names)
            return self.marking.read(given, len(cases))

        return lambda trials: [on_table(values) for values in trials]
