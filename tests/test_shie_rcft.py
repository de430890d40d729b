import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf, softmax
from torch import nn

from gapless.nn import RCFT, SHIE, AttentionPool, MirroredOutput
from gapless.nn.intake import NEVER, Steps, recall
from gapless.nn.rcft import Fusion
from gapless.nn.temporal.attention import WindowedAttention


class RunningSum(nn.Module):
    """A user's own causal block."""

    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)

    def forward(self, x, state):
        total = self.mix(x).cumsum(dim=1) / 20 + (0 if state is None else state)
        return total, total[:, -1:]


BACKBONES = ["lstm", "gru", "transformer", RunningSum]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def array(tensor):
    return tensor.detach().double().numpy()


def test_shie_is_equation_3():
    shie, x = SHIE(channels=2, subchannels=2, width=3, sub_width=4), np.array([[0.5, -1.0], [np.nan, 7.0]])

    def linear(layer, inputs):
        return inputs @ array(layer.weight).T + array(layer.bias)

    def feed_forward(layers, inputs):
        y = linear(layers[0], inputs)
        y = y * (1 + erf(y / 2**0.5)) / 2
        return (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-5)

    y = feed_forward(shie.expand, np.array([[0.5, -1.0, 1], [0, 0, 0]]))  # subchannels share one mask
    expected = linear(shie.project, feed_forward(shie.aggregate, y.T).ravel())
    np.testing.assert_allclose(array(shie(torch.tensor(x).float())), expected, atol=1e-5)


def test_what_lies_under_the_mask_reaches_neither_output_nor_gradient():
    shie, x, observed = SHIE(3, 2), torch.randn(2, 5, 3, 2), torch.rand(2, 5, 3) > 0.5
    poisoned = torch.where(observed[..., None], x, torch.nan).requires_grad_()
    output = shie(poisoned, observed)
    output.square().sum().backward()
    assert torch.equal(output, shie(x, observed))
    assert all(tensor.grad.isfinite().all() for tensor in (poisoned, *shie.parameters()))


def test_fusion_by_hand():
    fusion = Fusion(branches=2, width=1, heads=1)
    with torch.no_grad():
        fusion.query_key_value.weight.copy_(torch.tensor([[1.0, 2, 3], [-1, 0.5, 4]]).view(2, 1, 1, 3))
        fusion.output.weight.copy_(torch.tensor([1.0, 10]).view(2, 1, 1, 1))
    # Inputs 1 and 2 give queries 1 and -2, keys 2 and 1, and values 3 and 8.
    first, second = 1 / (1 + math.exp(1 - 2)), 1 / (1 + math.exp(-2 + 4))
    expected = [3 * first + 8 * (1 - first), 10 * (3 * second + 8 * (1 - second))]
    assert fusion(torch.tensor([1.0, 2]).view(2, 1, 1, 1)).flatten().tolist() == pytest.approx(expected)


def test_windowed_attention_is_rope_with_shared_keys():
    block, x = WindowedAttention(branches=1, width=4, heads=2, window=3), torch.randn(1, 1, 6, 4)
    query, (key, value) = array(block.query(x))[0, 0], np.split(array(block.key_value(x))[0, 0], 2, axis=1)
    turn = np.exp(1j * np.arange(6))  # a head of size 2 is a complex number that turns one radian a step
    heads = np.zeros((6, 4))
    for head in (slice(0, 2), slice(2, 4)):
        scores = np.outer(query[:, head] @ [1, 1j] * turn, np.conj(key @ [1, 1j] * turn)).real / 2**0.5
        for step in range(6):
            seen = slice(max(0, step - 2), step + 1)
            heads[step, head] = softmax(scores[step, seen]) @ value[seen]
    np.testing.assert_allclose(array(block(x)[0])[0, 0], heads @ array(block.output.weight), atol=1e-5)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("modalities", [1, 3])
@torch.no_grad()
def test_whole_chunked_and_stepwise_runs_agree_well_past_the_window(backbone, modalities):
    rcft, x = RCFT(modalities, 8, backbone=backbone, window=5), torch.randn(2, 60, modalities, 8)
    whole, _ = rcft(x)
    for cuts in (sorted(np.random.default_rng(0).choice(range(1, 60), 9, replace=False)), range(1, 60)):
        state, parts = None, []
        for chunk in x.tensor_split(list(cuts), dim=1):
            part, state = rcft(chunk, state)
            parts.append(part)
        torch.testing.assert_close(torch.cat(parts, dim=1), whole, atol=1e-4, rtol=0)


@pytest.mark.parametrize("backbone", BACKBONES)
@torch.no_grad()
def test_a_change_reaches_other_modalities_but_not_the_past_or_other_rows(backbone):
    rcft, x = RCFT(3, 8, backbone=backbone, window=5), torch.randn(2, 20, 3, 8)
    changed = x.clone()
    changed[0, 10:, 0] *= 1000
    moved = (rcft(changed)[0] - rcft(x)[0]).abs().amax(dim=-1)
    assert moved[0, :10].max() == moved[1].max() == 0
    assert moved[0, 10].min() > 0


def test_the_non_causal_backbone_reads_ahead():
    x = torch.randn(1, 6, 2, 8, requires_grad=True)
    RCFT(2, 8, causal=False)(x)[0][0, 0, 0, 0].backward()
    assert x.grad[0, -1].abs().max() > 0


def test_a_deep_stack_passes_gradients_to_its_first_layer():
    x = torch.randn(1, 4, 2, 8, requires_grad=True)
    (RCFT(2, 8, layers=48, backbone="transformer")(x)[0] * torch.randn(8)).sum().backward()
    assert 0.01 < x.grad.abs().mean() < 100


def test_pooling_leaves_out_padding_and_the_mirror_restores_the_axes():
    pool, x = AttentionPool(4), torch.randn(1, 5, 4)
    padded = torch.cat([x, torch.full((1, 3, 4), torch.nan)], dim=1)
    torch.testing.assert_close(pool(padded, torch.arange(8)[None] < 5), pool(x))
    assert MirroredOutput(4, channels=7, subchannels=2)(x).shape == (1, 5, 7, 2)


@given(st.lists(st.one_of(st.none(), st.integers(-9, 9)), min_size=1, max_size=30), st.integers(1, 7))
def test_recall_matches_a_plain_loop_in_any_chunks(readings, size):
    expected, seen, age = [], [], NEVER
    for reading in readings:
        seen, age = (seen, age + 1) if reading is None else ([*seen, reading], 0)
        latest = ((seen[:1] or [0]) * 3 + seen)[-3:]
        expected.append([latest[2], latest[1], sorted(latest)[1], age])
    values = torch.tensor([math.nan if reading is None else float(reading) for reading in readings]).view(1, -1, 1)
    state, found = None, []
    for chunk in values.split(size, dim=1):
        recalled, state = recall(Steps(chunk.nan_to_num(), ~chunk.isnan()), state)
        found += torch.cat(recalled, dim=-1)[0].tolist()
    assert found == expected
