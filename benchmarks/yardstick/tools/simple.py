"""The usual first try: linear interpolation, a Hampel filter with a flat-line test, and the mean daily profile."""

import numpy as np

from ..cases import sensors
from .common import interpolated


class Tool:
    def __init__(self, variant):
        pass

    def fill(self, table):
        return interpolated(table)

    def repair(self, table):
        values = table[sensors(table)]
        median = values.rolling(49, center=True, min_periods=1).median()
        spread = 1.4826 * (values - median).abs().rolling(49, center=True, min_periods=1).median()
        run = values.apply(lambda s: s.groupby((s != s.shift()).cumsum()).transform("size"))
        suspect = ((values - median).abs() > 3 * spread) | (run >= 24)
        return values.mask(suspect & (values != 0))

    def forecaster(self, train, horizon):
        columns = sensors(train)

        def predict(history):
            last = history[columns][-336:].reset_index(drop=True)
            profile = last.groupby(last.index % 24).mean().fillna(last.mean()).fillna(train[columns].mean())
            return profile.to_numpy()[np.arange(horizon) % 24]

        return predict
