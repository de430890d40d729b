"""Fill the gaps in a table: `Imputer`, and `fill` for records that people keep."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from gapless import table as tables
from gapless.atomic import check_writable, replacing
from gapless.errors import GaplessError, GaplessWarning, listed
from gapless.linear.faults import Detector, fit_detector
from gapless.linear.prior import Prior
from gapless.linear.segments import Array
from gapless.runtime.modelfile import ModelFile, prefixed
from gapless.table.schema import Schema
from gapless.tasks.base import Shared, Task, log
from gapless.tasks.filling import gaps
from gapless.tasks.filling.config import PRESETS, ImputerConfig
from gapless.tasks.filling.filler import Answer, Filler
from gapless.tasks.filling.fitting import fit_filler, update_filler
from gapless.tasks.filling.grid import Grid

if TYPE_CHECKING:
    import pandas as pd

    from gapless.table.readings import Readings
    from gapless.tasks.filling.record import Record

MaxGap = int | str | timedelta | None


class Imputer(Task):
    """Fill the missing cells of every existing row. Readings, text, row order and the index come back unchanged.

    `intervals` adds `<name>_lower`, `<name>_upper` and `<name>_filled`. `max_gap`, a number of steps or a duration
    such as "6h", leaves longer gaps whole. `repair` also replaces spikes, shifted stretches and frozen readings.
    """

    kind = "fill"
    methods = tuple(PRESETS)
    config_type = ImputerConfig

    def __init__(
        self, *, intervals: bool = False, max_gap: MaxGap = None, repair: bool = False, **shared: Unpack[Shared]
    ) -> None:
        super().__init__(**shared)
        self.intervals = intervals
        self.max_gap = max_gap
        self.repair = repair

    @property
    def validation_(self) -> dict[str, Any]:
        """Errors on held-out readings next to linear interpolation's, and how much of each method was kept."""
        return dict(self.model_.facts["validation"])

    @property
    def _config(self) -> ImputerConfig:
        return self.method if isinstance(self.method, ImputerConfig) else PRESETS[self.method]

    @cached_property
    def _filler(self) -> Filler:
        return Filler.load(self.model_)

    def fit(self, table: Any, y: object = None) -> Self:
        frame = tables.to_pandas(table)
        return self._fit(frame, self._sensor_schema(frame), self._config)

    def _sensor_schema(self, frame: "pd.DataFrame") -> Schema:
        schema = self._learn_schema(frame)
        if not schema.sensors:
            raise GaplessError(f"the table has no column of numbers to fill, only {listed(frame.columns)}; add one")
        _limit(self.max_gap, schema)
        return replace(schema, categories={}, groups={}, hold=[name for name in schema.hold if name in schema.sensors])

    def _fit(self, frame: "pd.DataFrame", schema: Schema, config: ImputerConfig) -> Self:
        readings = tables.to_readings(frame, schema)
        grid = Grid(readings.values, readings.starts, readings.clock)
        known = ~np.isnan(grid.values).all(0)
        if not known.any():
            raise GaplessError(f"there is no reading in {listed(schema.sensors)}; give a table with some")
        model = ModelFile(self.kind, schema, {"known": known})
        if self.repair:
            detector = _fit_detector(schema, grid)
            model.facts["detector"], arrays = detector.prior.state()
            model.arrays |= prefixed("detector", {**arrays, "limit": detector.limit})
            grid = grid.hiding(_find_faults(detector, schema, grid) > 0)
        filler, model.facts["validation"] = fit_filler(schema, grid, config, self._run_settings())
        filler.store(model)
        return self._adopt(model)

    def update(self, new_rows: Any) -> Self:
        """Fine-tune on new rows. The model stays as it was unless it does better on held-out readings among them."""
        readings = tables.to_readings(tables.to_pandas(new_rows), self.schema_)
        grid = Grid(readings.values, readings.starts, readings.clock)
        if self.repair:
            grid = grid.hiding(self._faults(grid) > 0)
        updated = update_filler(self._filler, self.schema_, grid, self._config, self._run_settings())
        if updated is None:
            log.info("kept the earlier model: the new rows did not improve it")
            return self
        model = replace(self.model_, facts={**self.model_.facts, "validation": updated[1]}, graphs={})
        model.arrays = prefixed("detector", self.model_.under("detector"))
        updated[0].store(model)
        log.info("updated: the mean error on held-out new readings is %.3f standard deviations", updated[1]["error"])
        return self._adopt(model)

    def transform(self, table: Any) -> Any:
        frame = tables.to_pandas(table)
        filled, record = self._run(frame, tables.to_readings(frame, self.schema_), keeping=False)
        if record.empty:
            warnings.warn(record.cautions()[0], GaplessWarning, stacklevel=2)
        return tables.like(filled, table)

    def fit_transform(self, table: Any, y: object = None) -> Any:
        return self.fit(table).transform(table)

    def _faults(self, grid: Grid) -> Array:
        if "detector" not in self.model_.facts:
            return _find_faults(_fit_detector(self.schema_, grid), self.schema_, grid)
        arrays = self.model_.under("detector")
        detector = Detector(Prior.from_state(self.model_.facts["detector"], arrays), arrays["limit"])
        return _find_faults(detector, self.schema_, grid)

    def _run(self, frame: "pd.DataFrame", readings: "Readings", keeping: bool) -> "tuple[pd.DataFrame, Record]":
        """Fill existing rows or, for `keeping`, follow the rules of `fill`."""
        from gapless.tasks.filling import output
        from gapless.tasks.filling.record import Record

        schema, grid = self.schema_, Grid(readings.values, readings.starts, readings.clock)
        names = [name for name in schema.sensors if name in frame.columns]
        if self.intervals:
            output.check_room_for_intervals(frame, names)
        faults = self._faults(grid) if self.repair or keeping else np.zeros(grid.values.shape, np.int8)
        if self.repair:
            grid = grid.hiding(faults > 0)
        present = np.isin(schema.sensors, names)
        fillable = present & (self.model_.facts["known"] | readings.observed.any(0))
        limit = _limit(self.max_gap, schema) or (gaps.Limit() if keeping else None)
        wanted, left = gaps.choose(readings, np.isnan(grid.values) & fillable, schema.tick, limit, keeping)
        wanted |= readings.observed & np.isnan(grid.values) & ~left
        inserted = np.asarray(wanted.any(1))
        inserted[readings.slot_of_row] = False
        result, slot_of_row = output.with_absent_rows(frame, schema, readings, np.flatnonzero(inserted))
        row_of_slot = np.full(len(inserted), -1)
        row_of_slot[slot_of_row] = np.arange(len(slot_of_row))

        changed, bounds = {}, {}
        for column, slots, answer in self._answers(grid, wanted, result, slot_of_row):
            name = schema.sensors[column]
            changed[name] = output.with_values(result[name], row_of_slot[slots], answer[0], frame[name].dtype)
            if self.intervals:
                bounds[name] = row_of_slot[slots], answer[1:]
            wanted[slots, column] = True
        added: dict[str, Array] = {}
        for name in names if self.intervals else ():
            cells = bounds.pop(name, (np.zeros(0, np.intp), np.zeros((2, 0))))
            added |= output.interval_columns(name, changed.get(name, result[name]), *cells)
        repaired = wanted & (faults > 0)
        empty = [schema.sensors[column] for column in np.flatnonzero(present & ~fillable)]
        settings = {**self.model_.params, "intervals": self.intervals, "max_gap": self.max_gap, "repair": self.repair}
        record = Record(self.model_, settings, readings, wanted & ~repaired, repaired, left, faults, inserted, empty)
        return output.assemble(result, changed, added), record

    def _answers(self, grid: Grid, wanted: Array, result: "pd.DataFrame", slot_of_row: Array) -> Iterator[Answer]:
        """The filler's answers, then the blank cells of columns logged on change, which keep their nearest value."""
        yield from self._filler.fill(grid, wanted & ~np.isin(self.schema_.sensors, self.schema_.hold))
        for name in (name for name in self.schema_.hold if name in result.columns):
            column = self.schema_.sensors.index(name)
            held = np.where(wanted[:, column], grid.line(column), grid.values[:, column])
            slots = slot_of_row[result[name].isna().to_numpy() & ~np.isnan(held[slot_of_row])]
            wanted[:, column] = False
            yield column, slots, np.tile(held[slots], (3, 1))


