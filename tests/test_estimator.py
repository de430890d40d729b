import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gapless
from gapless import Estimator, EstimatorConfig, GaplessError, metrics
from gapless.cli import main
from gapless.errors import GaplessWarning
from gapless.nn.estimation import EstimationNetwork
from gapless.table import to_readings
from gapless.training.export import set_weights

QUICK = EstimatorConfig(steps=8)
SENSORS = ["acc_x", "acc_y", "level", "mode"]


def plant(rows, seed=0, step="1h"):
    """Three noisy views of one slow signal, and a switch. `flow` and `state` follow from them."""
    rng = np.random.default_rng(seed)
    signal = np.sin(np.arange(rows) / 7.7 + seed) + 0.5 * np.sin(np.arange(rows) / 23)
    boost = np.arange(rows) // 37 % 2
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=rows, freq=step),
            "acc_x": signal + rng.normal(0, 0.1, rows),
            "acc_y": -signal + rng.normal(0, 0.1, rows),
            "level": 20 + signal + rng.normal(0, 0.1, rows),
            "mode": np.where(boost, "boost", "eco"),
            "flow": 100 + 10 * signal + 5 * boost + rng.normal(0, 1, rows),
            "state": np.where(signal > 0, "high", "low"),
        }
    )


def holed(frame):
    """With empty cells, a few absent rows and one long break."""
    frame = frame.copy()
    frame[SENSORS] = frame[SENSORS].mask(np.random.default_rng(1).random((len(frame), 4)) < 0.3)
    frame.loc[200:, "time"] += pd.Timedelta(days=40)
    return frame.drop(index=[5, 50, 51, 52, 53, 54, 55, 120])


def streamed(model, frame):
    stream = model.stream()
    return pd.DataFrame([stream.update(row) for row in frame.to_dict("records")], index=frame.index)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first, second, atol=2e-4, rtol=1e-5, check_dtype=False)


@pytest.fixture(scope="module")
def model():
    train = plant(1500)
    train.loc[::3, "flow"] = np.nan
    return Estimator(["flow", "state"]).fit(train)


@pytest.fixture(
    scope="module",
    params=[
        {"method": QUICK, "repair": True},
        {"method": QUICK, "step": "4h", "hold": ["mode"]},
        {"method": EstimatorConfig.paper(steps=4, window=8)},
        {"method": EstimatorConfig.paper(steps=4, backbone="gru", rcft=False, shie=False), "step": "3h"},
        {"method": EstimatorConfig(steps=4, rcft=True, shie=True, width=8, layers=2)},
    ],
    ids=["repair", "patched", "paper", "plain-gru", "memory-and-rcft"],
)
def variant(request):
    return Estimator(["flow", "state"], **request.param).fit(plant(500))


