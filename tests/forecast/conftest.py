from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gapless
from gapless.runtime.forecast_config import METHODS


def make_plant(rows=2400, seed=0, start="2024-01-01"):
    """A daily cycle with slow noise, a follower six hours behind it, and an unrelated sensor."""
    rng = np.random.default_rng(seed)
    wander = np.zeros(rows + 6)
    for step, shock in enumerate(rng.normal(0, 0.3, rows + 5), 1):
        wander[step] = 0.9 * wander[step - 1] + shock
    time = pd.date_range(start, periods=rows, freq="h")
    return pd.DataFrame(
        {
            "time": time,
            "load": 50 + 5 * np.sin(2 * np.pi * time.hour.to_numpy() / 24) + wander[6:],
            "echo": wander[:-6] + rng.normal(0, 0.05, rows),
            "noise": rng.normal(0, 1, rows),
        }
    )


@pytest.fixture(scope="session")
def plant():
    return make_plant


@pytest.fixture(scope="session")
def quick():
    """Each method with a short training."""
    return {name: replace(config, steps=40, batch=24) for name, config in METHODS.items()}


@pytest.fixture(scope="session")
def models(quick):
    fitted = {}

    def get(method):
        if method not in fitted:
            fitted[method] = gapless.Forecaster(12, lookback=96, method=quick[method]).fit(make_plant()[:1800])
        return fitted[method]

    return get


@pytest.fixture(params=list(METHODS))
def model(request, models):
    return models(request.param)
