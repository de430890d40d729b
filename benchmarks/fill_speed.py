"""Filling against its peers, side by side, and its growth with the number of rows.

python benchmarks/fill_speed.py peers DATA CASE TOOL ... [--budget SECONDS]
python benchmarks/fill_speed.py rows COUNT ...

Each measurement has a fresh process. A tool that is still running when the budget for the whole command is spent
is stopped, and its time is then a lower bound.
"""

import argparse
import multiprocessing
import resource
import time
from importlib import import_module
from pathlib import Path

from recording import record


def score(pipe, folder, name, tool):
    from yardstick import cases
    from yardstick.__main__ import measure

    cases.DATA = Path(folder)
    case = cases.CASES[name]()
    import_module(f"yardstick.tools.{tool.partition(':')[0]}")  # the yardstick does not time a peer's imports
    pipe.send("ready")
    pipe.send(measure(case, tool, 0))


def fill_rows(pipe, rows, channels=20):
    import numpy as np
    import pandas as pd
    from scipy.signal import lfilter

    import gapless

    rng, table = np.random.default_rng(0), pd.DataFrame({"time": pd.date_range("2020", periods=rows, freq="15min")})
    shared = lfilter([0.2], [1, -0.98], rng.standard_normal((3, rows))) + np.sin(np.arange(rows) * np.pi / 48)
    for channel in range(channels):
        values = rng.standard_normal(3) @ shared + 0.2 * rng.standard_normal(rows)
        table[f"s{channel}"] = np.where(rng.random(rows) < 0.2, np.nan, values)
    pipe.send("ready")
    start = time.process_time()
    assert gapless.fill(table).notna().all(axis=None)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    pipe.send({"processor_s": round(time.process_time() - start, 1), "peak_gb": round(peak, 2)})


def apart(work, arguments, deadline):
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=work, args=(theirs, *arguments))
    process.start()
    theirs.close()
    ours.recv()
    start = time.monotonic()
    result = ours.recv() if ours.poll(deadline - start) else {"stopped_after_s": round(time.monotonic() - start, 1)}
    process.kill()
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["peers", "rows"])
    parser.add_argument("words", nargs="+")
    parser.add_argument("--budget", type=float, default=3600)
    args = parser.parse_args()
    if args.kind == "peers":
        folder, case, *tools = args.words
        jobs = {f"{case} {tool}": (score, (folder, case, tool)) for tool in tools}
    else:
        jobs = {f"{int(rows):,} rows x 20": (fill_rows, (int(rows),)) for rows in args.words}
    deadline = time.monotonic() + args.budget
    for name, job in jobs.items():
        record("fill_speed", {name: apart(*job, deadline)})


if __name__ == "__main__":
    main()
