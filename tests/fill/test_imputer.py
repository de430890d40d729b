import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import gapless
from gapless import GaplessError, Imputer, ImputerConfig

SENSORS = ["a", "b", "c"]


def error(filled, truth, table):
    return ((filled[SENSORS] - truth[SENSORS]).abs() / truth[SENSORS].std())[table[SENSORS].isna()].mean(axis=None)


@pytest.fixture(scope="module")
def bent(plant, holed):
    """A table in which `c` follows `a` and `b` in a way that no linear model can."""
    truth = plant(3000)
    truth["c"] = ((truth.a - 20).abs() - 2) * np.sign(truth.b + 5)
    table = holed(truth)
    return Imputer(method=ImputerConfig(steps=200, width=32)).fit(table), table, truth


def test_the_network_beats_the_prior_which_beats_interpolation(bent):
    model, table, truth = bent
    fills = model.transform(table), Imputer(method="linear").fit_transform(table), table.interpolate()
    network, prior, line = (error(filled, truth, table) for filled in fills)
    assert network < 0.9 * prior < 0.8 * line
    assert model.validation_["network_kept"] > 0.5
    assert model.validation_["error"] == pytest.approx(network, rel=0.5)


def test_a_loaded_model_gives_the_same_without_torch(bent, tmp_path):
    model, table, _ = bent
    model.save(tmp_path / "m")
    table.to_parquet(tmp_path / "t.parquet")
    script = (
        "import sys, gapless, pandas; gapless.load('m').transform(pandas.read_parquet('t.parquet')).to_parquet('f');"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "f"), model.transform(table))


def test_an_update_learns_a_new_regime(bent, plant, holed, tmp_path):
    bent[0].save(tmp_path / "m")
    truth = plant(1500, seed=5)
    truth["c"] = (truth.b + 5).abs() - 2
    table, model = holed(truth), gapless.load(tmp_path / "m")
    before = error(model.transform(table), truth, table)
    assert error(model.update(table).transform(table), truth, table) < 0.9 * before


def test_an_update_that_does_worse_is_dropped(plant, holed):
    model, table = Imputer(method="linear").fit(plant(5000)), holed(plant(150, seed=2))
    before = model.transform(table)
    assert model.update(table).transform(table).equals(before)
    with pytest.raises(GaplessError, match="cannot be validated on"):
        model.update(table[:5])


def test_the_same_seed_gives_the_same_file(plant, holed, tmp_path):
    for name in "ab":
        Imputer(method=ImputerConfig(steps=5, width=8), seed=3).fit(holed(plant(1600), 0.1)).save(tmp_path / name)
    assert "network" in gapless.load(tmp_path / "a").model_.graphs
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_intervals_cover_and_widen_with_the_gap():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.standard_normal((12_000, 3)).cumsum(0), columns=SENSORS)
    long = gapless.damage.outages(truth.shape, 0.15, 0, 8, 24)
    table = truth.mask(long | (rng.random(truth.shape) < 0.1))
    filled = Imputer(method="linear", intervals=True).fit_transform(table)
    lower, upper, flag = (
        filled[[f"{name}_{end}" for name in SENSORS]].to_numpy() for end in ("lower", "upper", "filled")
    )
    np.testing.assert_array_equal(flag, table.isna())
    assert 0.86 < ((lower <= truth) & (truth <= upper)).to_numpy()[flag].mean() < 0.94
    assert (upper - lower)[long].mean() > 1.8 * (upper - lower)[flag & ~long].mean()
    assert (upper == lower)[~flag].all()


def test_the_bounds_of_a_skewed_quantity_stay_on_the_scale_of_its_readings():
    level = np.exp(2 * np.convolve(np.random.default_rng(1).normal(size=1519), np.ones(20) / 20**0.5, "valid"))
    table = pd.DataFrame({"a": np.where(np.arange(1500) % 300 > 200, np.nan, level)})
    assert Imputer(method="linear", intervals=True).fit_transform(table)["a_upper"].max() < 2 * table["a"].max()


def test_everything_but_the_gaps_comes_back_unchanged(plant, holed):
    table = holed(plant(200)).astype({"b": "float32", "c": "Float64"})
    table = table.assign(note=["on", "off", None, "=1+1"] * 50, big=2**60 + np.arange(200) % 7)
    table = table.sample(frac=1, random_state=0).set_axis([f"r{i % 150}" for i in range(200)])
    given = table.copy()
    filled = Imputer().fit_transform(table)
    pd.testing.assert_frame_equal(table, given)
    assert filled[SENSORS].notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(table.isna()), table, check_exact=True)


def test_polars_arrays_and_pipelines(plant, holed):
    table = holed(plant(100))
    expected = Imputer().fit_transform(table)
    assert Imputer().fit_transform(pl.from_pandas(table)).equals(pl.from_pandas(expected))
    assert make_pipeline(clone(Imputer())).fit(table).transform(table).equals(expected)
    assert np.isfinite(Imputer().fit_transform(table[SENSORS].to_numpy())).all(axis=None)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("xy"), *[st.none() | st.floats(-1e6, 1e6)] * 2), min_size=1, max_size=40))
def test_any_small_table_is_filled_with_finite_ordered_bounds(rows):
    table = pd.DataFrame([("x", 1.0, 2.0), *rows], columns=["id", "a", "b"]).astype({"a": float, "b": float})
    filled = Imputer(series="id", intervals=True).fit_transform(table)
    assert np.isfinite(filled.select_dtypes("float")).all(axis=None)
    assert filled[["a", "b"]].mask(table.isna()).equals(table[["a", "b"]])
    assert ((filled.a_lower <= filled.a) & (filled.a <= filled.a_upper)).all()


@pytest.mark.parametrize(
    ("keywords", "change", "message"),
    [
        ({"method": "saits"}, {}, "no method 'saits'"),
        ({"max_gap": "soon"}, {}, "max_gap 'soon' is not a positive duration"),
        ({"method": "cinr-ca"}, {}, "needs 200 readings"),
        ({"intervals": True}, {"a_lower": "x"}, "already has the column 'a_lower'"),
        ({}, dict.fromkeys(SENSORS, np.nan), "no reading in"),
        ({}, {"a": np.inf}, "infinite"),
    ],
)
def test_bad_input_is_named(plant, keywords, change, message):
    with pytest.raises(GaplessError, match=message):
        Imputer(**keywords).fit_transform(plant(20).assign(**change))
