"""Inputs that users of similar tools have reported, and what each kind of column must respect."""

import numpy as np
import pandas as pd
import pytest

import gapless
from gapless import Imputer

nan = np.nan


def hourly(**columns):
    table = pd.DataFrame(columns)
    return table.assign(time=pd.date_range("2024-01-01", periods=len(table), freq="h"))


@pytest.mark.parametrize("dead", [slice(700, None), slice(0, 499)])
def test_a_sensor_that_dies_or_starts_late(plant, dead):
    truth, table = plant(1000), plant(1000)
    table.loc[dead, "a"] = nan
    filled = Imputer().fit_transform(table)
    assert (filled.a - truth.a)[table.a.isna()].abs().mean(skipna=False) < 0.3 * truth.a.std()


def test_absent_rows_are_a_gap_in_time():
    table = hourly(x=[0.0, 1, 2, 3, 4, 5, 6]).drop(index=[2, 3, 4]).assign(note="n", count=[3, 3, 3, 3])
    filled = gapless.fill(table)
    assert filled.x.tolist() == [0, 1, 2, 3, 4, 5, 6]
    assert filled.time.tolist() == hourly(x=range(7)).time.tolist()
    assert filled.note.isna().tolist() == [False, False, True, True, True, False, False]
    assert filled["count"].dtype == np.int64
    assert Imputer().fit_transform(table.assign(x=[0, nan, 5, 6])).x.tolist() == [0, 1, 5, 6]


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.set_index("time"),
        lambda t: t[::-1].reset_index(drop=True),
        lambda t: t.assign(time=t.time.dt.tz_localize("Asia/Tokyo")),
        lambda t: t.assign(time=t.time.astype(str)),
        lambda t: t.assign(time=t.time - pd.Timestamp("2024")),
        lambda t: t.assign(time=t.time.dt.hour / 2),
    ],
)
def test_inserted_rows_take_the_table_s_own_form(form):
    truth = hourly(x=np.arange(7) * 0.5)
    pd.testing.assert_frame_equal(
        gapless.fill(form(truth.drop(index=[2, 3])), time="time"), form(truth), check_freq=False
    )


def test_a_constant_column():
    assert Imputer().fit_transform(pd.DataFrame({"x": [5, 5, nan, 5]})).x.tolist() == [5, 5, 5, 5]


def test_an_empty_column_is_left_and_named(plant, holed):
    with pytest.warns(UserWarning, match="left 'void' empty"):
        filled = gapless.fill(holed(plant(100)).assign(void=nan))
    assert filled.void.isna().all()
    assert filled.drop(columns="void").notna().all(axis=None)


def test_a_column_with_no_value_in_one_series_of_many(plant):
    truth = pd.concat([plant(72, seed).assign(id=seed) for seed in range(13)], ignore_index=True)
    table = truth.assign(a=truth.a.mask(truth.id == 4))
    filled = gapless.fill(table, series="id", intervals=True)
    assert (filled.a - truth.a)[truth.id == 4].abs().mean(skipna=False) < 0.4 * truth.a.std()


def test_a_stretch_too_long_to_fill_is_left_and_explained(plant):
    table = plant(400)
    table.loc[52:, "a"] = table.loc[100:110, "b"] = nan
    with pytest.warns(UserWarning, match="too long to fill honestly.*348 steps of 'a'"):
        filled = gapless.fill(table)
    assert filled.isna().sum().to_dict() == {"time": 0, "a": 348, "b": 0, "c": 0}


def test_ten_rows_get_a_straight_line():
    filled = Imputer().fit_transform(pd.DataFrame({"x": [1.5, nan, 2.5, 3, 9, nan, nan, 3, 2, nan]}))
    assert filled.x.tolist() == [1.5, 2, 2.5, 3, 9, 7, 5, 3, 2, 2]


def test_series_of_very_different_lengths(plant, holed):
    parts = [plant(5).assign(id="s"), plant(50).assign(id="m", a=7.0), plant(500).assign(id="l")]
    filled = Imputer(series="id").fit_transform(holed(pd.concat(parts, ignore_index=True)))
    assert filled.notna().all(axis=None)
    assert (filled.a[filled.id == "m"] == 7).all()


@pytest.mark.parametrize("rows", [3, 300])
def test_nothing_of_one_series_reaches_the_next(rows):
    wiggle = np.sin(np.arange(rows) / 5) / 10
    table = pd.DataFrame({"id": np.repeat(["A", "B"], rows), "x": [*(1000 + wiggle[::-1]), nan, *wiggle[:-1]]})
    assert abs(Imputer(series="id").fit_transform(table).x[rows]) < 0.1


