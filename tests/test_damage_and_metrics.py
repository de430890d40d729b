import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from gapless import GaplessError, damage, metrics

PATTERNS = [damage.points, damage.bursts, damage.outages, damage.sparsity]


def run_lengths(hit):
    edges = np.diff(hit.T.astype(int), prepend=0, append=0).ravel()
    return np.flatnonzero(edges < 0) - np.flatnonzero(edges > 0)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("rate", [0, 0.05, 0.4, 0.8, 0.95, 1])
def test_patterns_hit_the_rate_asked_for(pattern, rate):
    hit = pattern((400, 200, 10), rate, 1)
    assert hit.mean() == pytest.approx(rate, abs=0.015 if 0 < rate < 1 else 0)
    assert hit[:, 0].mean() == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_follow_their_seed(pattern):
    assert (pattern((500, 3), 0.4, 7) == pattern((500, 3), 0.4, 7)).all()
    assert (pattern((500, 3), 0.4, 7) != pattern((500, 3), 0.4, 8)).any()
    with pytest.raises(GaplessError, match="between 0 and 1"):
        pattern((5, 3), 40)


def test_bursts_cluster_and_blocks_have_their_length():
    assert run_lengths(damage.bursts((9000, 4), 0.2)).mean() > 3 * run_lengths(damage.points((9000, 4), 0.2)).mean()
    assert np.median(run_lengths(damage.sparsity((9000, 4), 0.3, block=24))) == 24


def test_stuck_and_dead_sensors():
    values = np.arange(8.0).reshape(4, 2)
    assert damage.stuck(values, damage.dead(values.shape, [1], start=2)).tolist() == [[0, 1], [2, 3], [4, 3], [6, 3]]


def test_corruption_is_multiplicative_and_unflagged():
    values, where = np.full((20_000, 1), 10.0), damage.points((20_000, 1), 0.5)
    corrupted = damage.corrupt(values, where, 1, strength=0.5)
    assert (corrupted[~where] == 10).all()
    assert corrupted[where].std() == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize(("part", "step_to_step"), [("noise", 2**0.5), ("offset", 0), ("drift", 0.014)])
def test_background_parts_have_their_size_and_speed(part, step_to_step):
    added = damage.background(np.zeros((1000, 500)), 2.0, **{"noise": 0, "offset": 0, "drift": 0, part: 0.5})
    assert added.std() == pytest.approx(1, rel=0.1)
    assert np.diff(added, axis=0).std() == pytest.approx(step_to_step, rel=0.15)


def test_subchannels_are_lost_together_and_the_input_is_untouched():
    values = np.ones((3000, 3))
    lost = np.isnan(damage.Damage(missing=0.3).apply(values, channel_of=[0, 0, 1]))
    assert (lost[:, 0] == lost[:, 1]).all()
    assert (lost[:, 0] != lost[:, 2]).any()
    assert (values == 1).all()


def test_mr_auc_by_hand():
    rates, scores = [0, 0.25, 0.5, 0.75], [1, 2, 4, 8]
    assert metrics.mr_auc(rates, scores, 0.25) == pytest.approx(1.5)
    assert metrics.mr_auc(rates, scores) == pytest.approx((1.5 + 3 + 6) / 3)
    assert metrics.mr_auc(rates, scores, 0.375) == pytest.approx((1.5 * 0.25 + 2.5 * 0.125) / 0.375)
    with pytest.raises(GaplessError):
        metrics.mr_auc(rates, scores, 0.9)


def test_voltage_metrics_by_hand():
    truth, estimate = np.array([[1, 2j], [-1 + 0.001j, 0]]), np.array([[1.1, 2], [-1 - 0.001j, 0]])
    assert metrics.voltage_rmse(truth, estimate) == pytest.approx((((0.01 + 2) / 2) ** 0.5 + 0.002 / 2**0.5) / 2)
    assert metrics.magnitude_mae(truth, estimate) == pytest.approx(0.1 / 4)
    assert metrics.angle_mae(truth, estimate) == pytest.approx((np.pi / 2 + 0.002) / 4)


def test_count_metrics_by_hand():
    truth, probabilities = [0, 2, np.nan], [[0.5, 0.5, 0], [0, 0.2, 0.8], [1, 0, 0]]
    assert metrics.expected_count_mae(truth, probabilities) == pytest.approx(0.35)
    cross_entropy = -(np.log(0.5) + np.log(0.8)) / 2
    assert metrics.expected_count_loss(truth, probabilities) == pytest.approx(cross_entropy + 0.05 * 0.145)
    assert metrics.accuracy(np.array(["a", "b", None]), ["a", "a", "a"]) == 0.5


@given(st.integers(0, 1000))
def test_auroc_matches_scikit_learn_over_the_classes_that_occur(seed):
    rng = np.random.default_rng(seed)
    truth, scores = rng.choice([0, 1, 3], 80), rng.random((80, 5)).round(1)
    expected = np.mean([roc_auc_score(truth == label, scores[:, label]) for label in (0, 1, 3)])
    assert metrics.auroc(truth, scores) == pytest.approx(expected)


@given(st.integers(0, 1000))
def test_dtw_matches_the_textbook_recursion(seed):
    truth, estimate = np.random.default_rng(seed).normal(size=(2, 7, 2))
    best = np.full((8, 8), np.inf)
    best[0, 0] = 0
    for i, j in itertools.product(range(7), repeat=2):
        best[i + 1, j + 1] = np.linalg.norm(truth[i] - estimate[j]) + min(best[i, j], best[i, j + 1], best[i + 1, j])
    assert metrics.dtw(truth, estimate) == pytest.approx(best[-1, -1])


def test_stability_index_by_hand():
    assert metrics.stability_index([0, 1, 3], [5, 7, 7]) == pytest.approx(1.5)
