import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def plant():
    """Makes hourly readings of three sensors that share a daily cycle and a slow wander."""

    def make(rows=600, seed=0):
        rng = np.random.default_rng(seed)
        wander = np.convolve(rng.standard_normal(rows + 39), 0.9 ** np.arange(40), "valid") * 0.4
        day = np.sin(2 * np.pi * np.arange(rows) / 24)
        noise = rng.standard_normal((3, rows)) * 0.05
        return pd.DataFrame(
            {
                "time": pd.date_range("2024-01-01", periods=rows, freq="h"),
                "a": 20 + 2 * day + wander + noise[0],
                "b": -5 - day + 2 * wander + noise[1],
                "c": 100 + 3 * day - wander + noise[2],
            }
        )

    return make


@pytest.fixture(scope="session")
def holed():
    """Empties a share of a table's float cells at random."""

    def make(table, rate=0.15, seed=1):
        floats = table.select_dtypes("float")
        return table.assign(**floats.mask(np.random.default_rng(seed).random(floats.shape) < rate))

    return make