def test_stream_table_and_torch_agree(variant):
    live = holed(plant(600, seed=1))
    predicted = variant.predict(live)
    assert_same(streamed(variant, live), predicted.drop(columns="time"))

    saved, patch = variant.model_, variant.schema_.patch
    network = EstimationNetwork(saved.schema, variant.engine_.targets, variant.method, saved.facts["periods"]).eval()
    set_weights(network, saved.under("network"))
    live = plant(600, seed=1)
    readings = to_readings(live, saved.schema)
    with torch.no_grad():
        values = torch.tensor(readings.values).view(1, 600 // patch, -1)
        outputs, _ = network(values, torch.tensor(readings.clock[None, patch - 1 :: patch] / 1e9))
    np.testing.assert_allclose(outputs[0, :, 0], variant.predict(live).flow[patch - 1 :: patch], atol=1e-3)


def test_the_future_never_changes_the_past(variant):
    live = holed(plant(400, seed=1))
    changed = live.copy()
    changed.loc[150:, SENSORS[:3]] *= 1000
    assert_same(variant.predict(changed).loc[:149], variant.predict(live).loc[:149])
    assert_same(variant.predict(live.loc[:149]), variant.predict(live).loc[:149])


def test_a_reloaded_model_gives_the_same_output(variant, tmp_path):
    variant.save(tmp_path / "m.gapless")
    live, loaded = holed(plant(300, seed=1)), gapless.load(tmp_path / "m.gapless")
    pd.testing.assert_frame_equal(loaded.predict(live), variant.predict(live), check_exact=True)
    assert loaded.get_params() == variant.get_params()


def test_it_is_accurate_and_calibrated(model):
    live = plant(1500, seed=2)
    predicted = model.predict(live)
    columns = ["time", "flow", "flow_lower", "flow_upper", "state", "state_p_high", "state_p_low", "status"]
    assert list(predicted) == columns
    assert metrics.mae(live.flow, predicted.flow) < 1.3  # the noise alone costs 0.8
    assert 0.83 < metrics.coverage(live.flow, predicted.flow_lower, predicted.flow_upper) < 0.97
    assert (predicted.state == live.state).mean() > 0.95
    assert (predicted.state_p_high + predicted.state_p_low).to_numpy() == pytest.approx(1)


def test_it_outlasts_sensors_that_die_or_lie(model):
    live = plant(600, seed=2)
    broken = live.assign(acc_x=np.nan, level=live.level.mask(live.index % 10 == 0, 1e12))
    assert metrics.mae(live.flow, model.predict(broken).flow) < 1.8


def test_a_dead_feed_is_stale_with_wider_intervals(model):
    live = plant(100, seed=2)
    live.loc[20:29, SENSORS[:2]] = np.nan
    live.loc[40, "level"] = 500
    live.loc[60:, SENSORS] = np.nan
    predicted = model.predict(live)
    assert predicted.status[[10, 25, 35, 40, 60, 99]].tolist() == ["ok", "degraded", "ok", "degraded", "stale", "stale"]
    width = predicted.flow_upper - predicted.flow_lower
    assert width[70:].min() > 1.5 * width[:20].median()
    assert predicted.notna().all(axis=None)


def test_absent_rows_equal_empty_rows(model):
    live = plant(100, seed=2)
    empty = live.copy()
    empty.loc[30:49, SENSORS] = np.nan
    assert_same(model.predict(live.drop(index=range(30, 50))), model.predict(empty).drop(index=range(30, 50)))


def test_columns_are_matched_by_name_and_the_target_is_ignored(model):
    live = plant(50, seed=2)
    with pytest.warns(GaplessWarning, match="'level'"):
        predicted = model.predict(live.drop(columns="level").assign(extra=1, flow=0).iloc[:, ::-1])
    assert_same(predicted, model.predict(live.assign(level=np.nan)))


def test_row_order_index_and_frame_kind_are_kept(model):
    live = plant(50, seed=2)
    before, shuffled = live.copy(), live.sample(frac=1, random_state=0)
    assert_same(model.predict(shuffled), model.predict(live).loc[shuffled.index])
    assert_same(model.predict(live.set_index("time")), model.predict(live).set_index("time"))
    assert_same(model.predict(pl.from_pandas(live)).to_pandas(), model.predict(live))
    pd.testing.assert_frame_equal(live, before)


def test_repair_flags_faults_and_leaves_good_readings_alone():
    repairer = Estimator("flow", ignore=["state"], repair=True, method=EstimatorConfig(steps=400)).fit(plant(1500))
    live = plant(600, seed=2)
    broken = live.assign(acc_x=live.acc_x + 2.0 * (live.index % 50 == 25), acc_y=live.acc_y.mask(live.index % 5 == 0))
    predicted, spiked = repairer.predict(broken), live.index % 50 == 25
    assert predicted.acc_x_fault[spiked].all()
    assert predicted.acc_x_fault[~spiked].mean() < 0.01
    assert metrics.mae(live.acc_x[spiked], predicted.acc_x_clean[spiked]) < 0.3
    assert metrics.mae(live.acc_y[::5], predicted.acc_y_clean[::5]) < 0.2
    assert (predicted.level_clean == live.level)[~predicted.level_fault].all()


def test_series_of_any_length_fit_and_never_leak():
    parts = [
        plant(rows, seed).assign(site=site) for seed, (site, rows) in enumerate({"a": 500, "b": 50, "c": 5}.items())
    ]
    parts[0].loc[490:, "level"] = 1000
    parts[1].loc[0, SENSORS] = np.nan
    parts[2][SENSORS[:3]] = 0.0
    table = pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)
    model = Estimator("flow", series="site", ignore=["state"], method=QUICK).fit(table)
    together = model.predict(table)
    for _, alone in table.groupby("site"):
        assert_same(model.predict(alone), together.loc[alone.index])


def test_awkward_columns_give_finite_and_honest_answers():
    train = plant(800).drop(columns=["time", "state"])
    train = train.assign(never=np.nan, five=5.0, rain=np.maximum(train.acc_x, 0), meter=5e7 + np.arange(800))
    train.loc[560:, "acc_y"] = train.loc[:500, "level"] = train.loc[600:, "flow"] = np.nan
    train["used"] = train.meter + 1
    predicted = Estimator(["flow", "five", "rain", "used"], method=EstimatorConfig(steps=60)).fit(train).predict(train)
    assert np.isfinite(predicted.drop(columns="status")).all(axis=None)
    assert (predicted[["five", "five_lower", "five_upper"]] == 5).all(axis=None)
    assert predicted.rain_lower.min() == 0
    assert (predicted.used % 4 != 0).any()  # float32 holds only every fourth number there


