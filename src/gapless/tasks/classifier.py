"""One label for each series."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from gapless import table as tables
from gapless.config import EstimatorConfig
from gapless.errors import GaplessError
from gapless.runtime.classification import ClassificationEngine
from gapless.runtime.estimation import LONGEST_REPLAY
from gapless.runtime.targets import Targets
from gapless.table import frames
from gapless.table.learning import as_names
from gapless.table.schema import Schema
from gapless.tasks.base import Shared, Task, log
from gapless.tasks.labels import decoded, find_targets, label_values, with_labels

FEWEST_SERIES = 10
_USUAL_STEPS = 128  # with no step given, the rows of longer series are patched down to about this many


class SeriesClassifier(Task):
    """Gives each series a class, with probabilities. `target` holds a series' label on any or all of its rows."""

    kind = "classify"
    methods = ("auto", "shie-rcft")
    config_type = EstimatorConfig

    def __init__(self, target: str, **shared: Unpack[Shared]) -> None:
        super().__init__(**shared)
        self.target = target

    @cached_property
    def engine_(self) -> ClassificationEngine:
        return ClassificationEngine(self.model_)

    def fit(self, table: Any, y: Any = None) -> Self:
        """Learn from the series that have a label. The labels may come as `y`, one a row, if the table lacks them."""
        names = as_names(self.target)
        if len(names) != 1:
            raise GaplessError(f"a SeriesClassifier takes one target, not {len(names)}; fit one for each")
        frame = with_labels(tables.to_pandas(table), names, y)
        schema = self._learn_schema(frame, besides=names)
        if schema.series is None:
            raise GaplessError(
                "classifying needs the column that tells the series apart; name it with series= (--series)"
            )
        if self.step is None:
            usual_rows = np.median(np.bincount(frames.series_codes(frame, schema.series)[0]))
            schema = replace(schema, patch=max(1, int(usual_rows // _USUAL_STEPS)))
        targets = find_targets(frame, names, classes=True)
        examples = _examples(frame, schema, targets)

        from gapless.training.classification import fit_classifier

        self._adopt(fit_classifier(schema, targets, EstimatorConfig.of(self.method), *examples, **self._run_settings()))
        scores = ", ".join(f"{name} {score:.3f}" for name, score in self.model_.facts["validation"].items())
        log.info("%s: on held-out series under damage, %s", self.target, scores)
        return self

    def update(self, new_rows: Any) -> Self:
        """Fine-tune on newly labelled series. The old weights stay unless they are beaten on held-out ones."""
        from gapless.training.classification import tune_classifier

        targets = self.engine_.targets
        examples = _examples(with_labels(tables.to_pandas(new_rows), targets.names, None), self.schema_, targets)
        return self._adopt_update(tune_classifier(self.model_, *examples, **self._run_settings()))

    def predict(self, table: Any) -> Any:
        """A row for each series, in order of first appearance: its name, its class and each class's probability."""
        engine, schema = self.engine_, self.schema_
        values, starts, names = whole_series(tables.to_pandas(table), schema)
        probabilities = engine.classify(values, starts)
        [target] = engine.targets.names
        outputs = np.column_stack([probabilities.argmax(axis=1), probabilities])
        result = decoded(
            outputs, [target, *engine.targets.class_columns(target)], engine.targets.classes, pd.RangeIndex(len(names))
        )
        result.insert(0, schema.series, names)
        return tables.like(result, table)


def whole_series(frame: pd.DataFrame, schema: Schema) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """The series' values end to end, with long breaks closed up; where each starts; and their names."""
    readings = tables.to_readings(frame, schema, LONGEST_REPLAY * schema.patch)
    firsts = np.searchsorted(readings.series_of_segment, np.arange(len(readings.series_names) + 1))
    return readings.values, readings.starts[firsts], readings.series_names


def series_classes(frame: pd.DataFrame, schema: Schema, targets: Targets) -> np.ndarray:
    """Each series' class code, or NaN where it has no label."""
    series, names = frames.series_codes(frame, schema.series)
    codes = pd.Series(label_values(frame, targets)[:, 0]).groupby(series).agg(["min", "max"])
    if (mixed := (codes["min"] < codes["max"]).to_numpy()).any():
        raise GaplessError(
            f"series {names.tolist()[mixed.argmax()]!r} has more than one {targets.names[0]!r}; "
            "give each series one label, or use an Estimator for labels that change"
        )
    return codes["min"].to_numpy()


def _examples(frame: pd.DataFrame, schema: Schema, targets: Targets) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labelled series' values, starts and class codes."""
    classes = series_classes(frame, schema, targets)
    labelled = ~np.isnan(classes)
    if labelled.sum() < FEWEST_SERIES:
        raise GaplessError(
            f"{labelled.sum()} series have a label in {targets.names[0]!r}; give at least {FEWEST_SERIES}"
        )
    values, starts, _ = whole_series(frame, schema)
    lengths = np.diff(starts)
    return (
        values[np.repeat(labelled, lengths)],
        np.append(0, lengths[labelled].cumsum()),
        classes[labelled].astype(np.int64),
    )
