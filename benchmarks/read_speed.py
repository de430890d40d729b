"""Time `gapless.read` against `pandas.read_csv(engine="pyarrow")` on a large clean CSV and on a small one.

python benchmarks/read_speed.py [--megabytes 1000] [--sensors 20] [--repeats 3]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from gapless.files import write

READERS = {
    "pandas": "import pandas; read = lambda path: pandas.read_csv(path, engine='pyarrow')",
    "gapless": "from gapless import read",
}
TIMED = """
import json, resource, sys, time
{setup}
start = time.perf_counter()
rows = len(read(sys.argv[1]))
print(json.dumps([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, rows]))
"""


def make_file(path, rows, sensors):
    rng = np.random.default_rng(0)
    columns = {"time": pd.date_range("2024-01-01", periods=rows, freq="1s")}
    for at in range(sensors):
        values = rng.normal(10.0 ** (at % 4), 10.0 ** (at % 4 - 1), rows).round(3)
        columns[f"sensor_{at}"] = np.where(rng.random(rows) < 0.02, np.nan, values)
    write(pd.DataFrame(columns, copy=False), path)


def measure(path, repeats):
    """Each run is a fresh process, and the readers take turns. The best run of each counts."""
    runs = {name: [] for name in READERS}
    for _ in range(repeats):
        for name, setup in READERS.items():
            start = time.perf_counter()
            printed = subprocess.check_output([sys.executable, "-c", TIMED.format(setup=setup), path])
            runs[name].append([*json.loads(printed), time.perf_counter() - start])
    keys = ("seconds", "peak_gib", "rows", "seconds_with_start_up")
    return {name: dict(zip(keys, np.min(found, axis=0).round(3).tolist(), strict=True)) for name, found in runs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--sensors", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "read_speed.json")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "readings.csv"
        make_file(path, 1000, args.sensors)
        small = measure(path, 3 * args.repeats)
        make_file(path, args.megabytes * 10**9 // path.stat().st_size, args.sensors)
        size, large = path.stat().st_size, measure(path, args.repeats)
    ratio = round(large["gapless"]["seconds"] / large["pandas"]["seconds"], 2)
    result = {
        "cores": os.cpu_count(),
        "sensors": args.sensors,
        "bytes": size,
        "ratio": ratio,
        "large": large,
        "small": small,
    }
    args.output.write_text(json.dumps(result, indent=2) + "\n")
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