def _limit(max_gap: MaxGap, schema: Schema) -> gaps.Limit | None:
    from gapless.table.learning import duration

    if max_gap is None:
        return None
    if str(max_gap).removesuffix(".0").isdigit():
        return gaps.Limit(steps=int(float(str(max_gap))))
    length = duration(max_gap, "max_gap")
    if schema.time is None:
        raise GaplessError(f"max_gap={max_gap!r} needs times, and the table has none; give a number of rows")
    return gaps.Limit(duration=length)


def _fit_detector(schema: Schema, grid: Grid) -> Detector:
    return fit_detector(grid.values, grid.starts, grid.clock, schema.tick if schema.time else None, schema.sensors)


def _find_faults(detector: Detector, schema: Schema, grid: Grid) -> Array:
    faults = detector.find(grid.values, grid.starts, grid.clock)
    faults[:, np.isin(schema.sensors, schema.hold)] = 0  # these hold still and jump by design
    return faults


def fill_with_record(frame: "pd.DataFrame", imputer: Imputer) -> "tuple[pd.DataFrame, Record]":
    """`fill`, fitting `imputer` first if it is not fitted."""
    fitted = imputer.__sklearn_is_fitted__()
    schema = imputer.schema_ if fitted else imputer._sensor_schema(frame)
    limit = _limit(imputer.max_gap, schema) or gaps.Limit()
    readings = tables.to_readings(frame, schema, longest_gap=int(limit.in_steps(len(frame), schema.tick)))
    if not fitted:
        config, missing = imputer._config, ~readings.observed
        wanted, _ = gaps.choose(readings, missing & ~missing.all(0), schema.tick, limit, keeping=True)
        if config.network == "corrector" and not imputer.repair and not wanted.any():
            config = replace(config, network=None)  # it would never be asked anything
        imputer._fit(frame, schema, config)
    return imputer._run(frame, readings, keeping=True)


