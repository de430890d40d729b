"""From starting `gapless stream` to its first answer, next to importing torch and nothing else.

python benchmarks/startup.py
"""

import json
import subprocess
import sys
import time

import numpy as np
from deployed import model_file, parser, readings
from recording import record

import gapless


def first_line(arguments, text=""):
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdin=-1, stdout=-1, text=True) as process:
        process.stdin.write(text)
        process.stdin.flush()
        assert process.stdout.readline()
        return time.perf_counter() - began


def main():
    folder, runs = parser(__doc__).parse_args().models, {"import_torch": (["-c", "import torch; print(flush=True)"],)}
    for name in ("estimate", "forecast"):
        path = model_file(folder, name)
        reading = {"time": "2014-01-01T00:00:00", **readings(gapless.load(path), 1)[0]}
        runs[name] = ["-m", "gapless", "stream", "--model", path], json.dumps(reading) + "\n"
    medians = np.median([[first_line(*run) for run in runs.values()] for _ in range(5)], axis=0)
    record("startup", {"seconds": dict(zip(runs, medians, strict=True))})


if __name__ == "__main__":
    main()
