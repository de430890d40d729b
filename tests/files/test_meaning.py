"""Markers, roles, long form and settings."""

import numpy as np
import pandas as pd
import pytest

import gapless
from gapless import GaplessError
from gapless.files import limits, read_source

TIMES = pd.date_range("2024-03-14", periods=400, freq="10min")


def csv(**columns):
    return pd.DataFrame({"time": TIMES[: len(next(iter(columns.values())))], **columns}).to_csv(index=False)


def readings(low, high, decimals=1, seed=0):
    return np.random.default_rng(seed).uniform(low, high, len(TIMES)).round(decimals)


def with_value(values, value, every=20):
    values = values.astype(object)
    values[3::every] = value
    return values


def understood(frame, key):
    return frame.attrs["gapless"][key]


@pytest.mark.parametrize(
    ("low", "high", "marker"),
    [
        *((-5, 30, word) for word in ("NA", "MM", "NAN", "---", "?", "#N/A", "unavailable", "-INF", "Sensor Fault")),
        *((-5, 30, code) for code in (-9999, -999.9, -99.99, -200, -127, 999, 6999, -32768, 9.96921e36)),
        (0, 15, 99.0),
        (0, 360, 999),
        (980, 1040, 9999.0),
        (2, 1500, -200),
        (0, 5e6, -9999),
    ],
)
def test_markers_are_read_as_missing_and_reported(save, low, high, marker):
    source = read_source(save(csv(level=with_value(readings(low, high), marker))))
    assert np.flatnonzero(source.frame["level"].isna()).tolist() == list(range(3, 400, 20))
    assert len(understood(source.frame, "markers")["level"]) == 1
    assert any("read as missing in 'level'" in note for note in understood(source.frame, "notes"))


@pytest.mark.parametrize(
    ("low", "high", "value", "every"),
    [
        (-20, 10, -25.0, 20),
        (15, 25, 0, 20),
        (15, 25, 99, 400),
        (30, 98, 99, 5),
        (60, 99.8, 99.9, 3),
        (1000, 1030, 999, 20),
        (0, 998, 999, 5),
        (-190, 300, -200, 10),
        (-95, -60, -99, 10),
        (0, 65000, 65535, 4),
        (0, 0, 99, 3),
    ],
)
def test_real_readings_with_a_markers_value_are_kept(read, low, high, value, every):
    assert read(csv(level=with_value(readings(low, high), value, every)))["level"].notna().all()


def test_one_value_is_a_marker_in_one_column_and_a_reading_in_the_next(read):
    frame = read(csv(wind=with_value(readings(0, 15), 99.0), direction=with_value(readings(0, 360, 0), 99)))
    assert (frame["wind"].isna().sum(), frame["direction"].isna().sum()) == (20, 0)


def test_a_column_of_nothing_but_a_marker_is_empty(read):
    frame = read(csv(wind=with_value(readings(0, 15), 99.0), tide=[99.0] * 400, dead=[-9999] * 400, off=["MM"] * 400))
    assert frame[["tide", "dead", "off"]].isna().all(axis=None)
    assert (frame.dtypes[1:] == "float64").all()
    assert read(csv(battery=[99] * 400))["battery"].notna().all()


def test_markers_stay_out_of_what_a_task_learns(read):
    truth = (10 + 3 * np.sin(np.arange(400) / 20)).round(2)
    filled = gapless.fill(read(csv(level=with_value(truth, -9999))), method="linear")
    np.testing.assert_allclose(filled["level"], truth, atol=0.1)


def test_markers_in_parquet(tmp_path):
    level = with_value(readings(0, 15), -999.9).astype("float32")
    pd.DataFrame({"time": TIMES, "level": level}).to_parquet(tmp_path / "data.parquet")
    assert gapless.read(tmp_path / "data.parquet")["level"].isna().sum() == 20


def test_missing_and_keep_override_the_evidence(read):
    text = csv(a=with_value(readings(1, 9), -1), b=with_value(readings(1, 9), -999))
    assert read(text, missing=[-1], keep="-999").isna().sum().tolist() == [0, 20, 0]
    assert read(text, missing={"b": -1}).isna().sum().tolist() == [0, 0, 20]


def test_text_labels_are_not_markers(read):
    frame = read(csv(sex=["M"] * 4, fault=["None", "bad", "NA", "None"], level=[1.5, 2, 3, 4]))
    assert frame["sex"].tolist() == ["M"] * 4
    assert frame["fault"].fillna("").tolist() == ["None", "bad", "", "None"]


