"""`gapless demo`: fill, estimate and forecast a year of real weather, and write a stress report."""

from pathlib import Path

import numpy as np
import pandas as pd

import gapless
from gapless.demo import weather
from gapless.files import write

_TARGET = "jfk_temp"
_HOURS_AHEAD = 24


def run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table = weather()
    print(f"Hourly weather at New York's three airports in 2013: {len(table):,} rows, with real gaps.")
    write(table, folder / "weather.csv")
    _fill(table, folder)
    _estimate(table, folder)
    _forecast(table, folder)
    print(f"\nThe data, results and models are in {folder}. Open {folder / 'report.html'} in a browser.")


def _fill(table: pd.DataFrame, folder: Path) -> None:
    print(
        "\n1. Fill the past. To score it, we hide 200 more hours of temperature at JFK, in outages of 10.", flush=True
    )
    hidden = (table.index % 430 >= 200) & (table.index % 430 < 210)
    holed = table.assign(**{_TARGET: table[_TARGET].mask(hidden)})
    filled = gapless.Imputer().fit_transform(holed)
    write(filled, folder / "filled.csv")
    for name, guess in (("gapless", filled[_TARGET]), ("linear interpolation", holed[_TARGET].interpolate())):
        print(f"   {name:<24}off by {gapless.metrics.mae(table[_TARGET][hidden], guess[hidden]):.2f} °F")


def _estimate(table: pd.DataFrame, folder: Path) -> None:
    print(
        "\n2. Estimate the present: JFK's temperature from the other airports, as their sensors drop out.",
        flush=True,
    )
    unseen = np.asarray(table.index // 168 % 5 == 2)  # every fifth week
    model = gapless.Estimator(_TARGET, inputs=[name for name in table if name.startswith(("ewr", "lga"))])
    model.fit(table[~unseen]).save(folder / "estimator.gapless")
    report = gapless.stress(model, table[unseen], train=table[~unseen], trials=5)
    report.save(folder / "report.html")
    errors = report.curve("missing").pivot(index="level", columns="model", values="median")
    print("   missing   gapless   holding each sensor's last value, into a ridge regression")
    for rate in (0, 0.2, 0.4, 0.6, 0.8):
        ours, held = errors.loc[rate, [report.models[0], report.baselines[0]]]
        print(f"   {rate:>7.0%}   {ours:.2f} °F   {held:.2f} °F")


def _forecast(table: pd.DataFrame, folder: Path) -> None:
    print(f"\n3. Forecast the future: JFK's next {_HOURS_AHEAD} hours, with 40% of the history lost.", flush=True)
    sensors = table.columns[1:]
    sparse = table.assign(**table[sensors].mask(gapless.damage.sparsity((len(table), len(sensors)), 0.4)))
    split = len(table) * 9 // 10
    model = gapless.Forecaster(_HOURS_AHEAD, target=_TARGET).fit(sparse[:split])
    model.save(folder / "forecaster.gapless")
    truth = table.set_index("time")[_TARGET]
    errors = []
    for origin in range(split, len(table) - _HOURS_AHEAD, 17):
        forecast = model.predict(sparse[:origin])
        happened = truth.reindex(forecast["time"])
        guesses = (forecast[_TARGET], sparse[_TARGET][:origin].dropna().iloc[-1])
        errors.append([gapless.metrics.mae(happened, guess) for guess in guesses])
    for name, error in zip(("gapless", "holding the last value"), np.mean(errors, axis=0), strict=True):
        print(f"   {name:<24}off by {error:.2f} °F")
    write(model.predict(sparse), folder / "forecast.csv")
