"""Forecasts with intervals, from a history with holes."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, Unpack, overload

import numpy as np

from gapless import table as tables
from gapless.errors import GaplessError, listed
from gapless.linear.prior import one_blas_thread
from gapless.runtime.forecast_config import METHODS, ForecasterConfig
from gapless.runtime.forecast_stream import LiveForecastEngine
from gapless.runtime.stream import Fleet, Stream
from gapless.table.schema import SECOND, Schema
from gapless.tasks.base import Shared, Task, log

if TYPE_CHECKING:
    import pandas as pd


class Attention(NamedTuple):
    """What TCF's fusion branches attend to. A token is `patch` steps of the look-back."""

    maps: dict[str, np.ndarray]  # by branch: [series, query token, key token], with rows that sum to 1
    weights: dict[str, float]  # by branch; they sum to 1
    ages: np.ndarray  # [token] steps from each token's end to the forecast's origin


class Forecaster(Task):
    """Forecasts the next `horizon` steps (96) or stretch of time ("4d") of each series.

    `target` names the columns to forecast; the other inputs then serve as covariates. `known` names those whose
    future is given at prediction time. `lookback` is 512 steps by default, and less where the series are short.
    """

    kind = "forecast"
    methods = tuple(METHODS)
    config_type = ForecasterConfig

    def __init__(
        self,
        horizon: int | str | timedelta,
        *,
        target: str | Iterable[str] | None = None,
        known: str | Iterable[str] | None = None,
        lookback: int | str | timedelta | None = None,
        **shared: Unpack[Shared],
    ) -> None:
        super().__init__(**shared)
        self.horizon = horizon
        self.target = target
        self.known = known
        self.lookback = lookback

    @cached_property
    def engine_(self) -> LiveForecastEngine:
        """The fitted model on plain arrays, for many look-backs at once."""
        return LiveForecastEngine(self.model_)

    @property
    def validation_(self) -> dict[str, float]:
        """Mean squared errors on held-out rows of the training table, in standard deviations."""
        return dict(self.model_.facts["validation"])

    def fit(self, table: Any, y: None = None) -> Self:
        from gapless.table.learning import as_names
        from gapless.tasks.forecasting import fitting, planning
        from gapless.tasks.forecasting.backtest import training_ends

        frame = tables.to_pandas(table)
        target, known = (list(dict.fromkeys(as_names(names))) for names in (self.target, self.known))
        schema = self._schema_with(frame, [*target, *known])
        horizon = planning.steps_in(self.horizon, schema, "horizon")
        lookback = None if self.lookback is None else planning.steps_in(self.lookback, schema, "look-back")
        readings = tables.to_readings(frame, schema, max(lookback or planning.LOOKBACK, horizon) * 2 * schema.patch)
        layout = planning.plan(readings, schema, horizon, lookback, target, known)
        record = planning.for_fitting(planning.to_record(readings, schema, layout))
        ends = training_ends(readings) if schema.time else {}
        del readings
        config = self.method if isinstance(self.method, ForecasterConfig) else METHODS[self.method]
        if self.method == "auto" and len(record.values) < fitting.FEWEST_FOR_NETWORKS:
            config = METHODS["linear"]
        with one_blas_thread():
            model = fitting.fit_model(record, schema, config, self._run_settings())
        model.facts["training_ends"] = ends
        log.info("%s", fitting.summary(model))
        return self._adopt(model)

    def _schema_with(self, frame: "pd.DataFrame", wanted: list[str]) -> Schema:
        """The schema, with `wanted` among its inputs whatever `inputs` or the file reader says."""
        from gapless.table.frames import require
        from gapless.table.learning import as_names

        require(frame, wanted, "target or known")
        read, task = frame.attrs.get("gapless", {}), copy(self)
        if chosen := as_names(self.inputs) or [name for name in read.get("inputs") or () if name in frame.columns]:
            task.inputs = list(dict.fromkeys([*chosen, *wanted]))
        elif read.get("ignore"):
            frame = frame.copy(deep=False)
            frame.attrs = {"gapless": {**read, "ignore": [name for name in read["ignore"] if name not in wanted]}}
        schema = task._learn_schema(frame)
        if unusable := [name for name in wanted if name not in schema.columns]:
            raise GaplessError(
                f"{listed(unusable)} is not among the inputs, {listed(schema.columns)}; choose from those"
            )
        if schema.time_kind == "date" and schema.patch == 1 and schema.tick > 600 * SECOND and schema.tick % SECOND:
            return replace(
                schema, tick=round(schema.tick / (60 * SECOND)) * 60 * SECOND
            )  # irregular times: whole minutes
        return schema

    def predict(self, history: Any, future: Any = None, *, level: float = 0.9) -> Any:
        """The steps after each series' last row, with `<name>_lower` and `<name>_upper` bounds at `level`.

        `future` is a table of the `known` covariates over the horizon. They may instead stand in the last rows of
        `history`, with the other columns empty.
        """
        from gapless.tasks.forecasting.tables import to_frame, to_request

        engine, frame = self.engine_, tables.to_pandas(history)
        request = to_request(frame, None if future is None else tables.to_pandas(future), engine)
        forecast = engine.forecast(request.values, request.clock, request.future, level)
        return tables.like(to_frame(forecast, request, frame, engine), history)

    @overload
    def stream(self, many: Literal[False] = False) -> Stream: ...
    @overload
    def stream(self, many: Literal[True]) -> Fleet: ...
    def stream(self, many: bool = False) -> Stream | Fleet:
        """A fresh stream or, with `many`, a fleet of them. Each reading is answered with a whole forecast."""
        return Fleet(self.engine_) if many else Stream(self.engine_)

    def update(self, new_rows: Any, *, everything: bool = False) -> Self:
        """Fine-tune on new rows, and keep the old model unless their last fifth is forecast better.

        Of the networks only the embeddings move, unless `everything` is set.
        """
        from gapless.tasks.forecasting import fitting, planning
        from gapless.tasks.forecasting.backtest import training_ends
        from gapless.tasks.forecasting.tables import grid

        engine, old = self.engine_, self.model_
        readings, _ = grid(tables.to_pandas(new_rows), engine)
        record = planning.for_fitting(planning.to_record(readings, engine.schema, engine.layout))
        planning.check_length(record.track.starts, engine.layout.horizon, engine.schema)
        with one_blas_thread():
            model, before, after = fitting.tune_model(old, record, everything, self._run_settings())
        log.info("held-out squared error on the new rows: %.3g before, %.3g after", before, after)
        ends = dict(old.facts["training_ends"])
        if engine.schema.time:
            ends |= {name: max(end, ends.get(name, end)) for name, end in training_ends(readings).items()}
        model.facts["training_ends"] = ends
        return self._adopt_update(model if after < before else None)

    def backtest(
        self,
        table: Any,
        *,
        origins: int = 100,
        sparsity: float | Iterable[float] = 0.0,
        block: int | None = None,
        seed: int = 0,
    ) -> Any:
        """Errors in standard deviations from rolling origins past the training rows: a row for each `sparsity`.

        That share of each look-back is hidden, by the TCF paper's protocol or in runs of `block` steps.
        """
        from gapless.tasks.forecasting.backtest import run_backtest

        rates = list(sparsity) if isinstance(sparsity, Iterable) else [sparsity]
        ends = self.model_.facts["training_ends"]
        return tables.like(
            run_backtest(tables.to_pandas(table), self.engine_, ends, origins, rates, block, seed), table
        )

    def attention(self, history: Any, future: Any = None) -> Attention:
        """TCF's attention maps and branch weights for each series' look-back. This needs torch."""
        from gapless.tasks.forecasting.fitting import restore_member
        from gapless.tasks.forecasting.tables import to_request

        engine = self.engine_
        config = engine.config
        if config.tcf is None:
            raise GaplessError('this model has no TCF in it; fit one with method="tcf"')
        request = to_request(tables.to_pandas(history), None if future is None else tables.to_pandas(future), engine)
        scene = engine.scene(*engine.windows(request.values, request.clock, request.future))
        steps = min(config.span or engine.layout.lookback, engine.layout.lookback)
        maps, weights = restore_member("tcf", self.model_, config, scene).attention(scene)
        return Attention(maps, weights, np.arange(0, steps, config.tcf.patch)[::-1])