def test_qualified_readings_are_numbers_but_labels_are_not(read):
    frame = read(csv(lab=["<0.01", "<0.01", "0.5", "<0.02"] * 3, temp=["4", "5s", "6", "7"] * 3, room=["1A", "2B"] * 6))
    assert frame.iloc[1, 1:].tolist() == [0.01, 5, "2B"]
    assert any("'<0.01'" in note for note in understood(frame, "notes"))


def test_a_large_meter_keeps_its_digits_and_is_a_sensor(read):
    frame = read(csv(meter=50_000_000 + np.arange(400), pulses=np.arange(400)))
    assert frame["meter"].iloc[-1] == 50_000_399
    assert understood(frame, "ignore") == []


def test_counters_ids_and_flags_are_no_sensors(read):
    rows = np.arange(400)
    sensors = {
        name: readings(0, 50, 0, seed) for seed, name in enumerate(["NO", "Cd", "air_quality", "station_pressure"])
    }
    others = {
        "RECORD": rows,
        "entry_id": rows + 731,
        "site_no": ["007"] * 400,
        "NO_qc": rows % 2,
        "unit": ["ppb"] * 400,
    }
    frame = read(csv(**sensors, **others))
    assert understood(frame, "ignore") == list(others)
    assert frame["site_no"][0] == "007"


def test_the_index_that_pandas_writes_is_no_sensor(read):
    assert understood(read(pd.DataFrame({"level": readings(0, 9)}).to_csv()), "ignore") == ["column_1"]


@pytest.mark.parametrize(("name", "keys"), [("station", ["b", "a"]), ("where", ["b", "a"]), ("depth", [10, 5])])
def test_a_column_that_splits_repeated_times_is_the_series(read, name, keys):
    long = pd.DataFrame(
        {"time": TIMES[:200].repeat(2), name: keys * 200, "level": readings(0, 9), "door": [0, 0, 1, 1] * 100}
    )
    frame = read(long.to_csv(index=False))
    assert understood(frame, "series") == name
    assert frame["level"].tolist() == [*long["level"][::2], *long["level"][1::2]]
    assert understood(read(long.to_csv(index=False), series="none"), "series") is None


def test_two_columns_together_tell_series_apart(read):
    long = pd.DataFrame({"time": TIMES[:100].repeat(4), "site": list("aabb") * 100, "depth": [5, 10] * 200})
    frame = read(long.assign(level=readings(0, 9)).to_csv(index=False))
    assert frame[understood(frame, "series")].unique().tolist() == ["a/5", "a/10", "b/5", "b/10"]


def test_a_label_that_comes_and_goes_is_no_series(read):
    frame = read(csv(level=readings(0, 9), location=(["hall"] * 50 + ["lab"] * 50) * 4))
    assert (understood(frame, "series"), understood(frame, "ignore")) == (None, [])


def test_series_without_times(read):
    assert understood(read("patient_id,pulse\n7,61\n7,63\n9,80\n9,82\n"), "series") == "patient_id"


LONG = """TagName;DateTime;Value;Quality;Unit
pump.flow;14.03.2024 10:00;1,5;Good;l/s
pump.on;14.03.2024 10:00;on;Good;
pump.flow;14.03.2024 10:01;0;Bad;l/s
pump.on;14.03.2024 10:02;off;Good;
pump.flow;14.03.2024 10:02;2,5;Good;l/s
pump.flow;14.03.2024 10:02;2,5;Good;l/s
"""


def test_long_form_is_spread(read):
    frame = read(LONG)
    assert list(frame) == ["DateTime", "pump.flow", "pump.on"]
    assert frame["pump.flow"].fillna(-1).tolist() == [1.5, -1, 2.5]
    assert frame["pump.on"].fillna("").tolist() == ["on", "", "off"]


def test_long_form_with_other_names_is_spread_on_request(read):
    frame = read(LONG.replace("TagName", "Kanal").replace("Value", "PV"), tag="Kanal", value="PV")
    assert list(frame) == ["DateTime", "pump.flow", "pump.on"]


