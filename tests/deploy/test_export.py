"""Exported graphs, run in bare onnxruntime by their own metadata."""

import json

import numpy as np
import onnxruntime
import pytest

import gapless
from gapless.cli import main

pytestmark = pytest.mark.filterwarnings("error::gapless.errors.GaplessWarning")
STEPS = 1000


def exported(path, folder):
    assert main(["export", str(path), "-o", str(folder / "model.onnx")]) == 0
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return session, {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}


def arrays(table, about, batch):
    """`[batch, step, input]` readings and `[batch, step]` epoch seconds."""
    codes = {name: table[name].map(levels.index) for name, levels in about["schema"]["categories"].items()}
    values = table.assign(**codes)[about["inputs"]].to_numpy(float).reshape(batch, -1, len(about["inputs"]))
    return values, table["time"].dt.as_unit("s").astype("int64").to_numpy(float).reshape(batch, -1)


@pytest.fixture(scope="module", params=["lstm", "transformer"])
def estimator(request, recipes, tmp_path_factory):
    """Fitted on enough days, in a zone, to read the calendar."""
    table, folder = recipes.pumps(2, 400), tmp_path_factory.mktemp("export")
    table["time"] = table["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    method = gapless.EstimatorConfig(steps=8, width=8, backbone=request.param)
    model = gapless.Estimator(["power", "worn"], series="pump", method=method).fit(table)
    model.save(folder / "model.gapless")
    return model, *exported(folder / "model.gapless", folder)


@pytest.mark.parametrize("batch", [1, 7])
def test_an_estimator_step_by_step_equals_predict(estimator, recipes, batch):
    (model, session, about), table = estimator, recipes.pumps(batch, STEPS, seed=3)
    table["time"] = table["time"].dt.tz_localize("UTC")
    values, time = arrays(table, about, batch)
    size = next(port.shape[1] for port in session.get_inputs() if port.name == "state")
    state, steps = np.zeros((batch, size), np.float32), []
    for step in range(STEPS):
        estimates, state = session.run(None, {"values": values[:, [step]], "time": time[:, [step]], "state": state})
        steps.append(estimates)
    outputs, expected = np.concatenate(steps, 1).reshape(batch * STEPS, -1), model.predict(table)
    for name, column in zip(about["outputs"], outputs.T, strict=True):
        if name in about["codes"]:
            assert np.take(about["codes"][name], column.astype(int)).tolist() == expected[name].tolist()
        else:
            np.testing.assert_allclose(column, expected[name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("batch", [1, 7])
def test_a_classifier_equals_predict(model_file, model, recipes, tmp_path, batch):
    (session, about), table = exported(model_file("classify"), tmp_path), recipes.pumps(batch, STEPS, seed=3)
    [probabilities] = session.run(None, {"values": arrays(table, about, batch)[0]})
    np.testing.assert_allclose(probabilities, model("classify").predict(table)[about["outputs"]], atol=1e-5)


@pytest.mark.parametrize("batch", [1, 7])
def test_tcf_equals_predict_along_the_record(model_file, model, recipes, tmp_path, batch):
    (session, about), table = exported(model_file("tcf"), tmp_path), recipes.pumps(batch, STEPS, seed=3)
    values, time = arrays(table, about, batch)
    for end in range(STEPS, about["lookback"], -97):
        window = slice(end - about["lookback"], end)
        paths = session.run(None, {"readings": values[:, window], "time": time[:, window]})
        expected = model("tcf").predict(table.groupby("pump").head(end))
        for path, ending in zip(paths, ("", "_lower", "_upper"), strict=True):
            wanted = expected[[name + ending for name in about["outputs"]]]
            np.testing.assert_allclose(path.reshape(batch * about["horizon"], -1), wanted, rtol=1e-4)


@pytest.mark.parametrize("batch", [1, 7])
def test_cinr_ca_equals_transform_window_by_window(model_file, model, recipes, tmp_path, batch):
    session, about = exported(model_file("cinr-ca"), tmp_path)
    table = recipes.pumps(batch, -(-STEPS // about["window"]) * about["window"], seed=3)
    values, _ = arrays(table, about, batch)
    windows = np.split(values, values.shape[1] // about["window"], axis=1)
    filled = np.concatenate([session.run(None, {"readings": window})[0] for window in windows], 1)
    expected = model("cinr-ca").transform(table.assign(pump=np.arange(len(table)) // about["window"]))
    # Both round to the readings' two decimals.
    np.testing.assert_allclose(filled.reshape(len(table), -1), expected[about["outputs"]], atol=0.0101)


@pytest.mark.parametrize(("name", "remedy"), [("fill", "cinr-ca"), ("forecast", "tcf")])
def test_a_model_with_the_linear_prior_is_refused(model_file, tmp_path, capsys, name, remedy):
    assert main(["export", model_file(name), "-o", str(tmp_path / "model.onnx")]) == 1
    assert f"--method {remedy}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