def fill(
    table: Any,
    *,
    model: Imputer | None = None,
    intervals: bool = False,
    max_gap: MaxGap = None,
    repair: bool = False,
    record: str | os.PathLike[str] | None = None,
    **shared: Unpack[Shared],
) -> Any:
    """Fit on `table`, unless given a fitted `model`, and fill it.

    Absent rows are inserted, and a slow sensor is filled at its own rate. Without `max_gap`, a gap is left whole if it
    is over 10 steps and over a tenth of its column's readings. Gaps left and suspect readings are named in warnings;
    `record` names a JSON file for an account of every change.
    """
    if record is not None:
        check_writable(record)
    imputer = prepare(model, {"intervals": intervals, "max_gap": max_gap, "repair": repair}, dict(shared))
    filled, account = fill_with_record(tables.to_pandas(table), imputer)
    if record is not None:
        with replacing(record) as temporary:
            account.write(temporary)
    for line in account.summary():
        log.info(line)
    for line in account.cautions():
        warnings.warn(line, GaplessWarning, stacklevel=2)
    return tables.like(filled, table)


def prepare(model: Imputer | None, options: dict[str, Any], shared: dict[str, Any]) -> Imputer:
    """A new imputer, or a copy of the fitted `model` with those `options` that were given."""
    if model is None:
        return Imputer(**options, **shared)
    if not isinstance(model, Imputer):
        raise GaplessError(f"model is a {type(model).__name__}; give a fitted Imputer, such as gapless.load returns")
    defaults = Imputer._defaults()
    if fixed := [name for name, value in shared.items() if value != defaults.get(name)]:
        raise GaplessError(f"the model is already fitted, so {listed(fixed)} would do nothing; leave that out")
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return Imputer(**model.get_params() | given)._adopt(replace(model.model_))