def test_a_slow_reading_is_unseen_before_its_time_and_is_no_fault():
    table = plant(600, step="1s").drop(columns="state")
    table["level"] = table.level.where(table.index % 60 == 0)
    model = Estimator("flow", method=QUICK).fit(table)
    changed = table.assign(level=table.level.mask(table.index == 120, 19.0))
    moved = model.predict(changed).flow != model.predict(table).flow
    assert moved.idxmax() == 120
    assert (model.predict(table).status == "ok").all()


def test_the_seed_fixes_the_model_and_scikit_learn_can_drive_it():
    train = plant(200).drop(columns="state")
    first = Estimator("flow", method=QUICK).fit(train)
    pipeline = make_pipeline(FunctionTransformer(), clone(first)).fit(train.drop(columns="flow"), train.flow)
    pd.testing.assert_frame_equal(pipeline.predict(train), first.predict(train), check_exact=True)
    assert_same(pickle.loads(pickle.dumps(first)).predict(train), first.predict(train))
    assert not clone(first).set_params(seed=1).fit(train).predict(train).equals(first.predict(train))


def test_update_follows_a_shift_and_refuses_noise(model, tmp_path):
    model.save(tmp_path / "m.gapless")
    shifted = plant(400, seed=3).eval("flow = flow + 8")
    tuned = gapless.load(tmp_path / "m.gapless").update(shifted)
    later = plant(300, seed=4).eval("flow = flow + 8")
    assert metrics.mae(later.flow, tuned.predict(later).flow) < metrics.mae(later.flow, model.predict(later).flow) / 3

    spoiled = plant(300, seed=3)
    learned_from = (29 - spoiled.index // 10) % 6 != 0
    spoiled.loc[learned_from, "flow"] = 200 - spoiled.flow
    kept = gapless.load(tmp_path / "m.gapless").update(spoiled)
    assert_same(kept.predict(later), model.predict(later))


@pytest.mark.parametrize(
    ("target", "options", "rows", "message"),
    [
        ("flux", {}, 100, "no target column 'flux'.*'flow'"),
        ("flow", {}, 10, "labelled on 10 rows; give at least 30"),
        ("flow", {"method": "magic"}, 100, "no method 'magic'; choose 'auto', 'shie-rcft'"),
        ("flow", {"classes": True}, 400, "400 classes"),
        ("flow", {"device": "abacus"}, 100, "device 'abacus'"),
        ("flow", {"method": EstimatorConfig(causal=False)}, 100, "may not read the future"),
        ("flow", {"method": EstimatorConfig(backbone="rnn")}, 100, "no backbone 'rnn'"),
    ],
)
def test_a_fit_that_cannot_work_says_why(target, options, rows, message):
    with pytest.raises(GaplessError, match=message):
        Estimator(target, **options).fit(plant(rows))


def test_damaged_and_foreign_model_files_are_refused_by_name(model, tmp_path):
    path = tmp_path / "m.gapless"
    model.save(path)
    whole = path.read_bytes()
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("readme.txt", "hello")
    flipped = whole[:90_000] + bytes([whole[90_000] ^ 1]) + whole[90_001:]
    for content in (whole[: len(whole) // 2], flipped, b"", b"time,x\n", (tmp_path / "other.zip").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(GaplessError, match="m.gapless is damaged or not a gapless model"):
            gapless.load(path)


def test_a_failed_save_leaves_the_earlier_file_whole(model, tmp_path, monkeypatch):
    path = tmp_path / "m.gapless"
    path.write_bytes(b"earlier")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "writestr", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_streaming_imports_neither_torch_nor_pandas(model, tmp_path):
    model.save(tmp_path / "m.gapless")
    program = (
        "import sys, gapless; answer = gapless.load('m.gapless').stream().update({'level': 20.5});"
        "print(answer['status'], 'torch' in sys.modules, 'pandas' in sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert shown.stdout.split() == ["degraded", "False", "False"]


def test_the_commands_fit_estimate_and_update(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plant(120).to_csv("plant.csv", index=False)
    assert main(["fit", "estimate", "plant.csv", "--target", "flow,state", "-o", "m.gapless"]) == 0
    assert "inputs: 'acc_x', 'acc_y', 'level', 'mode'" in capsys.readouterr().err
    assert main(["update", "plant.csv", "--model", "m.gapless", "-o", "m.gapless"]) == 0
    assert main(["estimate", "plant.csv", "--model", "m.gapless", "-o", "out.parquet"]) == 0
    assert_same(pd.read_parquet("out.parquet"), gapless.load("m.gapless").predict(plant(120)))
    capsys.readouterr()
    assert main(["classify", "plant.csv", "--model", "m.gapless"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "a model for `gapless estimate`" in line
