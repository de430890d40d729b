"""Columns that are no sensors: the name of the series, counters, ids, flags and notes."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

from gapless.files.vocabulary import names_counter, names_flag, names_id, names_series

_MOST_CANDIDATES = 8


def find_series(frame: pd.DataFrame, names: list[str], clock: np.ndarray | None) -> list[str]:
    """The column, or pair of columns, among `names` that tells recordings apart. `clock` is None if no time repeats."""
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    named = [name for name in names if names_series(name, numeric=kinds[name] in "iuf")]
    literal = [name for name in named if name.lower() == "series"]
    if literal:
        return literal[:1]
    if clock is not None:
        moments = pd.factorize(clock)[0]
        if (repeats := 1 - (moments.max() + 1) / len(moments)) > 0.05:
            unnamed = [
                name for name in names if kinds[name] not in "fMm" and name not in named and not names_flag(name)
            ]
            if found := _splitting(frame, named, unnamed, moments, repeats):
                return found
    for name in named:
        codes = pd.factorize(frame[name])[0]
        count, changes = codes.max() + 1, np.count_nonzero(np.diff(codes))
        # Recordings follow each other or are interleaved; a name that comes and goes is a label.
        if 1 < count <= len(frame) / 2 and codes.min() >= 0 and (changes == count - 1 or changes > 0.3 * len(frame)):
            return [name]
    return []


def _splitting(
    frame: pd.DataFrame, named: list[str], unnamed: list[str], moments: np.ndarray, repeats: float
) -> list[str]:
    """The columns within whose values the times no longer repeat."""
    most_at_once = np.bincount(moments).max()
    candidates: dict[str, np.ndarray] = {}
    for name in named + unnamed:
        is_number = name not in named and frame[name].dtype.kind in "biu"
        most = 1.5 * most_at_once if is_number else len(frame) / 2
        if frame[name].iloc[:1000].nunique() <= most and len(candidates) < _MOST_CANDIDATES:
            codes = pd.factorize(frame[name])[0]
            if 1 < codes.max() + 1 <= most and (name in named or codes.min() >= 0):
                candidates[name] = codes + 1

    def left(key: tuple[str, ...]) -> float:
        codes = moments
        for name in key:
            codes = pd.factorize(codes * (candidates[name].max() + 1) + candidates[name])[0]
        return float(1 - (codes.max() + 1) / len(codes))

    scores: dict[tuple[str, ...], float] = {(name,): left((name,)) for name in candidates}
    if min(scores.values(), default=0) > 0.1:
        keys = [name for name in candidates if name in named or frame[name].dtype.kind not in "biu" or len(named) == 1]
        scores |= {pair: left(pair) + 0.1 for pair in combinations(keys[:5], 2)}
    best = min(scores, key=lambda key: scores[key] - 0.02 * (key[0] in named), default=None)
    return list(best) if best and left(best) <= repeats / 4 else []


def find_ignored(frame: pd.DataFrame, names: list[str]) -> dict[str, str]:
    """The columns among `names` that are no sensors, each with what it is."""
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    ignored = {}
    for name in names:
        if kinds[name] in "iuf" and _is_counter(frame, name):
            ignored[name] = "counter"
        elif names_flag(name) and frame[name].iloc[:10_000].nunique() <= 32:
            ignored[name] = "flag"
        elif names_id(name) and (kinds[name] != "f" or (frame[name].dropna() % 1 == 0).all()):
            ignored[name] = "id"
        elif kinds[name] == "O" and (frame[name].iloc[:1000].nunique() <= 1) and frame[name].nunique() <= 1:
            ignored[name] = "note"
    return ignored


def _is_counter(frame: pd.DataFrame, name: str) -> bool:
    """Whole numbers that step by one. A meter can too, so the name or the place must agree."""
    is_named = names_counter(name)
    if not is_named and name != frame.columns[0]:
        return False
    values = frame[name].iloc[:10_000].dropna().to_numpy(float)
    steps = np.diff(values)
    if not len(steps) or (values % 1 != 0).any():
        return False
    if is_named:
        return bool(np.mean(np.abs(steps) == 1) > 0.5 and abs(np.sign(steps).mean()) > 0.7) or bool((steps > 0).all())
    return bool(values[0] in (0, 1) and (steps == 1).all() and len(values) == min(len(frame), 10_000) > 5)
