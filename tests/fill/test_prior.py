import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapless.linear import prior as prior_module
from gapless.linear import segments
from gapless.linear.autoregression import Autoregression, Solver
from gapless.linear.periods import find_periods
from gapless.linear.prior import Prior, fit_prior
from gapless.table.schema import HOUR


def whole(values):
    return np.array([0, len(values)]), np.arange(len(values)) * HOUR


def test_the_solve_is_the_gaussian_conditional_mean():
    rng = np.random.default_rng(0)
    slope, root, slots = np.array([[0.7, 0.2], [-0.1, 0.8]]), np.array([[1.0, 0.0], [0.6, 0.5]]), 30
    white = np.linalg.inv(root).T
    model = Autoregression(np.array([1]), [white.astype("f4"), np.vstack([white, -slope.T @ white]).astype("f4")])
    response = sum(np.kron(np.eye(slots, k=-lag), np.linalg.matrix_power(slope, lag) @ root) for lag in range(slots))
    covariance = response @ response.T
    values, missing = response @ rng.standard_normal(2 * slots), rng.random(2 * slots) < 0.5
    expected = covariance[missing][:, ~missing] @ np.linalg.solve(covariance[~missing][:, ~missing], values[~missing])
    solved = Solver(model, np.array([0, slots])).solve((values * ~missing).reshape(-1, 2), missing.reshape(-1, 2), 60)
    np.testing.assert_allclose(solved.ravel()[missing], expected, atol=0.01)


@pytest.mark.parametrize(("period", "rate"), [(24, 0), (24, 0.8), (37, 0.3), (7, 0.3), (150, 0.5)])
def test_a_period_is_found_without_a_calendar(period, rate):
    rng = np.random.default_rng(0)
    values = np.sin(2 * np.pi * np.arange(6000) / period)[:, None] + 0.3 * rng.standard_normal((6000, 3))
    values[rng.random(values.shape) < rate] = np.nan
    assert find_periods(values, whole(values)[0]) == [pytest.approx(period, rel=0.03)]


def test_the_day_and_the_week_are_found():
    hours = np.arange(3000)
    values = np.sin(2 * np.pi * hours / 24) + (hours // 24 % 7 >= 5) + np.random.default_rng(0).normal(0, 0.3, 3000)
    assert find_periods(values[:, None], whole(values)[0], HOUR) == [24, 168]


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_random_walks_have_no_period(seed):
    noise = np.random.default_rng(seed).standard_normal((3000, 4))
    for values in (noise, noise.cumsum(0)):
        assert find_periods(values, whole(values)[0], HOUR) == []


def test_related_channels_carry_a_long_outage(plant):
    truth = plant(2000)[["a", "b", "c"]].to_numpy()
    values = truth.copy()
    values[900:1000, 0] = np.nan
    filled = fit_prior(values, *whole(values), HOUR).fill(values, *whole(values))
    assert np.abs(filled - truth)[900:1000, 0].mean() < 0.15 * truth[:, 0].std()


def test_state_round_trips_and_segments_are_independent(plant, holed):
    values = holed(plant(1000), 0.4)[["a", "b", "c"]].to_numpy()
    prior, starts, clock = fit_prior(values, *whole(values), HOUR), np.array([0, 400, 1000]), whole(values)[1]
    plain, arrays = prior.state()
    other = np.vstack([values[:400] * 1000, values[400:]])
    again = Prior.from_state(json.loads(json.dumps(plain)), arrays).fill(other, starts, clock)
    np.testing.assert_allclose(again[400:], prior.fill(values, starts, clock)[400:], rtol=1e-6)


def test_chunks_leave_no_seams(plant, holed, monkeypatch):
    values = holed(plant(6000))[["a", "b", "c"]].to_numpy()
    prior = fit_prior(values, *whole(values), HOUR)
    at_once = prior.fill(values, *whole(values))
    monkeypatch.setattr(prior_module, "CHUNK_CELLS", 1)
    np.testing.assert_allclose(prior.fill(values, *whole(values)), at_once, atol=0.01)


def test_a_wide_table_keeps_related_channels_together():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((500, 2))[:, np.arange(60) % 2] + 0.2 * rng.standard_normal((500, 60))
    blocks = [set(channels % 2) for channels, _ in fit_prior(values, *whole(values), HOUR).blocks]
    assert sorted(map(sorted, blocks)) == [[0], [1]]


@given(st.lists(st.lists(st.none() | st.integers(-9, 9), min_size=1, max_size=8), min_size=1, max_size=4))
def test_interpolation_matches_pandas_within_each_segment(parts):
    series = [pd.Series(part, dtype=float) for part in parts]
    expected = pd.concat(part.interpolate(limit_direction="both") for part in series)
    starts = np.cumsum([0, *map(len, parts)])
    np.testing.assert_allclose(segments.interpolate(np.concatenate(series)[:, None], starts, np.nan)[:, 0], expected)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 30), st.integers(0, 9))
def test_chunks_keep_every_slot_once(sizes, size, margin):
    slots = np.arange(sum(sizes))
    kept = [slots[read][keep] for read, keep, _ in segments.chunks(np.cumsum([0, *sizes]), size, margin)]
    np.testing.assert_array_equal(np.concatenate(kept), slots)
