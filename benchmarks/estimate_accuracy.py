"""The estimator's interval coverage on the yardstick's cases, and its live repair on the room data.

python benchmarks/estimate_accuracy.py DATA
"""

import argparse
from pathlib import Path

import numpy as np
from recording import record
from yardstick import cases

import gapless


def coverage(case):
    model, rng, found = gapless.Estimator(case.targets, **case.options).fit(case.train), np.random.default_rng(0), {}
    for rate in (0, 0.3, 0.7):
        answers = model.predict(case.degraded(case.test.drop(columns=case.targets), rate, rng))
        bounds = (answers[[name + end for name in case.targets]] for end in ("_lower", "_upper"))
        found[rate] = gapless.metrics.coverage(case.test[case.targets], *bounds)
    return found


def live_repair(case):
    """Errors in standard deviations on the cells that are lost or corrupt, at 40% missing."""
    model = gapless.Estimator(case.targets, repair=True, **case.options).fit(case.train)
    truth, unlabelled = case.test[case.inputs], case.test.drop(columns=case.targets)
    given = case.degraded(unlabelled, 0.4, np.random.default_rng(0))
    cleaned = model.predict(given)[[f"{name}_clean" for name in truth]].set_axis(truth.columns, axis=1)
    readings, spread = given[case.inputs], truth.std()
    lost = readings.isna()
    spoiled = lost | ((readings - truth).abs() > 0.1 * spread)
    guesses = {"repair": cleaned, "last_value": readings.ffill().fillna(case.train[case.inputs].mean())}
    found = {
        f"{name}_{kind}": ((guess - truth).abs() / spread).to_numpy()[cells].mean()
        for name, guess in guesses.items()
        for kind, cells in (("lost_or_corrupt", spoiled), ("lost", lost))
    }
    return found | {"clean_readings_flagged": model.predict(unlabelled).filter(like="_fault").to_numpy().mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    cases.DATA = parser.parse_args().data
    figures = {"coverage": {"air": coverage(cases.air()), "grid": coverage(cases.grid())}}
    record("estimate_accuracy", figures | {"live_repair": live_repair(cases.room())})


if __name__ == "__main__":
    main()
