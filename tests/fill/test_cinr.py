import math

import numpy as np
import onnxruntime
import pytest
import torch

import gapless
from gapless.nn import CINRCA
from gapless.nn.cinr import positional_encoding


@pytest.fixture
def case():
    torch.manual_seed(0)
    observed = torch.ones(4, 20, 3, dtype=torch.bool)
    observed[1, [2, 7], 0] = observed[3, [0, 7, 19], 2] = False
    return CINRCA(3, width=8, heads=2), torch.randn(4, 20, 3).where(observed, torch.nan), observed


def test_positional_encoding_takes_any_real_time():
    expected = [math.sin(2.5), math.cos(2.5), math.sin(0.025), math.cos(0.025)]
    torch.testing.assert_close(positional_encoding(torch.tensor(2.5), 4), torch.tensor(expected))


def test_without_the_distance_term_the_decoder_is_plain_cross_attention():
    network, values = CINRCA(2, width=4, heads=2, layers=0, local=False), torch.randn(1, 5, 2)
    block, encoding = network.decoder, positional_encoding(torch.arange(5.0), 4)
    context = network.embed(torch.cat([values[0], torch.zeros(5, 2)], 1)) + encoding
    query, key, value = block.query(encoding), block.key(context), block.value(context)
    heads = [(query[:, h] @ key[:, h].T / math.sqrt(2)).softmax(1) @ value[:, h] for h in (slice(2), slice(2, 4))]
    attended = encoding + block.merge(torch.cat(heads, 1))
    expected = network.head(attended + block.mlp(attended))
    torch.testing.assert_close(network(values, torch.ones(1, 5, 2, dtype=torch.bool))[0], expected)


def test_inference_skips_complete_rows_and_windows_and_changes_nothing(case):
    network, values, observed = case
    everywhere, asked = network(values, observed), []
    network.decoder.register_forward_hook(lambda _, inputs, __: asked.append(inputs[0].shape[:2]))
    torch.testing.assert_close(network.impute(values, observed), values.where(observed, everywhere))
    network.impute(values[:1], observed[:1])
    assert asked == [(2, 3)]


def test_queries_fall_between_irregular_times(case):
    network, values, observed = case
    times = torch.rand(4, 20).mul(3).cumsum(1)
    at_rows = network(values, observed, times)
    torch.testing.assert_close(
        network(values, observed, times, times[:, 5:6] + 1e-4), at_rows[:, 5:6], atol=0.01, rtol=0
    )
    assert not torch.allclose(at_rows, network(values, observed), atol=1e-3)


def test_the_loss_has_two_terms_and_no_nan_gradient(case):
    shown, hidden = torch.tensor([True, True, False, False]), torch.tensor([False, False, True, False])
    truth = torch.tensor([1, 3, 4, torch.nan])
    assert CINRCA.loss(torch.zeros(4), truth, shown, hidden, alpha=2, beta=0.5) == 2 * 5 + 0.5 * 16
    network, values, observed = case
    CINRCA.loss(network(values, observed), values, observed, torch.zeros_like(observed)).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.fixture(scope="module")
def fitted(plant, holed):
    truth = plant(1000)
    truth = truth.assign(count=(truth.a - 16).clip(lower=0).round(), wind_dir=(truth.b * 20 + 100) % 360)
    table, config = holed(truth), gapless.ImputerConfig("cinr-ca", steps=120, width=16, window=32)
    return gapless.Imputer(method=config).fit(table), table, truth


def test_the_network_alone_fills_any_length(fitted):
    model, table, truth = fitted
    for rows in (5, 33, 999):
        filled = model.transform(table[:rows])
        assert len(filled) == rows
        assert filled.notna().all(axis=None)
    assert (filled.a - truth.a)[table.a.isna()].abs().mean() < 0.4 * truth.a.std()


@pytest.mark.parametrize("batch", [1, 7])
def test_the_standalone_graph_equals_transform(fitted, batch):
    model, table, truth = fitted
    windows = [(truth if start == 32 else table)[start : start + 32] for start in range(0, 32 * batch, 32)]
    session = onnxruntime.InferenceSession(model.model_.graphs["fill"])
    [filled] = session.run(None, {"readings": np.stack([window.drop(columns="time") for window in windows])})
    np.testing.assert_allclose(filled, [model.transform(w).drop(columns="time") for w in windows], atol=1e-2)
    complete = truth[:32].drop(columns="time").to_numpy()[None]
    np.testing.assert_array_equal(session.run(None, {"readings": complete})[0], complete)


def test_an_updated_model_keeps_its_standalone_graph(fitted, tmp_path):
    model, table, _ = fitted
    model.save(tmp_path / "m")
    updated = gapless.load(tmp_path / "m").update(table[:400])
    assert updated.transform(table).notna().all(axis=None)
    assert "fill" in updated.model_.graphs
