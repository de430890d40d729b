import json

import numpy as np
import pandas as pd
import pytest

import gapless
from gapless.cli import main


@pytest.fixture
def data(plant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = plant(300).round({"a": 2, "b": 2, "c": 2})
    table.loc[10:12, "a"], table.loc[40, "b"], table.loc[100, "c"] = np.nan, -9999, 150.0
    table.loc[np.arange(15) * 7 + 150, "b"] = -9999
    table.drop(index=60).to_csv("data.csv", index=False)
    return table


def test_the_record_lists_every_change(data, tmp_path, capsys):
    assert main(["fill", "data.csv", "-o", "out.csv", "--repair", "--intervals", "--seed", "4"]) == 0
    filled, record = pd.read_csv("out.csv"), json.loads((tmp_path / "out.csv.json").read_text())
    assert len(filled) == 300
    assert filled.b.between(-15, 5).all()
    assert filled.index[filled.c_filled].tolist() == [60, 100]
    assert record["filled"]["a"] == ["2024-01-01T10:00:00/2024-01-01T12:00:00", "2024-01-03T12:00:00"]
    assert record["inserted_rows"] == ["2024-01-03T12:00:00"]
    assert record["repaired"] == {"c": [{"at": "2024-01-05T04:00:00", "kind": "spike", "was": [150.0]}]}
    assert (record["gapless"], record["seed"], record["settings"]["repair"]) == (gapless.__version__, 4, True)
    summary = capsys.readouterr().err
    assert "filled 22 cells in 3 columns, with 1 inserted row" in summary
    assert "with linear interpolation" in summary


def test_a_saved_model_fills_to_standard_output_as_a_fresh_one_does(data, capsys):
    assert main(["fit", "fill", "data.csv", "-o", "m.gapless"]) == 0
    assert main(["fill", "data.csv", "--max-gap", "2h"]) == 0
    fresh = capsys.readouterr()
    assert main(["fill", "data.csv", "--max-gap", "2h", "--model", "m.gapless"]) == 0
    assert capsys.readouterr().out == fresh.out
    assert "3 steps of 'a'" in fresh.err
    assert "1 suspect reading" in fresh.err


@pytest.mark.parametrize("arguments", [["-o", "no/out.csv"], ["--max-gap", "x"], ["--record", "data.csv"]])
def test_a_refusal_writes_nothing(data, tmp_path, capsys, arguments):
    before = (tmp_path / "data.csv").read_bytes()
    assert main(["fill", "data.csv", "-o", "out.csv", *arguments]) == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith("gapless: ")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


FILES = "AirQualityUCI.csv Occupancy_Estimation.csv beijing_station.csv campbell_toa5.dat hobo.csv ndbc_buoy.txt"


@pytest.mark.parametrize("name", [*FILES.split(), "usgs_rdb.txt", "influxdb.csv", "home_assistant.csv"])
def test_real_exports(shared, tmp_path, name):
    source, out = shared / "files" / name, tmp_path / "out.parquet"
    assert main(["fill", str(source), "-o", str(out), "--method", "linear"]) == 0
    given, filled = gapless.read(source), pd.read_parquet(out)
    keys = [key for key in (given.attrs["gapless"]["time"], given.attrs["gapless"]["series"]) if key]
    numbers = given.select_dtypes("number").columns
    again = given[keys].merge(filled, on=keys)[numbers].astype(float)
    assert again.mask(given[numbers].isna()).equals(given[numbers].astype(float))
    assert len(filled) < 1.2 * len(given)
    complete = json.loads((shared / "files" / "expected.json").read_text())[name].get("filled", [])
    assert filled[complete].notna().all(axis=None)
    if name == "AirQualityUCI.csv":
        assert filled["NMHC(GT)"].isna().mean() > 0.85
