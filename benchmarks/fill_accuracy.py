"""Error and interval coverage on the yardstick's fill cases, and the scores of its repair cases.

python benchmarks/fill_accuracy.py DATA [PATTERN ...] [--seed 0]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from recording import record
from yardstick import cases
from yardstick.__main__ import measure
from yardstick.cases import CASES, sensors, with_values

from gapless import Imputer
from gapless.linear.segments import gap_lengths


def measure_fill(case, seed):
    columns, series = sensors(case.table), "series" if "series" in case.table else None
    truth = case.table[columns].to_numpy(float)
    hidden = case.pattern(truth.shape, case.rate, np.random.default_rng(seed)) & ~np.isnan(truth)
    damaged, spread = with_values(case.table, columns, np.where(hidden, np.nan, truth)), np.nanstd(truth, axis=0)
    row = {}
    for method in ("linear", "auto"):
        start = time.process_time()
        filled = Imputer(time="time", series=series, method=method, intervals=True).fit_transform(damaged)
        row[f"{method}_processor_s"] = time.process_time() - start
        value, lower, upper = (filled[[c + end for c in columns]].to_numpy(float) for end in ("", "_lower", "_upper"))
        row[method] = (np.abs(value - truth) / spread)[hidden].mean()
        row[f"{method}_covered"] = ((lower <= truth) & (truth <= upper))[hidden].mean()
    gap = gap_lengths(damaged[columns].notna().to_numpy(), np.array([0, len(truth)]))
    for name, shortest, longest in (("1-2", 1, 2), ("3-16", 3, 16), ("17+", 17, np.inf)):
        if (cells := hidden & (gap >= shortest) & (gap <= longest)).sum() >= 100:
            row[f"width_{name}"] = ((upper - lower) / spread)[cells].mean()
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("patterns", nargs="*", default=["fill/", "repair/"])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cases.DATA = args.data
    for name in (name for name in CASES if any(pattern in name for pattern in args.patterns)):
        case = CASES[name]()
        row = measure_fill(case, args.seed) if name.startswith("fill") else measure(case, "product", args.seed)
        record("fill_accuracy", {name: row | {"seed": args.seed}})


if __name__ == "__main__":
    main()
