"""Choosing the held-out data: whole series where there are many, or else blocks spread over the record."""

import numpy as np

_FOLDS = 6
_BLOCKS = 30
_MANY_SERIES = 12


def held_out(series: np.ndarray, labels: np.ndarray, class_targets: int) -> np.ndarray:
    """About a sixth of the labelled slots, as a mask.

    `labels` is `[slot, target]` with NaN, and its last `class_targets` columns are class codes. Of the candidate
    splits, the one that leaves the most classes and targets on both sides wins; among equals, the one that holds
    the record's end.
    """
    labelled = np.flatnonzero(~np.isnan(labels).all(axis=1))
    owners, unit = np.unique(series[labelled], return_inverse=True)
    if len(owners) < _MANY_SERIES or np.bincount(unit).max() > len(labelled) / 4:
        unit = np.arange(len(labelled)) * min(_BLOCKS, len(labelled)) // len(labelled)
    numbers = labels.shape[1] - class_targets
    kinds = [~np.isnan(labels[labelled, :numbers][:, :64])]
    for codes in labels[labelled, numbers:].T:
        kinds.append(codes[:, None] == np.unique(codes[~np.isnan(codes)]))
    present = np.hstack(kinds)

    def merit(chosen: np.ndarray) -> tuple[int, int]:
        return int(present[~chosen].any(axis=0).sum()), int(present[chosen].any(axis=0).sum())

    mask = np.zeros(len(labels), bool)
    mask[labelled[max(((unit.max() - unit) % _FOLDS == fold for fold in range(_FOLDS)), key=merit)]] = True
    return mask


def stratified_folds(classes: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold number for each case, with every class dealt out evenly."""
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    fold = np.empty(len(classes), np.int64)
    fold[order] = np.arange(len(classes)) % folds
    return fold
