"""The pictures behind `--plot`: a few columns of one series, with what was filled, estimated or forecast."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gapless.atomic import check_writable, replacing
from gapless.errors import GaplessError, listed
from gapless.table import frames
from gapless.table.schema import Schema, level_name

ENDINGS = (".png", ".svg", ".pdf")
_PANELS = 6
_ROWS = 600  # more would blur the gaps
_INK, _BLUE, _GAP = "#1c2330", "#1565c0", "#e3e6ec"

Destination = str | os.PathLike[str]


@dataclass(frozen=True)
class Panel:
    """All arrays are `[row]`."""

    name: str
    given: np.ndarray
    answer: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None
    shaded: np.ndarray
    labels: list[str] | None = None  # of a class, whose values are codes


def check_plot(path: Destination) -> None:
    """Refuse a picture that cannot be made, before any long work."""
    if Path(path).suffix.lower() not in ENDINGS:
        raise GaplessError(f"cannot draw {path}; end the name in {listed(ENDINGS)}")
    check_writable(path)
    if not find_spec("matplotlib"):
        raise GaplessError('plots need matplotlib; in the gapless folder, run pip install ".[plot]"')


def plot_fill(table: pd.DataFrame, filled: pd.DataFrame, model: Any, path: Destination) -> list[Panel]:
    """The columns, series and stretch with the most filled cells."""
    schema = model.schema_
    names = [name for name in schema.sensors if name in table.columns]
    series, title = _choose_series(table, schema, table[names].isna().sum(axis=1).to_numpy())
    before, after = (_one_series(frame, schema, series) for frame in (table, filled))
    given = frames.to_values(before[~before.index.duplicated()].reindex(after.index), names, {})
    answer = frames.to_values(after, names, {})
    changed = ~np.isnan(answer) & (answer != given)
    columns = np.sort(np.argsort(-changed.sum(axis=0), kind="stable")[:_PANELS])
    # The stretch with the most edges of gaps shows readings and fills side by side.
    edges = np.append(0, np.diff(changed[:, columns], axis=0, prepend=False).sum(axis=1).cumsum())
    start = int((edges[_ROWS:] - edges[:-_ROWS]).argmax()) if len(after) > _ROWS else 0
    rows, panels = slice(start, start + _ROWS), []
    for column in columns:
        joined = np.convolve(changed[:, column], [1, 1, 1])[1:-1] > 0  # a fill is drawn from reading to reading
        path_of_fill = np.where(joined, answer[:, column], np.nan)[rows]
        bounds = _bounds(after[rows], names[column], joined[rows])
        panels.append(Panel(names[column], given[rows, column], path_of_fill, bounds, changed[rows, column]))
    title = _title(title, len(panels), len(names), len(after[rows]), len(after))
    return _draw(after.index[rows], panels, ("readings", "filled", "gaps"), title, path)


def plot_estimate(table: pd.DataFrame, estimates: pd.DataFrame, model: Any, path: Destination) -> list[Panel]:
    """The latest rows of the longest series, with the truth where the table has it."""
    schema, targets = model.schema_, model.engine_.targets
    series, title = _choose_series(table, schema, np.ones(len(table)))
    given, answers = (_one_series(frame, schema, series) for frame in (table, estimates))
    total, rows = len(given), slice(-_ROWS * min(schema.patch, 25), None)
    given, answers, panels = given[rows], answers[rows], []
    unwell = (answers[targets.status_column] != "ok").to_numpy()
    for name in targets.names[:_PANELS]:
        labels = [level_name(label) for label in targets.classes.get(name, ())] or None
        roles: Any = ([], {name: labels}) if labels else ([name], {})
        truth, estimate = (frames.to_values(frame, *roles)[:, 0] for frame in (given, answers))
        panels.append(Panel(name, truth, estimate, _bounds(answers, name, np.ones(len(truth), bool)), unwell, labels))
    title = _title(title, len(panels), len(targets.names), len(given), total)
    return _draw(given.index, panels, ("truth", "estimate", "degraded or stale"), title, path)


def plot_forecast(history: pd.DataFrame, forecast: pd.DataFrame, model: Any, path: Destination) -> list[Panel]:
    """The longest series' forecast, after three horizons of its history."""
    schema, targets = model.schema_, model.engine_.targets
    series, title = _choose_series(history, schema, np.ones(len(history)))
    past, future = (_one_series(frame, schema, series) for frame in (history, forecast))
    if schema.time is None:
        future.index += len(past)
    past = past[past.index < future.index[0]][-max(3 * len(future), 48) * schema.patch :]
    ahead, panels = np.arange(len(past) + len(future)) >= len(past), []
    both = pd.concat([past.reindex(columns=targets[:_PANELS]), future])
    for name in targets[:_PANELS]:
        values = frames.numbers(both[name])
        given, answer = np.where(ahead, np.nan, values), np.where(ahead, values, np.nan)
        panels.append(Panel(name, given, answer, _bounds(both, name, ahead), np.isnan(values)))
    return _draw(both.index, panels, ("history", "forecast", "gaps"), _title(title, len(panels), len(targets)), path)


