import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone

import gapless
from gapless.cli import main
from gapless.errors import GaplessWarning

SENSORS = ["load", "echo", "noise"]


def holed(table, rate, seed=0):
    return table.assign(**table[SENSORS].mask(np.random.default_rng(seed).random((len(table), 3)) < rate))


def test_output_is_the_next_steps_with_ordered_bounds(model, plant):
    table = holed(plant(), 0.4)
    before = table.copy()
    forecast = model.predict(table)
    assert list(forecast) == ["time", *(name + end for name in SENSORS for end in ("", "_lower", "_upper"))]
    assert forecast.time.tolist() == list(pd.date_range(table.time.iloc[-1], periods=13, freq="h")[1:])
    assert ((forecast.load_lower < forecast.load) & (forecast.load < forecast.load_upper)).all()
    assert (model.predict(table, level=0.5).load_upper < forecast.load_upper).all()
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_errors_are_near_the_best_possible(models, plant, method):
    table = plant()
    origins = np.arange(1800, 2388, 3)
    values = table[SENSORS].to_numpy()
    clock = table.time.dt.as_unit("ns").astype("int64").to_numpy()[origins - 1]
    forecast = models(method).engine_.forecast(values[origins[:, None] + np.arange(-96, 0)], clock)
    errors = np.square(forecast.value - values[origins[:, None] + np.arange(12)]).mean(0)
    best = 0.09 * (1 - 0.81 ** np.arange(1, 13)) / 0.19  # of the autoregression in `load`
    assert errors[:, 0].mean() < 1.25 * best.mean()
    assert errors[:6, 1].mean() < 0.4 * best[:6].mean()  # only `load` tells where `echo` goes
    assert errors[:, 2].mean() < 1.1


def test_intervals_cover_at_each_sparsity(model, plant):
    scores = model.backtest(plant(4000), origins=150, sparsity=[0, 0.4, 0.8])
    assert scores.coverage.between(0.85, 0.95).all()
    assert (scores.mse < scores.last_value_mse).all()
    assert scores.mse.iloc[0] < scores.mse.iloc[2]


def test_backtest_equals_predict_at_its_origin_and_refuses_training_rows(models, plant):
    model, table = models("linear"), plant()
    scores = model.backtest(table[:1812]).iloc[0]
    errors = (model.predict(table[:1800])[SENSORS].to_numpy() - table[SENSORS][1800:1812]) / table[SENSORS][:1800].std()
    assert scores.origins == 1
    assert scores.mse == pytest.approx(np.square(errors).to_numpy().mean(), rel=0.01)
    assert scores.stability == pytest.approx(errors.diff().abs().mean().mean(), rel=0.01)
    with pytest.raises(gapless.GaplessError, match="not trained on"):
        model.backtest(table[:1800])


def test_a_batch_equals_its_members_one_by_one(model, plant):
    table = holed(plant(), 0.6)
    origins = np.array([200, 900, 2400])
    clock = table.time.dt.as_unit("ns").astype("int64").to_numpy()[origins - 1]
    batch = model.engine_.forecast(table[SENSORS].to_numpy()[origins[:, None] + np.arange(-96, 0)], clock)
    for row, origin in enumerate(origins):
        np.testing.assert_allclose(batch.value[row], model.predict(table[:origin])[SENSORS], atol=1e-3)


def test_stream_equals_predict(model, plant):
    table = holed(plant(150), 0.3).drop(index=[20, 21, 22, 140])
    stream = model.stream()
    for count, reading in enumerate(table.to_dict("records"), 1):
        answer = stream.update(reading)
        if count in (1, 30, len(table)):
            expected = model.predict(table[:count]).drop(columns="time")
            np.testing.assert_allclose(pd.DataFrame(answer)[list(expected)], expected, atol=1e-3)
    assert stream.update({"load": 50.0})["status"] == "ok"
    assert stream.update({"load": None})["status"] == stream.silence(3)["status"] == "stale"
    assert model.stream().update({"load": 50.0}, time="2024-03-01")["status"] == "degraded"