def test_a_quantity_that_is_never_negative(plant, holed):
    table = holed(plant().assign(a=lambda t: (t.a - 21).clip(lower=0)), 0.3)
    assert Imputer(intervals=True).fit_transform(table)[["a", "a_lower"]].min(axis=None) == 0


def test_summer_training_allows_a_freezing_winter(plant, holed):
    winter = plant(200, seed=1).assign(a=lambda t: t.a - 30)
    filled = Imputer().fit(plant()).transform(holed(winter))
    assert (filled.a - winter.a).abs().max(skipna=False) < 2


def test_a_large_meter_loses_no_digits(holed):
    truth = hourly(meter=50_000_000.0 + np.arange(500))
    pd.testing.assert_frame_equal(Imputer().fit_transform(holed(truth))[5:-5], truth[5:-5], check_exact=True)


def test_meters_counts_switches_and_directions(plant, holed):
    rng, base = np.random.default_rng(0), plant()
    truth = base.assign(
        meter=(rng.exponential(size=600) * (base.a > 20)).cumsum(),
        people=(base.a - 18).clip(lower=0).round(),
        pump=(base.b > -5) * 1.0,
        vane=(base.b + 5) * 8 % 360,
    )
    table = holed(truth, 0.3)
    filled = Imputer(intervals=True).fit_transform(table)
    assert filled.meter.is_monotonic_increasing
    assert (filled.people % 1 == 0).all()
    assert set(filled.pump) == {0, 1}
    assert filled.vane.between(0, 360).all()
    assert ((filled.vane - truth.vane + 180) % 360 - 180).abs().max() < 30
    assert (filled.meter_lower <= truth.meter)[5:-5].all()


def test_bounds_and_columns_logged_on_change(plant, holed):
    table = holed(plant(100)).assign(valve=[nan, 1.5, *[nan] * 60, 4.5, *[nan] * 37])
    filled = Imputer(hold=["valve"], bounds={"a": (19.5, 20.5)}).fit_transform(table)
    assert filled.valve.tolist() == [1.5] * 62 + [4.5] * 38
    assert filled.a[table.a.isna()].between(19.5, 20.5).all()


@pytest.mark.filterwarnings("ignore:left 1 gap")
@pytest.mark.parametrize("max_gap", [3, "3h", 2, 9])
def test_a_gap_over_the_limit_is_wholly_untouched(plant, max_gap):
    table = plant(60)
    table.loc[[5, 6, *range(20, 30)], "a"] = nan
    for filled in (Imputer(max_gap=max_gap).fit_transform(table), gapless.fill(table, max_gap=max_gap)):
        assert filled.index[filled.a.isna()].tolist() == list(range(20, 30))


def test_no_reading_is_lost_on_a_finer_step():
    times = pd.Timestamp("2024") + pd.to_timedelta([35, 50, 65, 180, 240], unit="s")
    table = pd.DataFrame({"time": times, "x": [1.0, 2, 3, 4, 5]})
    filled = gapless.fill(table, step="15s")
    assert len(filled) == 15
    assert filled.time.is_monotonic_increasing
    pd.testing.assert_frame_equal(filled.merge(table), table)


@pytest.mark.parametrize("zoned", [True, False])
def test_both_hours_of_the_autumn_clock_change_are_kept(zoned):
    times = pd.date_range("2024-10-26 22:00", periods=9, freq="h", tz="Europe/Berlin")
    truth = pd.DataFrame({"time": times if zoned else times.tz_localize(None), "x": np.arange(9.0)})
    pd.testing.assert_frame_equal(gapless.fill(truth.assign(x=truth.x.mask(truth.x == 5)).drop(index=1)), truth)


def test_a_slow_sensor_is_filled_at_its_own_rate(plant):
    table = plant(300).assign(a=lambda t: t.a.where(t.index % 6 == 2))
    due = table.a.notna()
    table.loc[100:125, "a"] = nan
    assert gapless.fill(table).a.notna().equals(due)
    assert Imputer().fit_transform(table).a.notna().all()


def test_columns_are_matched_by_name(plant, holed):
    model, table = Imputer().fit(plant()), holed(plant(100, seed=2))
    with pytest.warns(UserWarning, match="no column 'b'"):
        filled = model.transform(table[["c", "time", "a"]].assign(extra=nan))
    assert list(filled) == ["c", "time", "a", "extra"]
    assert filled[["a", "c"]].equals(model.transform(table.assign(b=nan))[["a", "c"]])
