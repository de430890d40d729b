"""Forecasters: look-backs are damaged, and each lead of each origin is a case."""

from typing import Any

import numpy as np
import pandas as pd

from gapless import damage
from gapless.errors import GaplessError
from gapless.linear import segments
from gapless.linear.forecast_history import Track, thinned
from gapless.linear.kinds import find_kind
from gapless.linear.periods import find_periods
from gapless.report.exams.base import Exam, Material, Runner, Stretch, as_function, held
from gapless.report.scoring import Answers, Marking, mean_known, spread_known
from gapless.runtime.targets import Targets
from gapless.table.learning import as_names
from gapless.table.readings import to_readings
from gapless.tasks.forecaster import Forecaster
from gapless.tasks.forecasting.planning import LOOKBACK, steps_in

_CELLS = 130_000  # in all the look-backs
_PERIOD_SLOTS = 200_000


class ForecastExam(Exam):
    unit = "forecast steps"
    metric = "scaled_mse"

    def __init__(self, material: Material) -> None:
        super().__init__(material)
        schema, patch = self.schema, self.schema.patch
        self.first: Any = material.tasks[0]
        self.horizon, _, names = self._plan(self.first)
        self.ticks = max(self._plan(task)[1] for task in material.tasks) * patch
        self.targets = [schema.columns.index(name) for name in names]
        known = (name for task in material.tasks for name in as_names(task.get_params()["known"]))
        self.spared = sorted({schema.columns.index(name) for name in known})
        self.readings = readings = to_readings(material.frame, schema, self.ticks + self.horizon * patch)
        self.row_of_slot = np.nan_to_num(readings.on_grid(np.arange(len(material.frame))), nan=-1).astype(np.int64)
        self.track = track = Track(readings.clock, readings.starts, schema.tick)
        self.origins = origins = self._choose_origins()
        self.past, self.leads = np.arange(1 - self.ticks, 1), np.arange(1, self.horizon * patch + 1)
        self.values = track.cut(readings.values, origins, self.past).reshape(-1, len(schema.columns))
        self.starts = np.arange(len(origins) + 1) * self.ticks
        self.clock = track.times(origins, self.past)
        self.ahead = track.cut(readings.values, origins, self.leads)
        self.truth = self._in_steps(self.ahead).reshape(-1, len(names))
        self.require_cases(int((~np.isnan(self.truth)).any(axis=1).sum()))
        circular = [find_kind(schema.columns[c], readings.values[:, c], readings.starts).circular for c in self.targets]
        self.marking = Marking.of(readings.values[:, self.targets], Targets(names), circular)
        self.notes.append(
            f"{len(origins):,} forecasts of {self.horizon:,} steps were scored in each trial; size (--size) sets how "
            "many. Only their look-backs were damaged."
        )

    def _plan(self, task: Any) -> tuple[int, int, list[str]]:
        """The horizon, the look-back and the targets."""
        if task.__sklearn_is_fitted__():
            return task.engine_.layout.horizon, task.engine_.layout.lookback, task.engine_.targets
        if self.schema.patch > 1:
            raise GaplessError("a function is scored on the table's own rows; leave step out of the task")
        names = as_names(task.target) or [name for name in self.schema.sensors if name not in as_names(task.known)]
        lookback = steps_in(task.lookback or LOOKBACK, self.schema, "look-back")
        return steps_in(task.horizon, self.schema, "horizon"), lookback, names

    def _choose_origins(self) -> np.ndarray:
        """Rows with a full look-back, or as much as is usual, whose horizon has readings and was not trained on."""
        ticks, readings = self.horizon * self.schema.patch, self.readings
        (first, last), slots = self.track.limits, np.arange(len(readings.clock))

        def count_ahead(flags: Any) -> np.ndarray:
            total = flags.cumsum()
            return total[np.minimum(slots + ticks, len(slots) - 1)] - total

        usable = (slots + ticks <= last) & (self.row_of_slot >= 0)
        usable &= count_ahead(readings.on_grid(self.material.trained) == 1) == 0
        usable &= count_ahead(readings.observed[:, self.targets].any(axis=1)) > 0
        if not usable.any():
            raise GaplessError(
                f"no row of the table is followed by {ticks:,} steps that the model was not trained on; give later rows"
            )
        history = np.minimum(slots - first + 1, self.ticks)
        most = self.material.size or int(np.clip(_CELLS // (self.ticks * len(self.schema.columns)), 12, 200))
        return thinned(np.flatnonzero(usable & (history >= np.median(history[usable]))), most)

    def _in_steps(self, ticks: np.ndarray) -> np.ndarray:
        """`[..., tick, column]` as `[..., step, target]`."""
        if self.schema.patch == 1:
            return ticks[..., self.targets]
        layout = self.first.engine_.layout
        return layout.coarsen(ticks[..., self.targets], layout.targets, self.schema.patch)

    def _windows(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self.ticks, values.shape[-1])

    def _answers(self, *paths: np.ndarray) -> list[Answers]:
        """From `[trial * origin, lead, target]` forecasts, and perhaps their bounds."""
        trials = zip(*(path.reshape(-1, *self.truth.shape) for path in paths), strict=True)
        return [Answers(middle, [], (bounds[0], bounds[1]) if bounds else None) for middle, *bounds in trials]

    def lose(self, shape: tuple[int, int], rate: float, rng: np.random.Generator) -> np.ndarray:
        return damage.sparsity(shape, rate, rng)

    def history(self, values: np.ndarray, origin: int) -> tuple[pd.DataFrame, ...]:
        """The arguments of `predict` for one origin: its look-back and, with covariates known ahead, their future."""
        tables = []
        for offsets, cells in ((self.past, self._windows(values)[origin]), (self.leads, self.ahead[origin])):
            rows = self.track.cut(self.row_of_slot, self.origins[[origin]], offsets, outside=-1)[0]
            tables.append(self.table(self.material.frame.iloc[rows[rows >= 0]], cells[rows >= 0]))
            if not self.spared:
                return (tables[0],)
        unknown = [name for place, name in enumerate(self.schema.columns) if place not in self.spared]
        return tables[0], tables[1].drop(columns=unknown)

    def runner(self, model: Any) -> Runner:
        places, function = self.places_for(model), as_function(model)
        arguments = 1 if isinstance(model, Forecaster) and not model.engine_.known else 2

        def on_arrays(trials: np.ndarray) -> list[Answers]:
            engine, count = model.engine_, len(trials)
            future = np.tile(self.ahead[..., places][..., engine.layout.known], (count, 1, 1))
            forecast = engine.forecast(self._windows(trials)[..., places], np.tile(self.clock, (count, 1)), future)
            wanted = [engine.targets.index(name) for name in self.marking.targets.names]
            return self._answers(*(path[..., wanted] for path in forecast))

        def on_windows(trials: np.ndarray) -> list[Answers]:
            forecasts = model.predict_windows(self._windows(trials), np.tile(self.clock, (len(trials), 1)))
            wanted = (len(trials) * len(self.origins), self.horizon, len(self.targets))
            if np.shape(forecasts) != wanted:
                raise GaplessError(f"it returned the shape {np.shape(forecasts)}; it should return {wanted}")
            return self._answers(np.asarray(forecasts, float))

        def on_tables(values: np.ndarray) -> Answers:
            given = (function(*self.history(values, origin)[:arguments]) for origin in range(len(self.origins)))
            paths = [
                [read.numbers, *(read.bounds or ())] for read in (self.marking.read(g, self.horizon) for g in given)
            ]
            return self._answers(*map(np.array, zip(*paths, strict=False)))[0]

        if places is not None:
            return on_arrays
        return on_windows if hasattr(model, "predict_windows") else lambda trials: list(map(on_tables, trials))

    def baselines(self) -> dict[str, Runner]:
        patch, leads = self.schema.patch, np.arange(self.horizon)

        def last_value(trials: np.ndarray) -> list[Answers]:
            last = [held(values[:, self.targets], self.starts)[self.starts[1:] - 1] for values in trials]
            return self._answers(np.concatenate(last)[:, None].repeat(self.horizon, axis=1))

        def seasonal(period: int) -> Runner:
            def run(trials: np.ndarray) -> list[Answers]:
                steps = self._in_steps(self._windows(trials))
                cycles = steps[:, steps.shape[1] % period :].reshape(len(steps), -1, period, steps.shape[2])
                profile = mean_known(cycles, 1)
                profile = np.where(np.isnan(profile), mean_known(profile, 1)[:, None], profile)
                return self._answers(profile[:, leads % period])

            return run

        sampled, starts = segments.sample(self.readings.starts, _PERIOD_SLOTS)
        series = self.readings.values[sampled][:, self.targets]
        standard = ((series - mean_known(series, 0)) / spread_known(series)).clip(-12, 12)
        found = find_periods(standard, starts, self.schema.tick if self.schema.time else None)
        periods = [period // patch for period in found if period % patch == 0 and patch < period <= self.ticks // 2]
        mean = {f"seasonal mean ({periods[0]} steps)": seasonal(periods[0])} if periods else {"mean": seasonal(1)}
        return {**mean, "last value": last_value}

    def stretches(self, damaged: np.ndarray, answers: Answers, outputs: list[int]) -> list[Stretch]:
        origin, patch = len(self.origins) - 1, self.schema.patch
        shown = min(self.ticks // patch, max(2 * self.horizon, 48))
        before, given = (self._in_steps(self._windows(values)[origin])[-shown:] for values in (self.values, damaged))
        clock = self.clock[origin, -1] + np.arange(1 - shown, self.horizon + 1) * self.schema.step
        found, blank = [], np.full(shown, np.nan)
        for output in outputs:
            paths = [
                np.append(blank, part[-self.horizon :, output]) for part in (answers.numbers, *(answers.bounds or ()))
            ]
            truth = np.append(before[:, output], self.truth[-self.horizon :, output])
            lost = np.append(np.isnan(given[:, output]), np.zeros(self.horizon))
            bounds = (paths[1], paths[2]) if paths[1:] else None
            found.append(Stretch(self.marking.targets.names[output], clock, truth, paths[0], bounds, lost))
        return found
