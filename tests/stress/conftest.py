import numpy as np
import pandas as pd
import pytest

import gapless


def plant(rows, seed=0, start="2024-01-01"):
    """Three hourly sensors with a daily cycle. `y` follows from `a` alone."""
    rng, hours = np.random.default_rng(seed), np.arange(rows)
    waves = np.sin(2 * np.pi * hours[:, None] / 24 + np.array([0, 1.5, 4]))
    a, b, c = (10 + waves + rng.normal(0, [0.6, 0.1, 0.1], (rows, 3))).T
    return pd.DataFrame({"time": pd.date_range(start, periods=rows, freq="h"), "a": a, "b": b, "c": c, "y": 2 * a})


@pytest.fixture(scope="session", name="plant")
def plant_maker():
    return plant


@pytest.fixture(scope="session")
def rows():
    table = plant(900)
    return table[:600], table[600:]


@pytest.fixture(scope="session")
def quick():
    return {"sweep": gapless.Sweep((0.25, 0.5, 0.75), (3, 12), corruption=(0.1,), high=(0.2,)), "trials": 4}


@pytest.fixture(scope="session")
def estimator(rows):
    return gapless.Estimator("y", method=gapless.EstimatorConfig(steps=100, width=16)).fit(rows[0])


@pytest.fixture(scope="session")
def forecaster(rows):
    method = gapless.ForecasterConfig(gapless.TCFConfig(width=8, patch=8), steps=10, batch=8)
    return gapless.Forecaster(6, lookback=48, method=method, ignore="y").fit(rows[0])


@pytest.fixture(scope="session")
def imputer(rows):
    return gapless.Imputer(method="linear", ignore="y").fit(rows[0])
