"""Score a tool on the cases: python -m benchmarks.yardstick DATA [PATTERN ...] [--tool NAME] [--seed N] [--check]."""

import argparse
import importlib
import json
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from . import cases
from .cases import CASES

HERE = Path(__file__).parent


def measure(case, tool_name, seed):
    seconds = Counter()

    @contextmanager
    def clock(phase):
        start = time.perf_counter()
        yield
        seconds[f"{phase}_s"] += time.perf_counter() - start

    module, _, variant = tool_name.partition(":")
    tool = importlib.import_module(f"{__package__}.tools.{module}").Tool(variant)
    result = case.run(tool, np.random.default_rng(seed), clock)
    return {key: np.round(value, 4).tolist() for key, value in {**result, **seconds}.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that prepare.py writes")
    parser.add_argument("patterns", nargs="*", default=[""], help="parts of case names")
    parser.add_argument("--tool", default="product", help="module in tools/, then :VARIANT")
    parser.add_argument("--seed", type=int, default=0, help="of the damage; targets.json is for seed 0")
    parser.add_argument("--check", action="store_true", help="exit 1 where a score is over its target")
    args = parser.parse_args()
    cases.DATA = args.data
    names = [name for name in CASES if any(pattern in name for pattern in args.patterns)]
    if not names:
        parser.error(f"no such case; there are: {', '.join(CASES)}")
    short = []
    for name in names:
        result = measure(CASES[name](), args.tool, args.seed)
        print(json.dumps({"case": name, "tool": args.tool, **result}), flush=True)
        if args.check and result["score"] > (target := json.loads((HERE / "targets.json").read_text())[name]):
            short.append(f"{name} {result['score']} > {target}")
    if short:
        sys.exit("over target: " + "; ".join(short))


if __name__ == "__main__":
    main()
