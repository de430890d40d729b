"""`gapless inspect`, and the real exports."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gapless
from gapless.cli import main

EXPORTS = (
    "AirQualityUCI.csv", "AirQualityUCI.xlsx", "Occupancy_Estimation.csv", "beijing_station.csv", "campbell_toa5.dat",
    "hobo.csv", "ndbc_buoy.txt", "usgs_rdb.txt", "influxdb.csv", "home_assistant.csv",
)  # fmt: skip


@pytest.fixture
def inspect(capsys):
    def inspect(path, *options):
        assert main(["inspect", str(path), "--json", *options]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return inspect


@pytest.fixture
def plant():
    steps = np.arange(1440)
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(steps)))
    table = pd.DataFrame({"time": pd.date_range("2024-03-14", periods=len(steps), freq="10min")})
    table["temp"] = (20 + 5 * np.sin(steps * np.pi / 72) + noise[0]).round(2)
    table["hourly"] = np.where(steps % 6 == 0, (7 + noise[1]).round(2), np.nan)
    table["sun"] = np.maximum(0, 800 * np.sin(steps * np.pi / 72)).round(1)
    return table


def test_span_step_rates_gaps_and_markers(plant, save, inspect):
    plant.loc[100:135, "temp"] = -9999
    summary = inspect(save(plant.drop(range(601, 613)).to_csv(index=False)))
    assert (summary["rows"], summary["absent_rows"], summary["step"]) == (1428, 12, 600)
    assert (summary["first"], summary["last"]) == ("2024-03-14 00:00:00", "2024-03-23 23:50:00")
    temp, hourly = summary["sensors"]["temp"], summary["sensors"]["hourly"]
    assert (temp["rate"], temp["gaps"], temp["markers"]) == (600, 2, ["-9999"])
    assert temp["missing_share"] == pytest.approx(48 / 1440)
    assert temp["longest_gap"] == {"time": "2024-03-14 16:40:00", "length": 6 * 3600}
    assert np.flatnonzero(temp["gap_map"]).tolist() == [3, 4, 20]
    assert (hourly["rate"], hourly["gaps"]) == (3600, 1)
    assert hourly["missing_share"] == pytest.approx(2 / 240)


def test_a_frozen_sensor_is_suspect_but_the_night_is_not(plant, save, inspect):
    plant.loc[500:595, "temp"] = plant.loc[500, "temp"]
    sensors = inspect(save(plant.to_csv(index=False)))["sensors"]
    assert sensors["temp"]["suspects"]["kinds"]["frozen"] in (95, 96)
    assert sensors["sun"]["suspects"]["count"] == 0


def test_one_time_in_the_year_2200_is_an_isolated_row(save, inspect):
    times = [*pd.date_range("2024-03-14", periods=100, freq="1s"), pd.Timestamp("2200-01-01")]
    summary = inspect(save(pd.DataFrame({"time": times, "level": np.sin(np.arange(101))}).to_csv(index=False)))
    assert (summary["absent_rows"], summary["breaks"]["count"]) == (0, 1)
    assert any("2200-01-01" in note for note in summary["notes"])


def test_one_absent_row_does_not_make_a_sensor_slow(plant, save, inspect):
    temp = inspect(save(plant.iloc[[0, 1, 3, 4]].to_csv(index=False)))["sensors"]["temp"]
    assert (temp["rate"], temp["missing_share"]) == (600, 0.2)


def test_series_and_a_table_without_times(save, inspect):
    summary = inspect(save("series,pulse\na,61\na,\na,63\nb,80\nb,82\n"))
    assert summary["series"] == {"column": "series", "count": 2, "names": ["a", "b"], "fewest_rows": 2, "most_rows": 3}
    assert summary["sensors"]["pulse"]["longest_gap"] == {"time": 2, "series": "a", "length": 1}


def test_the_terminal_shows_a_gap_map_and_no_control_codes(plant, save, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "72")
    plant.loc[720:, "temp"] = np.nan
    assert main(["inspect", str(save(plant.rename(columns={"sun": "\x1b[2Jsun"}).to_csv(index=False)))]) == 0
    shown = capsys.readouterr().out
    assert "█" * 20 + "·" * 20 in shown
    assert "50.0%" in shown
    assert "\x1b" not in shown


def test_an_ambiguous_file_fails_until_the_option_is_given(save, capsys, inspect):
    path = save("time;level\n03/04/2024 10:00;-1\n03/04/2024 11:00;2\n")
    assert main(["inspect", str(path)]) == 1
    assert "--date-order" in capsys.readouterr().err
    summary = inspect(path, "--date-order", "dmy", "--missing", "-1")
    assert (summary["first"], summary["sensors"]["level"]["readings"]) == ("2024-04-03 10:00:00", 1)


def test_building_the_options_imports_no_table_library():
    code = "import sys, gapless.cli.inspect; sys.exit(bool({'pandas', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("name", EXPORTS)
def test_real_exports_read_as_expected(shared, name, inspect):
    expected = json.loads((shared / "files/expected.json").read_text())[name]
    frame = gapless.read(shared / "files" / name)
    times = frame[frame.attrs["gapless"]["time"]].dt.tz_localize(None)
    found = {
        "rows": len(frame),
        "first": str(times.min()),
        "last": str(times.max()),
        "readings": frame.select_dtypes("number").count().sum(),
        "missing": {
            start: frame[next(column for column in frame if column.startswith(start))].isna().sum()
            for start in expected.get("missing", ())
        },
    }
    assert {key: found[key] for key in expected if key != "filled"} == {
        k: v for k, v in expected.items() if k != "filled"
    }
    assert inspect(shared / "files" / name)["rows"] == len(frame)


def test_a_coarse_ph_sensor_is_not_suspect(shared, inspect):
    assert inspect(shared / "files/usgs_rdb.txt")["sensors"]["05_00400"]["suspects"]["count"] == 0
