"""Rows in time order within each series, without the copies that overlapping downloads leave."""

from __future__ import annotations

import numpy as np
import pandas as pd

from gapless.files.vocabulary import counted
from gapless.table.clock import clocks_went_back, find_tick, spell
from gapless.table.readings import order_rows
from gapless.table.schema import HOUR


def sort_rows(frame: pd.DataFrame, series: np.ndarray, clock: np.ndarray, notes: list[str]) -> np.ndarray | None:
    """The positions of the rows in order, or None where they are in order already."""
    by_series = np.argsort(series, kind="stable") if series.any() and (np.diff(series) < 0).any() else None
    steps = np.diff(clock if by_series is None else clock[by_series])
    if series.any():
        steps = steps[np.diff(series if by_series is None else series[by_series]) == 0]
    backward = int((steps < 0).sum())
    if not backward:
        return by_series
    tick = find_tick(np.abs(steps))
    if backward > (steps > 0).sum():
        notes.append("rows sorted: the newest came first")
        return len(frame) - 1 - order_rows(series[::-1], clock[::-1], tick)
    order = order_rows(series, clock, tick)
    if (order != (np.arange(len(order)) if by_series is None else by_series)).any():
        notes.append("rows sorted by time")
    return order


def drop_copies(
    frame: pd.DataFrame, series: np.ndarray, clock: np.ndarray, readings: list[str], is_zoned: bool, notes: list[str]
) -> np.ndarray | None:
    """The positions of the sorted rows to keep, or None for all of them."""
    steps = np.diff(clock)
    if not ((steps <= 0) & (np.diff(series) == 0)).any():
        return None
    moments = pd.DataFrame({"series": series, "time": clock})
    repeated = moments.duplicated().to_numpy()
    if not repeated.any():
        return None
    if not is_zoned and clocks_went_back(clock[repeated], clock[repeated], HOUR).all():
        notes.append("the hour that the clocks repeat is kept twice, in the file's order")
        return None
    involved = np.flatnonzero(moments.duplicated(keep=False))
    rows = pd.concat(
        [moments.iloc[involved], frame[readings].iloc[involved].set_axis(involved)], axis=1, ignore_index=True
    )
    copies = involved[rows.duplicated().to_numpy()]
    # Where most repeated times hold other readings, the stamps are coarser than the rows, and equal rows are chance.
    if len(copies) < 0.9 * repeated.sum() and repeated.mean() > 0.2:
        copies = copies[:0]
    if len(copies):
        notes.append(f"{counted(len(copies), 'repeated row')} dropped")
    if others := int(repeated.sum()) - len(copies):
        notes.append(f"{counted(others, 'row')} with the time of an earlier row, but other readings, kept")
    return np.delete(np.arange(len(frame)), copies) if len(copies) else None


def note_strays(times: pd.Series, clock: np.ndarray, notes: list[str]) -> None:
    """Point out a few rows that lie far from all the others, as after a clock was reset."""
    if len(clock) < 20:
        return
    middle = np.sort(clock[:: len(clock) // 1000 + 1]).astype(float)
    low, high = middle[len(middle) // 20], middle[-1 - len(middle) // 20]
    reach = max(100 * (high - low), 366 * 24.0 * HOUR)
    if clock.min() < low - reach or clock.max() > high + reach:
        far = np.flatnonzero((clock < low - reach) | (clock > high + reach))
        notes.append(
            f"{counted(len(far), 'row')} over {spell(int(reach))} from the rest, such as at {times.iloc[far[0]]}"
        )


def merge_files(frame: pd.DataFrame, file: str, keys: list[str], sensors: list[str]) -> tuple[pd.DataFrame, bool]:
    """Join files that hold different sensors. Also says whether the files are separate recordings.

    They are if they hold different readings of one sensor over the same span. `keys` end with the time.
    """
    present = frame[sensors].notna().groupby(frame[file], observed=True).any()
    for name in present.columns[present.sum() > 1][:3]:
        readings = frame.loc[frame[name].notna(), [*keys, file, name]]
        files = readings.drop_duplicates([*keys, name]).sort_values(keys, kind="stable")[file].cat.codes.to_numpy()
        changes = np.count_nonzero(np.diff(files)) - len(present) * max(
            1, len(readings[keys[:-1]].drop_duplicates()) * (len(keys) > 1)
        )
        if changes > 0.05 * len(files):
            return frame, True
    frame = frame.drop(columns=file)
    if not present.all(axis=None) and frame.duplicated(keys).any():
        groups = frame.groupby(keys, sort=False, dropna=False, observed=True)
        if (groups[sensors].nunique() <= 1).all(axis=None):
            frame = groups.first().reset_index()[frame.columns]
    return frame, False
