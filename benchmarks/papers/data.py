"""The public data sets, from a folder of Parquet files, and their splits."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from gapless import metrics


@dataclass(frozen=True)
class Labelled:
    train: pd.DataFrame
    test: pd.DataFrame
    targets: list
    options: dict
    window: int  # rows that a one-step baseline reads
    batch: int  # its windows in one training step
    scoring: dict = field(default_factory=dict)  # keywords for `gapless.stress`


@dataclass(frozen=True)
class Series:
    train: pd.DataFrame
    test: pd.DataFrame
    lookback: int
    horizon: int
    patch: int  # steps in one of TCF's tokens
    options: dict


def _read(folder, name):
    return pd.read_parquet(Path(folder) / f"{name}.parquet")


def _groups(table, **patterns):
    return {name: [column for column in table if re.search(pattern, column)] for name, pattern in patterns.items()}


def _split(table, tested):
    return table[~tested], table[tested]


def _on_phasors(metric):
    def phasors(table):
        return table.to_numpy()[:, 0::2] + 1j * table.to_numpy()[:, 1::2]

    return lambda truth, estimate: 100 * metric(phasors(truth), phasors(estimate))


def room(folder):
    """Every fourth hour is held out: the room is occupied on too few days to split by date."""
    table = _read(folder, "room")
    groups = _groups(table, temperature="Temp", light="Light", sound="Sound", co2="CO2", motion="PIR")
    options = {"classes": True, "groups": groups}
    return Labelled(*_split(table, table.index // 120 % 4 == 3), ["people"], options, window=32, batch=96)


def grid(folder):
    table = _read(folder, "grid")
    options = {"groups": _groups(table, power="^power", voltage="^(magnitude|angle)")}
    errors = {"magnitude_mae": metrics.magnitude_mae, "angle_mae": metrics.angle_mae, "rmse": metrics.voltage_rmse}
    scoring = {"metrics": {name: _on_phasors(metric) for name, metric in errors.items()}, "size": 432}
    return Labelled(*_split(table, table.index >= 3456), list(table.filter(regex="^v_")), options, 16, 24, scoring)


def activity(folder):
    """A third of the people are held out."""
    table = _read(folder, "activity")
    options = {"classes": True, "series": "series", "step": "500ms", "groups": _groups(table, acc="^acc", gyro="^gyro")}
    return Labelled(*_split(table, table["series"] % 3 == 0), ["activity"], options, 128, 96, {"size": 100_000})


def cognition(folder):
    """Every fourth row (16 Hz), in three folds that share no person."""
    table = _read(folder, "cognition")
    table = table[table.groupby("series").cumcount() % 4 == 0]
    scoring = {"folds": 3, "fold_by": "person", "size": 1000}
    return Labelled(table, table, ["load"], {"series": "series", "step": "1s"}, 960, 16, scoring)


def electricity(folder):
    table = _read(folder, "electricity")
    return Series(table[:21024], table[21024:], 168, 24, 8, {})


def weather(folder):
    table = _read(folder, "weather")
    return Series(table[:26304], table[26304:], 168, 24, 8, {})


def vitals(folder):
    """Stays last 48 hours, so the look-back is short. The tested stays are other patients'."""
    table = _read(folder, "icu")
    columns = ["series", "time", "HR", "SysABP", "DiasABP", "MAP", "RespRate", "Temp", "GCS"]
    train, test = (part[columns] for part in _split(table, table["part"] == "b"))
    return Series(train[: 48 * 1000], test[: 48 * 1000], 24, 12, 2, {"series": "series"})
