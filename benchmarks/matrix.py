"""Time every command on tables of many shapes, varying one thing at a time.

python benchmarks/matrix.py [--shapes NAME ...] [--paths NAME ...]

Each command runs once, in a fresh process on one thread, with default settings. `command` is the processor time of the
whole process and `python` the part of it spent inside the library call that a Python user would make.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from gapless.files import write

BASE = {"rows": 2000, "channels": 10, "series": 1, "missing": 0.2}
SHAPES = {
    "200 rows": {"rows": 200},
    "2,000 rows": {},
    "200,000 rows": {"rows": 200_000},
    "2,000,000 rows": {"rows": 2_000_000},
    "1 channel": {"channels": 1},
    "100 channels": {"channels": 100},
    "1,000 channels": {"channels": 1000},
    "10,000 series": {"rows": 200_000, "series": 10_000},
    "90% missing": {"missing": 0.9},
}
# name -> (the command, the library call inside it)
PATHS = {
    "inspect": ("inspect data.csv", "gapless.report.inspection:inspect"),
    "fill": ("fill data.csv -o out.csv", "gapless.tasks.imputer:fill_with_record"),
    "fit estimate": ("fit estimate data.csv --target y -o estimate.gapless", "gapless:Estimator.fit"),
    "estimate": ("estimate data.csv --model estimate.gapless -o out.csv", "gapless:Estimator.predict"),
    "stream": ("stream --model estimate.gapless", "gapless.runtime.stream:Tracker.commit"),
    "stress": ("stress other.csv --model estimate.gapless --trials 3 -o out.html", "gapless.report.stress:stress"),
    "export": ("export estimate.gapless -o out.onnx", "gapless.serve.onnx_file:export"),
    "serve": ("serve estimate.gapless --port 0 --max-body 1000000000", "gapless.serve.tables:answer_table"),
    "fit classify": (
        "fit classify parts.csv --series part --target y -o classify.gapless",
        "gapless:SeriesClassifier.fit",
    ),
    "classify": ("classify parts.csv --model classify.gapless -o out.csv", "gapless:SeriesClassifier.predict"),
    "fit forecast": ("fit forecast data.csv --horizon 6 -o forecast.gapless", "gapless:Forecaster.fit"),
    "forecast": ("forecast data.csv --model forecast.gapless -o out.csv", "gapless:Forecaster.predict"),
}
MOST_STREAMED = 20_000  # rows; a stream's cost per row does not depend on how many came before
MOST_POSTED = 200_000
TIMED = """
import atexit, functools, importlib, json, resource, signal, sys, time
spent = {}
def time_calls(key, target):
    module, _, path = target.partition(":")
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, importlib.import_module(module))
    call = getattr(owner, name)
    def timed(*args, **keywords):
        start = time.process_time()
        try:
            return call(*args, **keywords)
        finally:
            spent[key] = spent.get(key, 0) + time.process_time() - start
    setattr(owner, name, timed)
@atexit.register
def report():
    peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
    json.dump({**spent, "command": time.process_time(), "peak_mib": peak}, open("timing.json", "w"))
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
time_calls("python", sys.argv[1])
if sys.argv[2] == "inspect":
    time_calls("read", "gapless.files:read_source")
from gapless.cli import main
sys.exit(main(sys.argv[2:]))
"""


def make_table(rows, channels, series, missing, seed):
    """Mixtures of three slow signals and a daily cycle, with noise; `y` is a further, non-linear one."""
    rng, mixing = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(4, channels))
    step = np.arange(rows) % (rows // series)
    hidden = np.column_stack(
        [lfilter([0.2], [1, -0.98], rng.normal(size=(rows, 3)), axis=0), np.sin(step * np.pi / 48)]
    )
    values = (50 + 5 * (hidden @ mixing + rng.normal(0, 0.2, (rows, channels)))).round(2)
    values[rng.random(values.shape) < missing] = np.nan
    table = pd.DataFrame(values).add_prefix("sensor_").assign(y=(np.tanh(hidden[:, 0]) + hidden[:, 1]).round(3))
    table.insert(0, "time", pd.Timestamp(1900 + 100 * seed, 1, 1) + pd.to_timedelta(step * 15, unit="min"))
    return table.assign(series=np.arange(rows) // (rows // series)) if series > 1 else table


def write_files(folder, shape):
    table = make_table(**shape, seed=0)
    write(table, folder / "data.csv")
    write(table[:MOST_STREAMED], folder / "live.csv")
    write(table[:MOST_POSTED], folder / "posted.csv")
    write(make_table(**shape, seed=1), folder / "other.csv")
    part = table.pop("series") if shape["series"] > 1 else table.index * 20 // len(table)
    level = table.y.groupby(part).transform("mean")
    write(table.assign(part=part, y=(level > level.median()).astype(int)), folder / "parts.csv")


def post_table(server, folder):
    address = next(found for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))[0]
    request = urllib.request.Request(
        f"{address}/estimate", (folder / "posted.csv").read_bytes(), {"Content-Type": "text/csv"}
    )
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=600).read()
    finally:
        server.terminate()


def measure(path, folder):
    command, call = PATHS[path]
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with (folder / "live.csv").open() as live:
        process = subprocess.Popen(
            [sys.executable, "-c", TIMED, call, *command.split()],
            cwd=folder, env=one_thread, stdin=live, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
        )  # fmt: skip
        if path == "serve":
            post_table(process, folder)
        complaints = process.communicate()[1]
    if process.returncode:
        return {"failed": complaints.strip().splitlines()[-1]}
    return {key: round(value, 3) for key, value in json.loads((folder / "timing.json").read_text()).items()}


def as_markdown(results):
    """Seconds in Python / seconds as a command (peak MiB)."""

    def cell(found):
        return "{python:.3g} / {command:.3g} ({peak_mib:.0f})".format(**found) if "python" in found else ""

    shapes = [shape for shape in SHAPES if shape in results]
    reads = [f"{results[shape].get('inspect', {}).get('read', np.nan):.3g}" for shape in shapes]
    rows = [["", *shapes], ["---"] * (len(shapes) + 1), ["read", *reads]]
    rows += [[path, *(cell(results[shape].get(path, {})) for shape in shapes)] for path in PATHS]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=SHAPES, metavar="NAME")
    parser.add_argument(
        "--paths", nargs="*", choices=PATHS, default=PATHS, metavar="NAME", help="with the fits they need"
    )
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "matrix.json")
    args = parser.parse_args()

    def saved():
        return json.loads(args.output.read_text()) if args.output.exists() else {}

    for shape in args.shapes:
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), BASE | SHAPES[shape])
            for path in args.paths:
                found, results = measure(path, Path(folder)), saved()
                results.setdefault(shape, {})[path] = found
                args.output.write_text(json.dumps(results, indent=1) + "\n")
                print(time.strftime("%X"), shape, path, found, file=sys.stderr, flush=True)
    print(as_markdown(saved()))


if __name__ == "__main__":
    main()
