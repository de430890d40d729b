import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import gapless
from gapless.nn.tcf import TCFConfig, tcf_loss
from gapless.nn.tcf.attention import BandedAttention, GlobalSparseAttention, ProximityAttention
from gapless.nn.tcf.embedding import time_gaps
from gapless.nn.tcf.filling import HybridFilling


def case(steps=40, leads=5, channels=3, batch=2):
    torch.manual_seed(0)
    values, observed = torch.randn(batch, steps, channels), torch.rand(batch, steps, channels) > 0.5
    return values, observed, (torch.rand(batch, steps + leads).double() + 0.5).cumsum(1)


def network(**changes):
    torch.manual_seed(0)
    tcf = gapless.nn.TCF(3, periods=[24], config=replace(TCFConfig(patch=4), **changes))
    torch.nn.init.normal_(tcf.decoder.output.weight)
    return tcf


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9)), min_size=1, max_size=40))
def test_time_gap_is_the_time_since_the_last_reading(rows):
    observed, times = np.array(rows)[:, 0] > 0, np.cumsum(np.array(rows)[:, 1])
    last, expected = times[0] - 1, []
    for seen, time in zip(observed, times, strict=True):
        last = time if seen else last
        expected.append(time - last)
    assert time_gaps(torch.tensor(observed)[None, :, None], torch.tensor(times)[None]).flatten().tolist() == expected


@given(st.lists(st.sampled_from([0.0, 0.5, 1.0, 2.7, 9.0, 16.0]), min_size=1, max_size=30))
def test_proximity_by_running_sums_equals_the_quadratic_kernel(gaps):
    gaps = torch.tensor([gaps])
    values = torch.linspace(-1, 1, gaps.numel() * 2).reshape(1, -1, 2)
    expected = torch.softmax(-2.0 * (gaps[..., None] - gaps[:, None]).abs(), -1) @ values
    torch.testing.assert_close(ProximityAttention()(gaps, values), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("offsets", [range(-2, 3), range(0, -32, -4)])
def test_banded_attention_equals_masked_full_attention(offsets):
    torch.manual_seed(0)
    attention, tokens = BandedAttention(8, offsets), torch.randn(2, 19, 8)
    allowed = torch.isin(torch.arange(19) - torch.arange(19)[:, None], torch.tensor(offsets))
    expected = torch.nn.functional.scaled_dot_product_attention(
        attention.query(tokens), attention.key(tokens), tokens, allowed
    )
    torch.testing.assert_close(attention(tokens, tokens), expected)


def test_global_attention_reads_only_its_few_keys():
    weights = GlobalSparseAttention(8, keys=5)(torch.randn(1, 30, 8), torch.eye(30)[None])[0]
    assert (weights.sum(0) > 0).sum() == 5


def test_filling_changes_only_missing_cells():
    values, observed, _ = case()
    filled = HybridFilling(3, 8, 4, 4)(
        values * observed, observed.float(), torch.ones_like(values), torch.randn(2, 10, 8)
    )
    assert torch.equal(filled[observed], values[observed])
    assert (filled[~observed] != 0).all()


def test_what_stands_in_a_missing_cell_is_never_read():
    values, observed, times = case(steps=41)
    tcf = network()
    assert torch.equal(tcf(values, observed, times), tcf(values.masked_fill(~observed, math.nan), observed, times))
    assert tcf(values, torch.zeros_like(observed), times).isfinite().all()


@pytest.mark.parametrize(
    "off",
    [
        {"sparse_embedding": False},
        {"filling": False},
        {"branches": ()},
        {"branches": ("local", "global", "context")},
        {"dilations": (1,)},
        {"dilations": ()},
        {"cross_attention": False},
    ],
)
def test_each_part_can_be_switched_off_and_the_rest_all_learn(off):
    whole, less = network(), network(**off)
    assert sum(map(torch.numel, less.parameters())) < sum(map(torch.numel, whole.parameters()))
    less(*case()).square().sum().backward()
    assert [name for name, weight in less.named_parameters() if weight.grad is None] in (
        [],
        ["context.weight", "context.bias"],
    )


def test_no_array_grows_with_the_square_of_the_length():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    with Largest() as largest:
        network(patch=1)(*case(steps=2048, batch=1))
    assert largest.size <= 2048 * 256


def test_loss_follows_the_equations_and_skips_missing_truth():
    forecast, truth = torch.tensor([[[1.0], [3.0]]]), torch.tensor([[[0.0], [1.0]]])
    assert tcf_loss(forecast, truth, 0.5, 0.1) == pytest.approx(2.5 + 0.5 * (1.5 * 1 + 2 * 4) / 2 + 0.1 * 4)
    assert tcf_loss(forecast, torch.tensor([[[math.nan], [1.0]]]), 0, 0) == 4
    assert tcf_loss(forecast, truth * math.nan, 0.5, 0) == 0