def test_long_form_logged_on_change(read):
    frame = read(
        "entity_id,state,last_changed\nsensor.t,20.5,2024-03-14T10:00:00Z\nsensor.t,unavailable,2024-03-14T10:07:00Z\n"
        "sensor.t,21,2024-03-14T10:09:00Z\nbinary_sensor.door,on,2024-03-14T10:01:00Z\n"
        "binary_sensor.door,unavailable,2024-03-14T10:07:00Z\n"
    )
    assert frame["sensor.t"].dropna().tolist() == [20.5, 21]
    assert frame["binary_sensor.door"].dropna().tolist() == ["on"]
    assert understood(frame, "hold") == ["sensor.t", "binary_sensor.door"]


def test_long_form_from_several_places(read):
    rows = [
        f"{time},{site},{tag},{at}.5\n" for at, time in enumerate(TIMES[:3]) for site in "xy" for tag in ("no2", "o3")
    ]
    frame = read("time,location,parameter,value\n" + "".join(rows))
    assert (frame.shape, understood(frame, "series")) == ((6, 4), "location")


def test_spreading_never_drops_a_sensor(read):
    rows = [f"{time},{tag},{at}.5,{90 - at}\n" for at, time in enumerate(TIMES[:5]) for tag in "xy"]
    frame = read("time,sensor,value,battery\n" + "".join(rows))
    assert (len(frame), understood(frame, "series")) == (10, "sensor")


def test_spreading_never_drops_a_label(read):
    rows = [f"{time},{tag},{at}.5,{'hot' if at % 2 else 'cold'}\n" for at, time in enumerate(TIMES[:5]) for tag in "xy"]
    assert "verdict" in read("time,sensor,value,verdict\n" + "".join(rows))
    assert "type" in read(csv(value=[1.5, 2.5, 3.5], type=["walk", "run", "walk"]))


def test_spreading_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 2000)
    text = csv(tag=[f"t{at % 100}" for at in range(400)], value=readings(0, 9))
    with pytest.raises(GaplessError, match="--series tag"):
        read(text)
    assert len(read(text, series="tag")) == 400


def test_a_flag_that_says_bad_masks_its_reading(read):
    frame = read(csv(flow=[1.5, 0, 2.5], flow_quality=["Good", "Bad", "Good"], level=[7.5, 8, 9]))
    assert frame[["flow", "level"]].isna().sum().tolist() == [1, 0]


SETTINGS = """
date_order = "mdy"
missing = [-1]
inputs = ["flow", "valve"]
ignore = "spare"
hold = ["valve"]

[bounds]
flow = [0, inf]

[flags.code]
masks = ["flow"]
good = [192]
"""
PLANT = "time,flow,valve,spare,code\n03/04/2024 10:00,1.5,1,3,192\n03/04/2024 11:00,2.5,-1,4,24\n"


def test_settings_file(read, save):
    frame = read(PLANT, settings=save(SETTINGS, "plant.toml"))
    assert frame["time"][0] == pd.Timestamp("2024-03-04 10:00")
    assert (understood(frame, "date_order"), understood(frame, "markers")) == ("mdy", {"valve": ["-1"]})
    assert frame.iloc[1][["flow", "valve"]].isna().all()
    roles = {key: understood(frame, key) for key in ("inputs", "ignore", "hold", "bounds")}
    assert roles == {
        "inputs": ["flow", "valve"],
        "ignore": ["code", "spare"],
        "hold": ["valve"],
        "bounds": {"flow": [0, None]},
    }


def test_a_keyword_wins_over_the_settings_file(read, save):
    assert read(PLANT, settings=save(SETTINGS, "plant.toml"), date_order="dmy")["time"][0].month == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("seperator = ';'", "did you mean 'separator'"),
        ("decimal = 'comma'", "must be '.' or ','"),
        ("header = 'two'", "header"),
        ("header = 9", "line 9"),
        ("hold = ['valv']", "did you mean 'valve'"),
        ("missing = {flw = [0]}", "did you mean 'flow'"),
        ("bounds = {flow = [5, 1]}", "low, high"),
        ("flags = {code = {masks = ['flow']}}", "bad or good"),
        ("timezone = 'Mars/Olympus'", "no time zone"),
        ("hold = [", "not valid TOML"),
    ],
)
def test_bad_settings_name_their_cause(read, save, line, cause):
    with pytest.raises(GaplessError, match=cause):
        read(PLANT, settings=save(f"date_order = 'dmy'\n{line}\n", "plant.toml"))
