"""Fit, predict and stream a generated table as wide as the SHIE-RCFT paper's larger grid, and record peak memory.

python benchmarks/wide_grid.py
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from recording import record
from scipy.signal import lfilter

import gapless

ROWS, LOADS, METERS, NODES = 4320, 7664, 1716, 8515


def make_grid():
    rng = np.random.default_rng(0)
    drivers = lfilter([0.2], [1, -0.98], rng.normal(size=(ROWS, 12)), axis=0).astype(np.float32)
    inputs = [f"power_{load}_{part}" for load in range(LOADS) for part in "pq"] + [f"meter_{n}" for n in range(METERS)]
    targets = [f"v_{node}_{part}" for node in range(NODES) for part in ("re", "im")]
    values = 1 + 0.01 * drivers @ rng.standard_normal((12, len(inputs) + len(targets)), np.float32)
    values[:, : len(inputs)] += 0.003 * rng.standard_normal((ROWS, len(inputs)), np.float32)
    times = pd.date_range("2024-01-01", periods=ROWS, freq="15min")
    return pd.DataFrame(values, index=times, columns=inputs + targets), inputs, targets


def main():
    table, inputs, targets = make_grid()
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        gapless.Estimator(targets).fit(table).save(path := Path(folder) / "grid.gapless")
        results = {"inputs": len(inputs), "outputs": len(targets), "fit_processor_s": time.process_time() - start}
        model = gapless.load(path)
    stream, readings = (
        model.stream(),
        [dict(zip(inputs, row, strict=True)) for row in table[inputs][:100].to_numpy().tolist()],
    )
    start = time.process_time()
    for reading in readings:
        stream.update(reading)
    results["update_ms"] = (time.process_time() - start) * 1000 / len(readings)
    error = (model.predict(table)[targets[:200]] - table[targets[:200]]).abs().mean() / table[targets[:200]].std()
    results["training_error_sd"] = float(error.mean())
    results["peak_gib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    record("wide_grid", results)


if __name__ == "__main__":
    main()
