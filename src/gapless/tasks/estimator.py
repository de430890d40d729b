"""Estimating the present from readings so far."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

import numpy as np

from gapless import table as tables
from gapless.config import EstimatorConfig
from gapless.errors import GaplessError, listed
from gapless.runtime.estimation import LONGEST_REPLAY, EstimationEngine
from gapless.runtime.stream import Fleet, Stream
from gapless.runtime.targets import Targets
from gapless.table.schema import Schema
from gapless.tasks.base import Shared, Task, log

if TYPE_CHECKING:
    import pandas as pd

FEWEST_LABELS = 30


class Estimator(Task):
    """Estimates `target` (one column or several) at every row, from that row and earlier ones.

    Text, boolean and categorical targets are classes; `classes=True`, or a list of targets, makes integers so.
    `repair=True` also returns each sensor cleaned (`<name>_clean`) and a flag on faulty readings (`<name>_fault`).
    """

    kind = "estimate"
    methods = ("auto", "shie-rcft")
    config_type = EstimatorConfig

    def __init__(
        self,
        target: str | Iterable[str],
        *,
        classes: bool | str | Iterable[str] = False,
        repair: bool = False,
        **shared: Unpack[Shared],
    ) -> None:
        super().__init__(**shared)
        self.target = target
        self.classes = classes
        self.repair = repair

    @cached_property
    def engine_(self) -> EstimationEngine:
        return EstimationEngine(self.model_)

    def fit(self, table: Any, y: Any = None) -> Self:
        """Learn from the rows that have labels. The labels may come as `y`, if the table lacks them."""
        from gapless.table.learning import as_names
        from gapless.tasks.labels import find_targets, with_labels

        names = as_names(self.target)
        frame = with_labels(tables.to_pandas(table), names, y)
        schema = self._learn_schema(frame, besides=names)
        targets = replace(find_targets(frame, names, self.classes), repaired=schema.sensors if self.repair else [])
        config = EstimatorConfig.of(self.method)
        self._check(schema, targets, config)
        readings, labels = _examples(frame, schema, targets)

        from gapless.training.estimation import fit_estimator

        self._adopt(fit_estimator(schema, targets, config, readings, labels, **self._run_settings()))
        self._report()
        return self

    def update(self, new_rows: Any) -> Self:
        """Fine-tune on newly labelled rows. The old weights stay unless the error on a held-out part of them falls."""
        from gapless.tasks.labels import with_labels
        from gapless.training.estimation import tune_estimator

        targets = self.engine_.targets
        frame = with_labels(tables.to_pandas(new_rows), targets.names, None)
        return self._adopt_update(
            tune_estimator(self.model_, *_examples(frame, self.schema_, targets), **self._run_settings())
        )

    def predict(self, table: Any) -> Any:
        """A row for each row of `table`, in its order: the time and series, the estimates, and a status."""
        import pandas as pd

        from gapless.table.frames import keys
        from gapless.tasks.labels import decoded

        frame, engine = tables.to_pandas(table), self.engine_
        readings = tables.to_readings(frame, self.schema_, engine.longest_gap)
        outputs = engine.estimate(readings.values, readings.clock, readings.starts, readings.slot_of_row)
        estimates = decoded(outputs, engine.columns, engine.targets.coded(), frame.index)
        return tables.like(pd.concat([keys(frame, self.schema_), estimates], axis=1), table)

    @overload
    def stream(self, many: Literal[False] = False) -> Stream: ...
    @overload
    def stream(self, many: Literal[True]) -> Fleet: ...
    def stream(self, many: bool = False) -> Stream | Fleet:
        """A fresh stream or, with `many`, a fleet of them that are updated together."""
        return Fleet(self.engine_) if many else Stream(self.engine_)

    def _check(self, schema: Schema, targets: Targets, config: EstimatorConfig) -> None:
        if not config.causal:
            raise GaplessError("an Estimator may not read the future; causal=False is for a SeriesClassifier")
        if self.repair and schema.patch > 1:
            raise GaplessError("repair judges single readings, so it needs a step of one row; leave step out")
        columns = [schema.time, schema.series, *targets.columns()]
        if len(set(filter(None, columns))) < len(list(filter(None, columns))):
            clashing = sorted({name for name in columns if name and columns.count(name) > 1})
            raise GaplessError(f"two output columns would be named {listed(clashing)}; rename a target")

    def _report(self) -> None:
        for name, errors in list(self.model_.facts["validation"].items())[:8]:
            if errors:
                measure = "error rate" if name in self.engine_.targets.classes else "mean absolute error"
                log.info(
                    "%s: held-out %s %.3g, and %.3g under damage", name, measure, errors["recorded"], errors["damaged"]
                )


def _examples(frame: "pd.DataFrame", schema: Schema, targets: Targets) -> tuple["tables.Readings", np.ndarray]:
    """The gridded readings and their labels, if there are enough to learn from."""
    from gapless.tasks.labels import label_values

    by_row = label_values(frame, targets)
    counts = np.minimum((~np.isnan(by_row)).sum(axis=0), len(frame) // schema.patch)
    if counts.min() < FEWEST_LABELS:
        unit = "rows" if schema.patch == 1 else f"steps of {schema.patch} rows"
        raise GaplessError(
            f"{targets.names[counts.argmin()]!r} is labelled on {counts.min()} {unit}; give at least {FEWEST_LABELS}"
        )
    readings = tables.to_readings(frame, schema, LONGEST_REPLAY * schema.patch)
    if np.isnan(readings.values).all():
        raise GaplessError(f"the inputs {listed(schema.columns)} have no value at all; give some readings")
    return readings, readings.on_grid(by_row)