def test_a_saved_model_streams_without_torch_or_pandas(models, plant, tmp_path):
    model, path = models("auto"), tmp_path / "model.gapless"
    model.save(path)
    pd.testing.assert_frame_equal(gapless.load(path).predict(plant(300)), model.predict(plant(300)))
    code = (
        "import sys, gapless; answer = gapless.load(sys.argv[1]).stream().update({'load': 50}, time='2024-05-01');"
        "print(len(answer['load']), 'torch' in sys.modules, 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).split() == ["12", "False", "False"]


@pytest.mark.parametrize("batch", [1, 7])
def test_the_tcf_graph_takes_raw_readings_and_equals_predict(models, plant, batch):
    model, table = models("tcf"), holed(plant(), 0.5)
    rows = np.arange(batch)[:, None] * 100 + np.arange(96)
    feed = {
        "readings": table[SENSORS].to_numpy()[rows],
        "time": table.time.dt.as_unit("s").astype("int64").to_numpy(float)[rows],
    }
    outputs = onnxruntime.InferenceSession(model.model_.graphs["forecast"]).run(None, feed)
    expected = model.predict(table[: rows[-1, -1] + 1])
    for output, end in zip(outputs, ("", "_lower", "_upper"), strict=True):
        np.testing.assert_allclose(output[-1], expected[[name + end for name in SENSORS]], atol=1e-4)


def test_attention_maps_and_weights(models, plant):
    attention = models("tcf").attention(holed(plant(200), 0.5))
    assert list(attention.maps) == ["local", "global", "proximity", "context"]
    assert sum(attention.weights.values()) == pytest.approx(1)
    assert attention.ages.tolist() == [80, 64, 48, 32, 16, 0]
    for weights in attention.maps.values():
        np.testing.assert_allclose(weights.sum(-1), np.ones((1, 6)), atol=1e-5)
    assert attention.maps["local"][0, 0, 4] == 0
    with pytest.raises(gapless.GaplessError, match="no TCF"):
        models("linear").attention(plant(200))


def test_the_same_seed_gives_the_same_file(models, plant, tmp_path):
    models("auto").save(tmp_path / "first")
    clone(models("auto")).fit(plant()[:1800]).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_auto_is_no_worse_than_the_linear_forecast_on_held_out_rows(models):
    scores = models("auto").validation_
    assert scores["mse"] <= scores["linear_mse"] < scores["last_value_mse"]


def test_columns_are_matched_by_name(models, plant):
    model, table = models("linear"), plant(300)
    pd.testing.assert_frame_equal(model.predict(table[table.columns[::-1]].assign(extra=1)), model.predict(table))
    with pytest.warns(GaplessWarning, match="'echo'"):
        absent = model.predict(table.drop(columns="echo"))
    pd.testing.assert_frame_equal(absent, model.predict(table.assign(echo=np.nan)))


def test_polars_in_gives_polars_out(models, plant):
    polars = pytest.importorskip("polars")
    forecast = models("linear").predict(polars.from_pandas(plant(300)))
    assert forecast["load"].to_list() == models("linear").predict(plant(300)).load.tolist()


def test_update_learns_a_change_and_moves_only_the_embedding(models, plant, tmp_path):
    changed = plant(3000, seed=1, start="2025-01-01")
    changed["load"] += 6 * np.cos(2 * np.pi * changed.time.dt.hour / 24)
    changed["echo"] *= -1
    for method in ("linear", "tcf"):
        old = models(method)
        old.save(tmp_path / "model")
        new = gapless.load(tmp_path / "model").update(changed[:2000])
        assert new.backtest(changed[1900:]).mse[0] < 0.99 * old.backtest(changed[1900:]).mse[0]
    moved = [name for name, array in new.model_.arrays.items() if not np.array_equal(array, old.model_.arrays[name])]
    moved.remove("fingerprint/rows")
    assert moved and all(".embedding." in name for name in moved)


def test_update_keeps_the_old_model_when_validation_gets_worse(models, plant, tmp_path):
    models("linear").save(tmp_path / "model")
    model, misleading = gapless.load(tmp_path / "model"), plant(1000, seed=2, start="2025-01-01")
    misleading.loc[:790, "echo"] *= -1  # the held-out last fifth behaves as before
    kept = model.model_
    assert model.update(misleading).model_ is kept


def test_commands(plant, tmp_path, capsys):
    data, model, direct = (str(tmp_path / name) for name in ("data.csv", "model.gapless", "next.csv"))
    holed(plant(600), 0.2).to_csv(data, index=False)
    assert main(["forecast", data, "--horizon", "1d", "--target", "load", "-o", direct]) == 0
    assert main(["fit", "forecast", data, "--horizon", "24", "--target", "load", "-o", model]) == 0
    assert "the last value" in capsys.readouterr().err
    assert main(["forecast", data, "--model", model]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines == (tmp_path / "next.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("time,load,load_lower,load_upper", 25)
    assert main(["forecast", data, "--model", model, "--target", "echo"]) == 1
    assert "--target was settled" in capsys.readouterr().err


def test_configs_refuse_what_cannot_work(quick):
    with pytest.raises(gapless.GaplessError, match="no branch 'near'"):
        gapless.TCFConfig(branches=("near",))
    with pytest.raises(gapless.GaplessError, match="linear=True"):
        replace(quick["tcf"], gate=True)


def test_a_forecast_with_no_cycles_reads_no_stray_memory():
    table = pd.DataFrame({"walk": np.random.default_rng(0).normal(size=200).cumsum()})
    engine = gapless.Forecaster(4, lookback=8, method="linear").fit(table).engine_
    scene = engine.scene(*engine.windows(table.to_numpy()[None], None, None))
    assert scene.filled.ahead.size == 0
    among_nan = np.lib.stride_tricks.as_strided(np.full(1, np.nan, np.float32), (1, 1, 4, 0), (0, 0, 0, 0))
    np.testing.assert_array_equal(engine.linear.rest_ahead(replace(scene.filled, ahead=among_nan)), scene.rest)
