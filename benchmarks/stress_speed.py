"""Time a full default sweep of the room model through the command line, and its trials batched against one by one.

python benchmarks/stress_speed.py DATA_FOLDER [--model FILE]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from papers.data import room
from recording import record

import gapless


def timed(work):
    start = time.perf_counter()
    work()
    return round(time.perf_counter() - start, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="holds room.parquet")
    parser.add_argument("--model", type=Path, help="where the fitted model is kept between runs")
    args = parser.parse_args()
    case = room(args.folder)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = args.model or folder / "room.gapless"
        if not path.exists():
            gapless.Estimator(case.targets, **case.options).fit(case.train).save(path)
        case.test.to_csv(folder / "test.csv", index=False)
        command = [sys.executable, "-m", "gapless", "stress", folder / "test.csv", "--model", path]
        seconds = timed(lambda: subprocess.run([*command, "-o", folder / "report.html"], check=True))
        results = {
            "rows": len(case.test),
            "command_seconds": seconds,
            "command_megabytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
            "page_kilobytes": (folder / "report.html").stat().st_size // 1000,
        }
        model, stress, task = gapless.load(path), gapless.stress, gapless.Estimator(case.targets, **case.options)
    results["python_seconds"] = timed(lambda: stress(model, case.test))
    results["one_by_one_seconds"] = timed(lambda: stress(model.predict, case.test, task=task))
    record("stress_speed", results)


if __name__ == "__main__":
    main()
