"""Seeded damage, written apart from the product's own simulator so that neither can hide the other's faults."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.stats import norm


def points(shape, rate, rng):
    return rng.random(shape) < rate


def outages(shape, rate, rng, shortest=6, longest=96):
    """Runs of missing steps, one channel at a time, until `rate` of each channel is hidden."""
    hidden = np.zeros(shape, bool)
    for column in hidden.T:
        while column.mean() < rate:
            start = rng.integers(len(column))
            column[start : start + rng.integers(shortest, longest + 1)] = True
    return hidden


def mixed(shape, rate, rng):
    """Outages for half of the rate, single points for the rest."""
    return outages(shape, rate / 2, rng) | points(shape, rate / (2 - rate), rng)


def bursts(shape, rate, rng, width):
    """Thresholded moving average of white noise (SHIE-RCFT paper, equation 5)."""
    smooth = uniform_filter1d(rng.standard_normal(shape), width, axis=0, mode="wrap")
    return smooth < norm.ppf(rate, scale=width**-0.5)


def degrade(values, rate, rng, channel_of, width):
    """Flagged bursts at `rate`, 5% unflagged multiplicative corruption, and background noise. Rate 0 is raw."""
    if rate == 0:
        return values.copy()
    shape = (len(values), channel_of.max() + 1)
    corrupt = bursts(shape, 0.05, rng, width)[:, channel_of]
    noisy = values * (1 + 0.5 * corrupt * rng.standard_normal(values.shape))
    noisy = noisy + 0.02 * np.nanstd(values, axis=0) * rng.standard_normal(values.shape)
    return np.where(bursts(shape, rate, rng, width)[:, channel_of], np.nan, noisy)


def faults(values, rng):
    """Spikes of 2 to 6 standard deviations (1%), runs offset by 2 to 4 (2%), and frozen runs (2%)."""
    out, sd = values.copy(), np.nanstd(values, axis=0)
    out += points(values.shape, 0.01, rng) * rng.choice([-1, 1], values.shape) * rng.uniform(2, 6, values.shape) * sd
    for column, size in zip(out.T, sd, strict=True):
        for start in rng.integers(len(column), size=len(column) // 600):
            column[start : start + rng.integers(6, 19)] += rng.choice([-1, 1]) * rng.uniform(2, 4) * size
        for start in rng.integers(len(column), size=len(column) // 2400):
            column[start : start + rng.integers(24, 73)] = column[start]
    return np.where(np.isnan(values), np.nan, out)