def _choose_series(table: pd.DataFrame, schema: Schema, merit: np.ndarray) -> tuple[Any, str]:
    codes, names = frames.series_codes(table, schema.series)
    best = names[int(np.bincount(codes, merit).argmax())]
    return best, f"{schema.series} {best} (one of {len(names):,})" if len(names) > 1 else ""


def _one_series(table: pd.DataFrame, schema: Schema, series: Any) -> pd.DataFrame:
    """Its rows in order, indexed by time or, without one, by number."""
    codes, names = frames.series_codes(table, schema.series)
    rows = table[codes == names.get_loc(series)] if schema.series else table
    if schema.time is None:
        return rows.set_axis(pd.RangeIndex(1, len(rows) + 1, name="row"))
    return rows.set_axis(pd.Index(frames.time_column(rows, schema.time)).rename(None)).sort_index(kind="stable")


def _bounds(table: pd.DataFrame, name: str, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    if not {f"{name}_lower", f"{name}_upper"} <= set(table.columns):
        return None
    lower, upper = (np.where(shown, frames.numbers(table[f"{name}_{side}"]), np.nan) for side in ("lower", "upper"))
    return lower, upper


def _title(series: str, panels: int, columns: int, rows: int = 0, total: int = 0) -> str:
    parts = [
        series,
        f"{panels} of {columns:,} columns" * (panels < columns),
        f"{rows:,} of {total:,} rows" * (rows < total),
    ]
    return ", ".join(filter(None, parts))


def _draw(
    times: pd.Index, panels: list[Panel], words: tuple[str, str, str], title: str, path: Destination
) -> list[Panel]:
    import matplotlib
    from matplotlib.figure import Figure

    x = times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times
    x = (x.total_seconds() if isinstance(x, pd.TimedeltaIndex) else x).to_numpy()
    settings: Any = {
        "text.parse_math": False,
        "date.converter": "concise",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(settings), replacing(path) as temporary:
        picture = Figure(figsize=(11, 1.1 + 1.7 * len(panels) + (len(panels) == 1)), layout="constrained")
        column = picture.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, panel in zip(column, panels, strict=True):
            _draw_panel(axes, x, panel, words)
        column[-1].set_xlabel(str(times.name or ""))
        entries = {
            text: handle for axes in column for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        picture.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)
        if title:
            picture.suptitle(title, fontsize=10)
        picture.savefig(temporary, dpi=110)
    return panels


def _draw_panel(axes: Any, x: np.ndarray, panel: Panel, words: tuple[str, str, str]) -> None:
    style = {"drawstyle": "steps-post"} if panel.labels else {}
    for values, word, colour, width in ((panel.answer, words[1], _BLUE, 1.6), (panel.given, words[0], _INK, 0.9)):
        if (known := ~np.isnan(values)).any():
            alone = known & (np.convolve(known, [1, 0, 1])[1:-1] == 0)  # a line needs two points
            axes.plot(
                x, values, ".-", color=colour, linewidth=width, markersize=3, markevery=alone, label=word, **style
            )
    if panel.bounds is not None:
        axes.fill_between(x, *panel.bounds, color=_BLUE, alpha=0.2, linewidth=0, label="interval")
    if panel.shaded.any():
        height = axes.get_xaxis_transform()
        axes.fill_between(
            x, panel.shaded, step="mid", transform=height, color=_GAP, linewidth=0, zorder=0, label=words[2]
        )
    if panel.labels and len(panel.labels) <= 20:
        axes.set_yticks(range(len(panel.labels)), [label[:30] for label in panel.labels])
    axes.set_title(panel.name[:120], loc="left", fontsize=10)
    axes.margins(x=0)
