"""How much of each correction to the linear forecast is kept."""

import numpy as np

from gapless.linear.segments import Array
from gapless.tasks.forecasting.practice import Trial

_LEAST_SHARE = 0.05
_STRETCHES = 8
_DOUBT = 3.0  # the networks' gain must exceed the root of this many standard errors to count at all


def weigh(trials: list[Trial], corrections: list[dict[str, Array]]) -> dict[str, float]:
    """Shares from none to all, by least squares. The networks' then shrink as far as their gain is uneven."""
    names = list(corrections[0])
    products = np.concatenate([_products(trial, made) for trial, made in zip(trials, corrections, strict=True)])
    damaged = np.concatenate([np.full(len(trial.truth), trial.damaged) for trial in trials])
    total = products[~damaged].sum(0) + 0.01 * products[damaged].sum(0)  # damaged trials only settle what is left open
    shares = np.zeros(len(names))
    for place in np.tile(np.arange(len(names)), 50):  # coordinate descent within the bounds
        step = (total[place, -1] - total[place, :-1] @ shares) / (total[place, place] + 1e-12)
        shares[place] = np.clip(shares[place] + step, 0, 1)

    networks = np.array([name != "unfilled" for name in names])
    stretches = np.array([part.sum(0) for part in np.array_split(products[~damaged], _STRETCHES)])
    without, with_them = (stretches @ mix @ mix for mix in (np.append(shares * ~networks, -1), np.append(shares, -1)))
    gains = without - with_them
    shares[networks] *= max(1 - _DOUBT * gains.var(ddof=1) / _STRETCHES / (max(gains.mean(), 0) ** 2 + 1e-30), 0)
    kept = np.where(shares >= _LEAST_SHARE, shares.round(3), 0)
    return dict(zip(names, kept.tolist(), strict=True))


def _products(trial: Trial, corrections: dict[str, Array]) -> Array:
    """For each origin, the sums of products among the corrections and, last, the linear forecast's error."""
    _, wanted, unit = trial.example(trial.scene.leads)
    linear = trial.scene.record.linear
    assert linear is not None
    rows = np.stack([*corrections.values(), wanted], 1) * (unit * linear.prior.scale[linear.targets, None])[:, None]
    rows = np.where(np.isnan(wanted)[:, None], 0, rows).reshape(*rows.shape[:2], -1)
    return rows @ rows.transpose(0, 2, 1)
