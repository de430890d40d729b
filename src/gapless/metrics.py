"""The papers' metrics, on plain arrays. Cells whose truth is missing are left out."""

import numpy as np
from numpy.typing import ArrayLike

from gapless.errors import GaplessError


def _mean_where_known(errors: np.ndarray, truth: np.ndarray) -> float:
    return float(errors[np.broadcast_to(~np.isnan(truth), errors.shape)].mean())


def mae(truth: ArrayLike, estimate: ArrayLike) -> float:
    truth = np.asarray(truth, float)
    return _mean_where_known(np.abs(truth - np.asarray(estimate, float)), truth)


def mse(truth: ArrayLike, estimate: ArrayLike) -> float:
    truth = np.asarray(truth, float)
    return _mean_where_known(np.square(truth - np.asarray(estimate, float)), truth)


def coverage(truth: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """The share of true values that lie inside their interval."""
    truth = np.asarray(truth, float)
    return _mean_where_known((np.asarray(lower) <= truth) & (truth <= np.asarray(upper)), truth)


def mr_auc(rates: ArrayLike, scores: ArrayLike, up_to: float | None = None) -> float:
    """The mean score over missing rates from the first to `up_to`, by the trapezoid rule (SHIE-RCFT, C.1)."""
    rates, scores = np.asarray(rates, float), np.asarray(scores, float)
    limit = rates[-1] if up_to is None else up_to
    if not rates[0] < limit <= rates[-1] + 1e-9 or (np.diff(rates) <= 0).any():
        raise GaplessError(
            f"MR-AUC up to {limit:g} needs rising rates that reach it; got {rates[0]:g} to {rates[-1]:g}"
        )
    grid = np.append(rates[rates < limit], limit)
    return float(np.trapezoid(np.interp(grid, rates, scores), grid) / (limit - rates[0]))


def voltage_rmse(truth: ArrayLike, estimate: ArrayLike, epsilon: float = 1e-8) -> float:
    """Relative RMSE over nodes, averaged over time, for complex `[time, node]` voltages (SHIE-RCFT, equation 9)."""
    truth = np.asarray(truth)
    relative = np.abs(truth - np.asarray(estimate)) ** 2 / (np.abs(truth) ** 2 + epsilon)
    return float(np.sqrt(np.ma.masked_array(relative, np.isnan(truth)).mean(axis=-1)).mean())


def magnitude_mae(truth: ArrayLike, estimate: ArrayLike) -> float:
    """SHIE-RCFT, equation 10."""
    return mae(np.abs(truth), np.abs(estimate))


def angle_mae(truth: ArrayLike, estimate: ArrayLike) -> float:
    """In radians, the short way round; a node with no voltage has no error (SHIE-RCFT, equation 11)."""
    truth = np.asarray(truth)
    return _mean_where_known(np.abs(np.angle(truth * np.conj(estimate))) * (truth != 0), truth)


def _expected_count(probabilities: ArrayLike) -> np.ndarray:
    probabilities = np.asarray(probabilities, float)
    return probabilities @ np.arange(probabilities.shape[-1])


def expected_count_mae(truth: ArrayLike, probabilities: ArrayLike) -> float:
    """MAE of the expected class, where column `i` of `probabilities` is a count of `i` (SHIE-RCFT, equation 14)."""
    return mae(truth, _expected_count(probabilities))


def expected_count_loss(truth: ArrayLike, probabilities: ArrayLike, weight: float = 0.05) -> float:
    """Cross-entropy plus `weight` times the expected count's squared error (SHIE-RCFT, equation 13)."""
    truth = np.asarray(truth, float)
    chance = np.take_along_axis(np.asarray(probabilities, float), np.nan_to_num(truth).astype(int)[..., None], -1)
    return _mean_where_known(-np.log(chance[..., 0]), truth) + weight * mse(truth, _expected_count(probabilities))


def _labelled(truth: np.ndarray) -> np.ndarray:
    if truth.dtype != object:
        return truth == truth
    return np.reshape([label is not None and str(label) not in ("nan", "<NA>") for label in truth.flat], truth.shape)


def accuracy(truth: ArrayLike, estimate: ArrayLike) -> float:
    truth = np.asarray(truth)
    known = _labelled(truth)
    return float(np.mean(truth[known] == np.asarray(estimate)[known]))


def auroc(truth: ArrayLike, probabilities: ArrayLike) -> float:
    """One class against the rest, averaged over the classes that occur.

    `truth` holds class numbers; `probabilities` is `[case, class]`, or the chance of class 1 alone.
    """
    truth, scores = np.asarray(truth, float), np.asarray(probabilities, float)
    known = ~np.isnan(truth)
    truth, scores = truth[known], (np.column_stack([-scores, scores]) if scores.ndim == 1 else scores)[known]
    classes = np.unique(truth).astype(int)
    if len(classes) < 2:
        raise GaplessError("AUROC needs cases of at least two classes")
    areas = []
    for label in classes:
        inside, outside = scores[truth == label, label], np.sort(scores[truth != label, label])
        beaten = np.searchsorted(outside, inside, "left") + np.searchsorted(outside, inside, "right")
        areas.append(beaten.mean() / 2 / len(outside))
    return float(np.mean(areas))


def dtw(truth: ArrayLike, estimate: ArrayLike) -> float:
    """Dynamic time warping distance (TCF, equation 45) of `[time]` or `[..., time, channel]` paths; a batch's mean."""
    truth, estimate = (np.asarray(path, float) for path in (truth, estimate))
    if truth.ndim == 1:
        truth, estimate = truth[:, None], estimate[:, None]
    best = np.full(estimate.shape[:-1], np.inf)
    diagonal = np.zeros((*best.shape[:-1], 1))
    for step in np.moveaxis(truth, -2, 0):
        cost = np.sqrt(np.where(np.isnan(step)[..., None, :], 0, np.square(estimate - step[..., None, :])).sum(axis=-1))
        entering = np.minimum(best, np.concatenate([diagonal, best[..., :-1]], axis=-1))
        along = cost.cumsum(axis=-1)  # moves within a row are a running minimum over these prefix sums
        best = along + np.minimum.accumulate(entering + cost - along, axis=-1)
        diagonal = np.full_like(diagonal, np.inf)
    return float(best[..., -1].mean())


def stability_index(truth: ArrayLike, estimate: ArrayLike) -> float:
    """The long-horizon stability index: MAE of the step-to-step changes (TCF, equation 46). Shapes as for `dtw`."""
    axis = -2 if np.ndim(truth) > 1 else -1
    return mae(np.diff(truth, axis=axis), np.diff(estimate, axis=axis))
