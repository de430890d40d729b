"""Forecasts for many look-backs at once, from a model file, without torch or pandas."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gapless.errors import GaplessError, listed
from gapless.linear.forecast import LinearForecast
from gapless.linear.forecast_intervals import Intervals
from gapless.linear.prior import one_blas_thread
from gapless.linear.segments import Array
from gapless.records import restore
from gapless.runtime.forecast_config import ForecasterConfig
from gapless.runtime.forecast_layout import Layout
from gapless.runtime.forecast_scene import Record, Scene
from gapless.runtime.modelfile import ModelFile
from gapless.table.schema import SECOND

_BATCH_CELLS = 1 << 17  # look-backs are taken in batches that stay in the cache


class Forecast(NamedTuple):
    """Float64 `[batch, lead, target]`, in the user's units."""

    value: Array
    lower: Array
    upper: Array


def output_names(targets: list[str]) -> list[str]:
    return [name + suffix for name in targets for suffix in ("", "_lower", "_upper")]


def batches(count: int, layout: Layout) -> Iterator[slice]:
    size = max(_BATCH_CELLS // ((layout.lookback + 4 * layout.horizon) * len(layout.sensors)), 1)
    return (slice(first, first + size) for first in range(0, count, size))


class ForecastEngine:
    def __init__(self, model: ModelFile) -> None:
        self.model, self.schema = model, model.schema
        self.layout = restore(Layout, model.facts["layout"])
        self.config = restore(ForecasterConfig, model.facts["config"])
        self.shares: dict[str, float] = model.facts["shares"]
        self.intervals = Intervals(**model.under("intervals"))
        self.linear = None
        if self.config.linear:
            self.linear = LinearForecast.from_state(model.facts["linear"], model.under("linear"))
        self.targets = [self.schema.columns[column] for column in self.layout.targets]
        self.columns = output_names(self.targets)
        self.known = [self.schema.columns[column] for column in self.layout.known]
        self._sessions = {name: _runner(graph) for name, graph in model.graphs.items()}
        self._multiples = cache(self.intervals.multiples)

    def forecast(self, values: Array, clock: Any = None, future: Array | None = None, level: float = 0.9) -> Forecast:
        """Forecast from `[batch, tick, column]` readings with NaN, in the order of `schema.columns`.

        Any number of ticks will do; the last `lookback * schema.patch` are read. `clock` is in nanoseconds, for
        every tick or for each look-back's last. `future` is `[batch, horizon * schema.patch, known]`.
        """
        if not 0 < level < 1:
            raise GaplessError(f"level must lie between 0 and 1, as 0.9 does for 90% intervals, not {level}")
        layout, (values, future, clock) = self.layout, self.windows(values, clock, future)
        paths = np.empty((3, len(values), layout.horizon, len(layout.targets)))
        for rows in batches(len(values), layout):
            own = values[rows][..., layout.targets]
            with one_blas_thread():
                forecast = self._centre(values[rows], future[rows], clock[rows])
            size = self.intervals.size(layout.standard(own, layout.targets), layout.horizon)
            paths[:, rows] = layout.confine(layout.bounds(forecast, size, self._multiples(level)), own)
        if not np.isfinite(paths).all():
            raise GaplessError("the readings are too extreme to forecast from; look for no-data markers among them")
        return Forecast(*paths)

    def windows(self, values: Array, clock: Any, future: Array | None) -> tuple[Array, Array, Array]:
        """Checked input at the model's step: look-backs, known futures, and the clock through both."""
        schema, layout = self.schema, self.layout
        values, ticks = np.asarray(values, float), layout.lookback * schema.patch
        if values.ndim != 3 or values.shape[2] != len(schema.columns) or np.isinf(values).any():
            raise GaplessError(f"look-backs must be [batch, time, {len(schema.columns)}] and hold no infinity")
        shape = (len(values), layout.horizon * schema.patch, len(layout.known))
        if layout.known and (future is None or np.shape(future) != shape):
            raise GaplessError(f"this model needs the next {shape[1]} values of {listed(self.known)}; give `future`")
        short = max(ticks - values.shape[1], 0)
        padded = np.full((len(values), ticks, values.shape[2]), np.nan)
        padded[:, short:] = layout.plausible(values[:, -ticks:])
        future = np.asarray(future, float) if layout.known else np.empty(shape)
        if schema.time is None:
            clock = np.zeros(len(values), np.int64)
        elif clock is None:
            raise GaplessError("this model reads the time of day; give each look-back's last time as `clock`")
        clock = np.asarray(clock, np.int64).reshape(len(values), -1)[:, -ticks:]
        earlier = clock[:, :1] + np.arange(clock.shape[1] - ticks, 0) * schema.tick
        clock = np.concatenate([earlier, clock], 1)[:, schema.patch - 1 :: schema.patch]
        clock = np.concatenate([clock, clock[:, -1:] + np.arange(1, layout.horizon + 1) * schema.step], 1)
        columns = list(range(values.shape[2]))
        return layout.coarsen(padded, columns, schema.patch), layout.coarsen(future, layout.known, schema.patch), clock

    def scene(self, values: Array, future: Array, clock: Array) -> Scene:
        record, origins = Record.of_windows(self.layout, self.linear, values, future, clock, self.schema.step)
        return Scene(record, origins, np.arange(1, self.layout.horizon + 1))

    def _centre(self, values: Array, future: Array, clock: Array) -> Array:
        if self.linear is None:
            seconds = (clock[:, : self.layout.lookback] - (self.schema.utc_offset or 0)) / SECOND
            return self._sessions["forecast"]({"readings": values, "time": seconds, "future": future})
        scene = self.scene(values, future, clock)
        corrections = {}
        if self.shares.get("unfilled"):
            corrections["unfilled"] = scene.unfilled_rest - scene.rest
        if self.shares.get("gate"):
            corrections["gate"] = self._sessions["gate"](scene.gate_inputs())
        if self.shares.get("tcf"):
            corrections["tcf"] = self._sessions["tcf"](scene.tcf_inputs(self.config.span))
        return self.layout.readings(scene.corrected(corrections, self.shares))


def _runner(graph: bytes) -> Any:
    """A function from named arrays to the graph's first output. A graph has no input for what it ignores."""
    from gapless.runtime.session import open_session

    session = open_session(graph)
    names, output = [entry.name for entry in session.get_inputs()], [session.get_outputs()[0].name]
    return lambda arrays: session.run(output, {name: arrays[name] for name in names})[0]
