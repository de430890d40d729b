import numpy as np
import pytest

import gapless
from gapless.linear.faults import FROZEN, SHIFT, SPIKE, find_faults
from gapless.table.schema import HOUR


def faults_in(table):
    values = table.select_dtypes("number")
    clock = np.arange(len(table)) * HOUR
    return find_faults(values.to_numpy(float), np.array([0, len(table)]), clock, HOUR, list(values))


def test_each_kind_of_fault_is_found_and_nothing_else(plant):
    table, expected = plant(1500), np.zeros((1500, 3), np.int8)
    table.loc[200, "a"] += 8
    table.loc[500:511, "b"] -= 7
    table.loc[900:995, "c"] = table.c[900]
    expected[200, 0], expected[500:512, 1], expected[901:996, 2] = SPIKE, SHIFT, FROZEN
    np.testing.assert_array_equal(faults_in(table), expected)


def test_multiplicative_noise_is_repaired(plant):
    clean = plant(900)
    bursts = gapless.damage.bursts((900, 3), 0.05, seed=0)
    noisy = clean.copy()
    noisy[["a", "b", "c"]] = gapless.damage.corrupt(clean[["a", "b", "c"]].to_numpy(), bursts, seed=0)
    repaired = gapless.Imputer(repair=True).fit_transform(noisy)
    before, after = ((table - clean)[["a", "b", "c"]].abs().to_numpy() for table in (noisy, repaired))
    assert after[bursts].mean() < 0.1 * before[bursts].mean()
    assert (after[~bursts] > 0).mean() < 0.005


def test_nights_rain_switches_and_north_winds_are_no_faults(plant):
    table, rng = plant(1500), np.random.default_rng(0)
    table["solar"] = np.maximum(np.sin(2 * np.pi * np.arange(1500) / 24), 0).round(6) * rng.uniform(700, 800, 1500)
    table["rain"] = np.where(rng.random(1500) < 0.04, rng.exponential(3, 1500), 0)
    table["door"] = rng.random(1500) < 0.03
    table["wind_dir"] = rng.normal(25, 12, 1500) % 360
    assert not faults_in(table.astype({"door": int})).any()


def test_a_coarse_sensor_that_holds_for_a_day_is_not_frozen(shared):
    table = gapless.read(shared / "files" / "usgs_rdb.txt")
    assert table["05_00400"].diff().eq(0).mean() > 0.8
    assert not (faults_in(table) == FROZEN).any()


def test_suspects_are_reported_and_replaced_only_on_request(plant):
    clean = plant()
    table = clean.copy()
    table.loc[200, "a"] = 60.0
    with pytest.warns(UserWarning, match="1 suspect reading .spike: 1. in 'a'"):
        assert gapless.fill(table).equals(table)
    repaired = gapless.fill(table, repair=True)
    assert repaired.a[200] == pytest.approx(clean.a[200], abs=0.5)
    assert repaired.drop(index=200).equals(table.drop(index=200))


def test_a_saved_model_repairs_a_short_table(plant, tmp_path):
    gapless.Imputer(repair=True).fit(plant()).save(tmp_path / "m")
    table = plant(20, seed=3)
    table.loc[9, "b"] = 25.0
    assert (gapless.load(tmp_path / "m").transform(table) != table).sum().to_dict() == {
        "time": 0,
        "a": 0,
        "b": 1,
        "c": 0,
    }
