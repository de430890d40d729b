"""Forecast errors and interval coverage on the yardstick's cases, and on unseen intensive-care patients.

python benchmarks/forecast_accuracy.py DATA [--method auto] [--only ett,icu]
"""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
from recording import record
from yardstick import cases
from yardstick.cases import CASES

import gapless

VITALS = ["HR", "SysABP", "DiasABP", "MAP", "RespRate", "Temp"]


class Recorder:
    """The yardstick's own calls, with the intervals kept."""

    def __init__(self, method):
        self.method, self.forecasts = method, []

    def forecaster(self, train, horizon):
        start = time.process_time()
        self.model = gapless.Forecaster(horizon, method=self.method).fit(train)
        self.fit_seconds = time.process_time() - start
        return self.predict

    def predict(self, history):
        self.forecasts.append(self.model.predict(history))
        return self.forecasts[-1][self.model.engine_.targets]


def coverage(truth, forecast, names):
    bounds = (forecast[[name + end for name in names]].to_numpy() for end in ("_lower", "_upper"))
    return gapless.metrics.coverage(truth[names].to_numpy(float), *bounds)


def yardstick_case(case, method):
    tool = Recorder(method)
    score = case.run(tool, np.random.default_rng(0), lambda phase: nullcontext())["score"]
    forecast, model = pd.concat(tool.forecasts), tool.model
    result = {
        "mse": score,
        "coverage": coverage(case.table.set_index("time").loc[forecast.time], forecast, model.engine_.targets),
        "fit_cpu_seconds": tool.fit_seconds,
        "shares": model.engine_.shares,
    }
    if not case.rate:
        result["backtest"] = model.backtest(case.table, sparsity=[0, 0.4, 0.8]).to_dict("records")
    return result


def intensive_care(method):
    """Train on set a. For set b, forecast hours 37 to 48 from the first 36."""
    table = cases.load("icu")
    train, test = (table[table.part == part].drop(columns=["died", "part"]) for part in "ab")
    start = time.process_time()
    model = gapless.Forecaster(12, target=VITALS, series="series", method=method).fit(train)
    seconds = time.process_time() - start
    history, truth = test.groupby("series").head(36), test.groupby("series").tail(12)
    forecast, past = model.predict(history), history.groupby("series", sort=False)[VITALS]

    def error(guess):
        guess = guess.fillna(train[VITALS].mean()).to_numpy().reshape(past.ngroups, -1, len(VITALS))
        errors = guess - truth[VITALS].to_numpy().reshape(past.ngroups, 12, -1)
        return np.nanmean(np.square(errors / train[VITALS].std().to_numpy()))

    return {
        "mse": error(forecast[VITALS]),
        "last_value_mse": error(past.last()),
        "own_mean_mse": error(past.mean()),
        "coverage": coverage(truth, forecast, VITALS),
        "fit_cpu_seconds": seconds,
        "shares": model.engine_.shares,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--only", default="", help="parts of case names, with commas between")
    args = parser.parse_args()
    cases.DATA = args.data
    for name in [*(name for name in CASES if name.startswith("forecast/")), "forecast/icu"]:
        if any(part in name for part in args.only.split(",")):
            result = yardstick_case(CASES[name](), args.method) if name in CASES else intensive_care(args.method)
            record("forecast_accuracy", {f"{name} {args.method}": result})


if __name__ == "__main__":
    main()
