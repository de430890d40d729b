"""A bounded record of the rows that a model learned from, so that a test can leave them out.

Each row is hashed with its series and time, and the model keeps the smallest hashes. Those are a random sample that
any later table shares: a row whose hash is in their range is known for certain to be old or new, and speaks for its
neighbours.
"""

import numpy as np
import pandas as pd

from gapless.table import frames
from gapless.table.schema import Schema, level_name

ARRAY = "fingerprint/rows"
MOST_HASHES = 4096
_COLUMNS = 16
_CONTEXT = 7  # earlier rows that stand in for a missing time column
_MIX = np.uint64(0x9E3779B97F4A7C15)


def _hashes(frame: pd.DataFrame, schema: Schema) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows by series and time, the places in that order of those with a reading, and their hashes."""
    series, names = frames.series_codes(frame, schema.series)
    clock = np.zeros(len(frame), np.int64)
    if schema.time:
        clock = frames.clock_of(frames.time_column(frame, schema.time), schema.utc_offset)
    order = np.lexsort((clock, series))
    hashes, read = np.zeros(len(frame), np.uint64), np.zeros(len(frame), bool)
    for name in schema.columns[:: -(-len(schema.columns) // _COLUMNS)]:
        if name in frame.columns:
            levels = schema.categories.get(name)
            column = frames.numbers(frame[name]) if levels is None else frames.codes(frame[name], levels)
            read |= ~np.isnan(column)
        else:
            column = np.full(len(frame), np.nan)
        with np.errstate(over="ignore"):  # single precision, so that a trip through text changes nothing
            bits = np.where(np.isnan(column), np.inf, column + 0.0).astype(np.float32).view(np.uint32)
        hashes = hashes * _MIX + bits
    if schema.time:
        spelt = pd.util.hash_array(np.array([level_name(name) for name in names.tolist()], object))
        hashes = ((hashes * _MIX + spelt[series]) * _MIX + ((clock + 500_000) // 10**6).view(np.uint64))[order]
    else:
        own = hashes = hashes[order]
        before = np.arange(len(order)) - np.searchsorted(series[order], series[order])
        for lag in range(1, _CONTEXT + 1):
            hashes = hashes * _MIX + np.where(before >= lag, np.roll(own, lag), 0)
        # A series' first rows would hash differently in a longer table. One row must speak for a very short series.
        read[order] &= (before >= _CONTEXT) | (np.roll(before, -1) == 0)
    places = np.flatnonzero(read[order])
    return order, places, pd.util.hash_array(hashes[places])


def fingerprint(frame: pd.DataFrame, schema: Schema, earlier: np.ndarray | None = None) -> np.ndarray:
    """Of the table's rows, together with those of an `earlier` fingerprint."""
    hashes = _hashes(frame, schema)[2]
    hashes = pd.unique(hashes if earlier is None else np.concatenate([earlier, hashes]))
    if len(hashes) > MOST_HASHES:
        hashes = np.partition(hashes, MOST_HASHES)[:MOST_HASHES]
    return np.sort(hashes)


def trained_rows(frame: pd.DataFrame, schema: Schema, kept: np.ndarray | None) -> np.ndarray | None:
    """Whether each row was learned from, erring toward yes; None where the fingerprint cannot tell."""
    if kept is None:
        return None
    order, places, hashes = _hashes(frame, schema)
    decided = hashes <= kept[-1] if len(kept) == MOST_HASHES else np.ones(len(hashes), bool)
    if not decided.any():
        return None
    places, old, everywhere = places[decided], np.isin(hashes[decided], kept), np.arange(len(frame))
    before = np.maximum(np.searchsorted(places, everywhere, side="right") - 1, 0)
    after = np.minimum(np.searchsorted(places, everywhere), len(places) - 1)
    series = frames.series_codes(frame, schema.series)[0][order]
    # A neighbour in the row's own series outranks one in another.
    near_before, near_after = series[places[before]] == series, series[places[after]] == series
    trained = np.empty(len(frame), bool)
    trained[order] = (old[before] & (near_before | ~near_after)) | (old[after] & (near_after | ~near_before))
    return trained
