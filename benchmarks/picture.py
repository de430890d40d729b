"""Draw the README's picture from the demo's weather, on default settings.

python benchmarks/picture.py
"""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import gapless

NAME, HOURS = "jfk_temp", 120
INK, BLUE, GREY = "#1c2330", "#1565c0", "#9aa3b2"


def fill(table, shown):
    hidden = shown[40:76]
    answer = gapless.Imputer(intervals=True).fit_transform(table.assign(**{NAME: table[NAME].drop(hidden)}))
    return "Fill a 36-hour outage", table[NAME][shown].drop(hidden), answer.loc[hidden]


def estimate(table, shown):
    others = [name for name in table if name.startswith(("ewr", "lga"))]
    model = gapless.Estimator(NAME, inputs=others).fit(table[: shown[0]])
    live = table.assign(**table[others].mask(gapless.damage.bursts(table[others].shape, 0.5, 0)))
    return "Estimate it from other airports, 50% lost", table[NAME][:0], model.predict(live).loc[shown]


def forecast(table, shown):
    sensors, ahead = table.columns[1:], shown[-24:]
    history = table.assign(**table[sensors].mask(gapless.damage.sparsity(table[sensors].shape, 0.4)))[: ahead[0]]
    answer = gapless.Forecaster(24, target=NAME).fit(history).predict(history)
    return "Forecast a day, 40% lost", history[NAME][shown[0] :], answer.set_axis(ahead)


def main():
    table = gapless.demo.weather()
    shown = table.index[np.searchsorted(table["time"], np.datetime64("2013-09-02")) :][:HOURS]
    time = table["time"]
    with rc_context({"date.converter": "concise", "axes.spines.top": False, "axes.spines.right": False}):
        picture = Figure(figsize=(12, 3), layout="constrained")
        for axes, verb in zip(picture.subplots(1, 3, sharey=True), (fill, estimate, forecast), strict=True):
            title, given, answer = verb(table, shown)
            axes.plot(time[shown], table[NAME][shown], color=GREY, linewidth=1, label="truth")
            axes.plot(time[given.index], given, ".", color=INK, markersize=4, label="given")
            axes.plot(time[answer.index], answer[NAME], color=BLUE, label="gapless")
            bounds = answer[f"{NAME}_lower"], answer[f"{NAME}_upper"]
            axes.fill_between(time[answer.index], *bounds, color=BLUE, alpha=0.2, linewidth=0, label="90% interval")
            axes.set_title(title, loc="left")
        picture.axes[0].set_ylabel("°F at JFK")
        picture.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
        picture.savefig(Path(__file__).parents[1] / "docs" / "verbs.png", dpi=110)


if __name__ == "__main__":
    main()
