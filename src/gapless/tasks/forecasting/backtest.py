"""Rolling-origin backtests, under the TCF paper's sparsity protocol."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gapless import damage, metrics
from gapless.errors import GaplessError
from gapless.linear.forecast_history import thinned
from gapless.linear.segments import Array
from gapless.runtime.forecast import ForecastEngine
from gapless.table.readings import Readings
from gapless.tasks.forecasting.tables import cut_lookbacks, grid


def training_ends(readings: Readings) -> dict[str, int]:
    """Each series' last time, by name."""
    names = readings.series_names[readings.series_of_segment]
    return dict(zip(map(str, names), readings.clock[readings.starts[1:] - 1].tolist(), strict=True))


def unseen_slots(readings: Readings, ends: dict[str, int]) -> Array:
    """Whether each slot lies past all that the model learned from its series."""
    last = np.array([ends.get(str(name), np.iinfo(np.int64).min) for name in readings.series_names])
    return readings.clock > last[readings.series_of_segment[readings.segment_of_slot]]


def run_backtest(
    frame: pd.DataFrame,
    engine: ForecastEngine,
    ends: dict[str, int],
    count: int,
    rates: Iterable[float],
    block: int | None,
    seed: int,
) -> pd.DataFrame:
    schema, layout = engine.schema, engine.layout
    readings, track = grid(frame, engine)
    ticks, slots = layout.horizon * schema.patch, np.arange(len(readings.clock))
    first, last = track.limits
    usable = (slots + ticks <= last) & np.roll(unseen_slots(readings, ends), -1)
    if not usable.any() or count < 1:
        raise GaplessError(
            f"a backtest needs an origin followed by {ticks:,} steps that the model was not trained on; "
            "give it later rows"
        )
    history = np.minimum(slots - first + 1, layout.lookback * schema.patch)
    origins = thinned(np.flatnonzero(usable & (history >= np.median(history[usable]))), count)

    values, clock = cut_lookbacks(readings, track, origins, engine)
    ahead = track.cut(readings.values, origins, np.arange(1, ticks + 1))
    truth = layout.coarsen(layout.plausible(ahead)[..., layout.targets], layout.targets, schema.patch)
    if np.isnan(truth).all():
        raise GaplessError("the backtest's horizons hold no reading of any target; give it rows that do")
    standard = layout.standard(truth, layout.targets).astype(float)
    scores = []
    for rate in rates:
        lookbacks = values.copy()
        hidden = damage.sparsity((*values.shape[:2], len(layout.sensors)), rate, seed, block)
        lookbacks[..., layout.sensors] = np.where(hidden, np.nan, values[..., layout.sensors])
        forecast = engine.forecast(lookbacks, clock, ahead[..., layout.known])
        guess = np.where(
            np.isnan(truth),
            layout.standard(forecast.value, layout.targets),
            standard - layout.errors(truth, forecast.value),
        )
        bounds = [layout.errors(path, forecast.value) for path in (truth, forecast.lower, forecast.upper)]
        held = layout.errors(truth, layout.last_values(lookbacks[..., layout.targets]))
        scores.append(
            {
                "sparsity": rate,
                "mse": metrics.mse(standard, guess),
                "mae": metrics.mae(standard, guess),
                "dtw": metrics.dtw(standard, guess),
                "stability": metrics.stability_index(standard, guess) if layout.horizon > 1 else 0.0,
                "coverage": metrics.coverage(*bounds),
                "last_value_mse": np.nanmean(np.square(held)),
                "origins": len(origins),
            }
        )
    return pd.DataFrame(scores)
