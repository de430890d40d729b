"""The cases. Every score is an error: lower is better."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

from . import damage

DATA = Path("data")  # each command sets this from its arguments
RATES = np.linspace(0, 0.75, 6)
LOOKBACK = 512


def load(name):
    if name == "ett":
        return pd.read_csv(DATA / "ETTh1.csv.gz", parse_dates=["date"]).rename(columns={"date": "time"})
    return pd.read_parquet(DATA / f"{name}.parquet")


def sensors(table, besides=()):
    return [c for c in table if c not in ("time", "series", *besides)]


def with_values(table, columns, values):
    new = pd.DataFrame(values, index=table.index, columns=columns)
    return pd.concat([table.drop(columns=columns), new], axis=1)[list(table)]


def finite(values):
    values = np.asarray(values, float)
    assert np.isfinite(values).all(), "the tool returned missing or infinite values"
    return values


@dataclass
class Fill:
    """The tool gets one damaged table and nothing else. MAE on the hidden cells, in standard deviations."""

    table: pd.DataFrame
    pattern: object
    rate: float

    def run(self, tool, rng, clock):
        columns = sensors(self.table)
        truth = self.table[columns].to_numpy(float)
        hidden = self.pattern(truth.shape, self.rate, rng) & ~np.isnan(truth)
        damaged = with_values(self.table, columns, np.where(hidden, np.nan, truth))
        with clock("fit"):
            filled = tool.fill(damaged)
        error = (filled[columns].to_numpy(float) - truth) / np.nanstd(truth, axis=0)
        return {"score": np.abs(finite(error[hidden])).mean()}


@dataclass
class Repair:
    """Unflagged faults in `columns`; a changed cell counts as a flag. The score is 1 - F1 over all sensors."""

    table: pd.DataFrame
    columns: list

    def run(self, tool, rng, clock):
        faulty = with_values(self.table, self.columns, damage.faults(self.table[self.columns].to_numpy(float), rng))
        with clock("fit"):
            repaired = tool.repair(faulty)
        clean, given, out = (t[sensors(self.table)].to_numpy(float) for t in (self.table, faulty, repaired))
        seen = ~np.isnan(given)
        bad, flagged = given[seen] != clean[seen], out[seen] != given[seen]
        return {"score": 1 - f1_score(bad, flagged), "false_alarms": flagged[~bad].mean()}


@dataclass
class Estimate:
    """Train on undamaged rows, estimate causally on held-out rows or people. MR-AUC(0.75) of `error`."""

    train: pd.DataFrame
    test: pd.DataFrame
    targets: list
    error: object
    options: dict = field(default_factory=dict)  # what a user would say: classes, step, groups
    rows_per_step: int = 1

    @property
    def inputs(self):
        return sensors(self.train, self.targets)

    def degraded(self, table, rate, rng):
        channel_of = pd.factorize(pd.Series([re.sub(r"_[pqxyz]$", "", c) for c in self.inputs]))[0]
        width = 11 if self.rows_per_step == 1 else 2 * self.rows_per_step + 1
        values = damage.degrade(table[self.inputs].to_numpy(float), rate, rng, channel_of, width)
        return with_values(table, self.inputs, values)

    def run(self, tool, rng, clock):
        with clock("fit"):
            predict = tool.estimator(self)
        row = self.test.groupby("series").cumcount() if "series" in self.test else np.arange(len(self.test))
        scored = (
            np.asarray((row + 1) % self.rows_per_step == 0) & self.test[self.targets].notna().all(axis=1).to_numpy()
        )
        curve = []
        for rate in RATES:
            table = self.degraded(self.test.drop(columns=self.targets), rate, rng)
            with clock("predict"):
                estimate = predict(table)
            curve.append(self.error(self.test[self.targets][scored], estimate[self.targets][scored]))
        self.check_causal(predict, table, estimate)
        return {"score": np.trapezoid(curve, RATES) / RATES[-1], "curve": curve}

    def check_causal(self, predict, table, estimate):
        """Cutting the table short, in the middle of a step, must not change the rows before the cut."""
        cut = min(len(table) // 2, 5000) + 7
        early, whole = (e.select_dtypes("number")[:cut].to_numpy(float) for e in (predict(table[:cut]), estimate))
        assert np.allclose(early, whole, rtol=1e-4, atol=1e-3 * whole.std(axis=0) + 1e-5), (
            "later rows change earlier estimates"
        )


@dataclass
class Classify(Estimate):
    """One label per series, folds that share no person. MR-AUC(0.75) of 1 - AUROC."""

    folds: object = None

    def run(self, tool, rng, clock):
        curves = []
        for held in self.folds:
            train, test = self.train[~held], self.train[held]
            with clock("fit"):
                predict = tool.classifier(self, train.reset_index(drop=True))
            truth = test.groupby("series")[self.targets[0]].first()
            curves.append([])
            for rate in RATES:
                table = self.degraded(test.drop(columns=self.targets).reset_index(drop=True), rate, rng)
                with clock("predict"):
                    chance = predict(table)
                curves[-1].append(1 - roc_auc_score(truth, finite(chance[truth.index])))
        curve = np.mean(curves, axis=0)
        return {"score": np.trapezoid(curve, RATES) / RATES[-1], "curve": list(curve)}


@dataclass
class Forecast:
    """Training rows and look-back are equally sparse. MSE in training standard deviations, over 100 origins."""

    table: pd.DataFrame
    split: int
    horizon: int
    rate: float

    def run(self, tool, rng, clock):
        columns = sensors(self.table)
        truth = self.table[columns].to_numpy(float)
        sparse = with_values(self.table, columns, np.where(damage.mixed(truth.shape, self.rate, rng), np.nan, truth))
        with clock("fit"):
            predict = tool.forecaster(sparse[: self.split], self.horizon)
        errors = []
        for origin in np.linspace(self.split, len(truth) - self.horizon, 100).astype(int):
            with clock("predict"):
                future = finite(predict(sparse[origin - LOOKBACK : origin].reset_index(drop=True)))
            errors.append((future - truth[origin : origin + self.horizon]) / np.nanstd(truth[: self.split], axis=0))
        return {"score": np.nanmean(np.square(errors))}


def wrong(truth, estimate):
    return (truth.to_numpy() != estimate.to_numpy()).mean()


def scaled_mae(truth, estimate):
    return (np.abs(truth.to_numpy(float) - finite(estimate)) / truth.std().to_numpy()).mean()


def magnitude_mae_x100(truth, estimate):
    a, b = (np.hypot(v[:, 0::2], v[:, 1::2]) for v in (truth.to_numpy(float), finite(estimate)))
    return 100 * np.abs(a - b).mean()


def split_at(table, is_test):
    return table[~is_test].reset_index(drop=True), table[is_test].reset_index(drop=True)


def grouped(table, patterns):
    return {name: [c for c in table if re.search(pattern, c)] for name, pattern in patterns.items()}


def room():
    """Every fourth hour is held out: the room is occupied on only three days, too few to split by date."""
    d = load("room")
    groups = grouped(d, {kind.lower(): kind for kind in ("Temp", "Light", "Sound", "CO2", "PIR")})
    train, test = split_at(d, d.index // 120 % 4 == 3)
    test["time"] += pd.Timedelta(weeks=52)  # so that a date cannot look up a neighbouring label
    return Estimate(train, test, ["people"], wrong, {"classes": True, "groups": groups})


def air():
    d = load("italy")
    return Estimate(*split_at(d, d.index >= 7000), [c for c in d if "GT" in c], scaled_mae)


def grid():
    d = load("grid")
    groups = grouped(d, {"power": "^power", "voltage": "^(magnitude|angle)"})
    return Estimate(*split_at(d, d.index >= 3456), list(d.filter(regex="^v_")), magnitude_mae_x100, {"groups": groups})


def activity():
    d = load("activity")
    options = {"classes": True, "step": "500ms", "groups": grouped(d, {"acc": "^acc_", "gyro": "^gyro_"})}
    return Estimate(*split_at(d, d.series % 3 == 0), ["activity"], wrong, options, rows_per_step=25)


def cognition():
    d = load("cognition")
    d["series"] = np.random.default_rng(0).permutation(d.series.nunique())[d.series]
    d = d.sort_values(["series", "time"], ignore_index=True)
    folds = [(d.person % 3 == k).to_numpy() for k in range(3)]
    return Classify(d.drop(columns="person"), None, ["load"], None, {"step": "250ms"}, 16, folds)


def mortality():
    d = load("icu")
    return Classify(d.drop(columns="part"), None, ["died"], None, folds=[(d.part == "b").to_numpy()])


def vitals():
    d = load("icu").query("part == 'a'")
    return d[["series", "time", "HR", "SysABP", "DiasABP", "MAP", "RespRate", "Temp", "GCS"]]


def forecast(name, rows, split, horizon, rate):
    return lambda: Forecast(load(name)[:rows], split, horizon, rate)


CASES = {
    "fill/ett-points10": lambda: Fill(load("ett"), damage.points, 0.1),
    "fill/ett-points50": lambda: Fill(load("ett"), damage.points, 0.5),
    "fill/ett-points90": lambda: Fill(load("ett"), damage.points, 0.9),
    "fill/ett-outages": lambda: Fill(load("ett"), damage.outages, 0.3),
    "fill/italy-mixed": lambda: Fill(load("italy"), damage.mixed, 0.3),
    "fill/beijing-mixed": lambda: Fill(load("beijing"), damage.mixed, 0.3),
    "fill/electricity-mixed": lambda: Fill(load("electricity"), damage.mixed, 0.3),
    "fill/vitals-points10": lambda: Fill(vitals(), damage.points, 0.1),
    "repair/italy": lambda: Repair(load("italy"), sensors(load("italy"))),
    "repair/weather": lambda: Repair(load("weather"), ["temperature", "dew_point", "humidity", "pressure"]),
    "estimate/room": room,
    "estimate/air": air,
    "estimate/grid": grid,
    "estimate/activity": activity,
    "classify/cognition": cognition,
    "classify/mortality": mortality,
    **{
        f"forecast/{name}-{round(rate * 100)}": forecast(name, rows, split, horizon, rate)
        for name, rows, split, horizon in [
            ("ett", 14400, 11520, 96),
            ("electricity", None, 21024, 96),
            ("weather", None, 26304, 24),
        ]
        for rate in (0, 0.4, 0.8)
    },
}
