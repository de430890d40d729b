"""Forecast latency against Chronos-2 and against the look-back, and the cost of fitting large and small tables.

python benchmarks/forecast_speed.py DATA_FOLDER peer|lookback|SHAPE [--models FOLDER]

`peer` needs chronos-forecasting. With `--models`, fitted models are kept there and reused, so that the timing can
be run apart from the fitting.
"""

import argparse
import resource
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from recording import record

import gapless
from gapless.runtime.forecast_config import METHODS

SHAPES = {  # rows in each series, channels, series, share missing, horizon
    "wide": (26_000, 321, 1, 0.1, 96),
    "small": (200, 1, 1, 0.1, 24),
    "long": (2_000_000, 4, 1, 0.1, 96),
    "many": (60, 3, 10_000, 0.1, 12),
    "widest": (2_000, 1000, 1, 0.1, 24),
    "sparse": (26_000, 10, 1, 0.9, 96),
}


def holed(table, rate):
    sensors = table.columns.drop("time")
    return table.assign(**table[sensors].mask(gapless.damage.sparsity(table[sensors].shape, rate)))


def fitted(folder, name, table, **keywords):
    path = folder / f"{name}.gapless"
    if not path.exists():
        gapless.Forecaster(96, **keywords).fit(table[:21_024]).save(path)
    return gapless.load(path)


def median_ms(call, table, lookback, count):
    histories = [table[end - lookback : end] for end in np.linspace(22_000, 26_000, count + 1).astype(int)]
    seconds = []
    for history in histories:
        start = time.perf_counter()
        call(history)
        seconds.append(time.perf_counter() - start)
    return round(1000 * float(np.median(seconds[1:])), 2)


def against_peer(table, folder):
    import torch
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")

    def chronos(history):
        context = torch.tensor(history.drop(columns="time").to_numpy("float32").T)[None]
        return pipeline.predict_quantiles(context, prediction_length=96)

    model, results = fitted(folder, "auto", table), {}
    for rate in (0, 0.4, 0.8):
        ours, theirs = (
            median_ms(call, holed(table, rate), 512, n) for call, n in ((model.predict, 100), (chronos, 10))
        )
        results[f"missing {rate}"] = {"gapless_ms": ours, "chronos2_ms": theirs, "ratio": round(theirs / ours, 1)}
    return results


def against_lookback(table, folder):
    """Latency does not depend on the weights, so the networks are trained only briefly and all of them are run."""
    results, table = {}, holed(table, 0.4)
    for method in ("auto", "tcf"):
        for lookback in (512, 2048):
            config = replace(METHODS[method], steps=20)
            model = fitted(folder, f"{method}-{lookback}", table, method=config, lookback=lookback)
            milliseconds = median_ms(model.predict, table, lookback, 100)
            tracemalloc.start()
            model.predict(table[-lookback:])
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            results[f"{method} {lookback}"] = {"ms": milliseconds, "numpy_peak_mib": round(peak / 2**20, 2)}
    return results


def at_shape(table, rows, channels, series, missing, horizon):
    """Each channel mixes two of the real meters, shifted by whole weeks."""
    rng, meters = np.random.default_rng(0), table.drop(columns="time").to_numpy()[: 168 * 156]
    meters, values = meters / meters.std(0), np.empty((rows * series, channels))
    for column in values.T:
        column[:] = sum(
            np.resize(np.roll(meter, 168 * rng.integers(156)), len(column)) for meter in rng.choice(meters.T, 2)
        )
        column[rng.random(len(column)) < missing] = np.nan
    made = pd.DataFrame(values, copy=False).add_prefix("meter")
    made["time"] = np.tile(pd.date_range("1990-01-01", periods=rows, freq="h"), series)
    if series > 1:
        made["site"] = np.arange(series).repeat(rows)
    start = time.process_time()
    model = gapless.Forecaster(horizon, series="site" if series > 1 else None).fit(made)
    fitted_at = time.process_time()
    model.predict(made)
    return {
        "rows_channels_series": [rows * series, channels, series],
        "fit_cpu_seconds": round(fitted_at - start, 2),
        "predict_cpu_seconds": round(time.process_time() - fitted_at, 3),
        "peak_gib": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["peer", "lookback", *SHAPES], help="one a process, for its peak memory")
    parser.add_argument("--models", type=Path)
    args = parser.parse_args()
    table = pd.read_parquet(args.data / "electricity.parquet")
    with tempfile.TemporaryDirectory() as scratch:
        if args.part in SHAPES:
            result = at_shape(table, *SHAPES[args.part])
        else:
            result = (against_peer if args.part == "peer" else against_lookback)(table, args.models or Path(scratch))
    record("forecast_speed", {args.part: result})


if __name__ == "__main__":
    main()
