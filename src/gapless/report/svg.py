"""Small charts as inline SVG and HTML. Colours come from the page's style sheet, by class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise

import numpy as np
import pandas as pd

from gapless.linear import segments
from gapless.table.schema import DAY, HOUR, SECOND, TimeKind

_WIDTH, _HEIGHT = 420, 250
_TOP, _RIGHT, _BOTTOM = 10, 18, 42
_MOST_TOKENS = 32
_TIME_STEPS = [n * SECOND for n in (1, 5, 15, 60, 300, 900, 1800)] + [n * HOUR for n in (1, 3, 6, 12, 24, 48)]

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Line:
    name: str
    style: str  # classes of the style sheet
    x: np.ndarray
    y: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None = None
    dots: bool = False


def round_ticks(low: float, high: float, spell: Callable[[float], str] = "{:,.10g}".format) -> Ticks:
    """Three to six multiples of 1, 2 or 5 times a power of ten."""
    if high <= low:
        return [(low, spell(low))]
    rough = (high - low) / 5.5
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    values = np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) * step + 0.0
    return [(value, spell(value)) for value in values]


def time_axis(clock: np.ndarray, kind: TimeKind) -> tuple[np.ndarray, Ticks, str]:
    """Positions, ticks and a label for times in nanoseconds."""
    seconds, span = clock / SECOND, int(clock[-1] - clock[0])
    if kind != "date" or span < 4 * SECOND:
        x = seconds - seconds[0] * (kind == "date")
        label = {"none": "row", "number": "time", "date": f"seconds from {pd.Timestamp(clock[0])}"}[kind]
        return x, round_ticks(x[0], x[-1]), label
    step = next((step for step in _TIME_STEPS if span / step <= 5), -(-span // (4 * DAY)) * DAY)
    form = "%H:%M:%S" if step < 60 * SECOND else "%H:%M" if step < DAY else "%b %d" if span < 300 * DAY else "%b %Y"
    moments = range(-(-int(clock[0]) // step) * step, int(clock[-1]) + 1, step)
    ticks = [(moment / SECOND, pd.Timestamp(moment).strftime(form)) for moment in moments]
    return seconds, ticks, f"time, from {pd.Timestamp(clock[0]):%Y-%m-%d %H:%M}"


def _y_axis(lines: Sequence[Line], from_zero: bool, given: Ticks | None) -> tuple[float, float, Ticks, bool]:
    """The limits, the ticks, and whether the axis is logarithmic: errors that span decades need that."""
    values = np.concatenate([part for line in lines for part in (line.y, *(line.band or ()))])
    values = np.append(values[np.isfinite(values)], [place for place, _ in given or ()])
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    if from_zero and high > 40 * low > 0:
        powers = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        marks = np.outer(10**powers, [1, 3] if len(powers) < 5 else [1]).ravel()[:: len(powers) // 8 + 1]
        ticks = [(np.log10(mark), f"{mark:.3g}") for mark in marks if low / 1.2 <= mark <= high * 1.2]
        return np.log10(low / 1.2), np.log10(high * 1.2), ticks, True
    margin = 0.05 * (high - min(low, 0 if from_zero else low)) or 0.05 * abs(high) or 1.0
    low, high = (0.0 if from_zero and low >= 0 else low - margin), high + margin
    return low, high, given or round_ticks(low, high), False


def line_chart(
    lines: Sequence[Line],
    x_ticks: Ticks,
    x_label: str,
    *,
    from_zero: bool = False,
    y_ticks: Ticks | None = None,
    shade: np.ndarray | None = None,
    goal: float | None = None,
) -> str:
    """`shade`, from 0 to 1, darkens the background behind each point of the first line."""
    low, high, y_ticks, logarithmic = _y_axis(lines, from_zero, y_ticks)
    y_ticks = [(place, text if len(text) <= 14 else f"{text[:13]}…") for place, text in y_ticks]
    left, floor = 14 + 7 * max((len(text) for _, text in y_ticks), default=3), _HEIGHT - _BOTTOM
    first, last = min(line.x.min() for line in lines), max(line.x.max() for line in lines)

    def across(x: np.ndarray | float) -> np.ndarray:
        return np.asarray(left + (x - first) / ((last - first) or 1) * (_WIDTH - _RIGHT - left))

    def up(y: np.ndarray | float) -> np.ndarray:
        return np.asarray(floor - (y - low) / (high - low) * (floor - _TOP))

    def points(x: np.ndarray, y: np.ndarray) -> list[str]:
        return [f"{a:.1f},{b:.1f}" for a, b in zip(across(x), up(np.log10(y) if logarithmic else y), strict=True)]

    parts = [] if shade is None else _shading(across(lines[0].x), shade, floor)
    for place, text in y_ticks:
        parts.append(f'<path class="grid" d="M{left},{up(place):.1f}H{_WIDTH - _RIGHT}"/>')
        parts.append(f'<text x="{left - 6}" y="{up(place) + 4:.1f}" text-anchor="end">{escape(text)}</text>')
    for place, text in x_ticks:
        parts.append(f'<path class="axis" d="M{across(place):.1f},{floor}v4"/>')
        parts.append(f'<text x="{across(place):.1f}" y="{floor + 17}" text-anchor="middle">{escape(text)}</text>')
    parts.append(f'<path class="axis" d="M{left},{floor}H{_WIDTH - _RIGHT}"/>')
    if logarithmic:
        parts.append(f'<text x="{_WIDTH - _RIGHT}" y="{floor - 5}" text-anchor="end">log scale</text>')
    parts.append(f'<text x="{(left + _WIDTH) / 2}" y="{_HEIGHT - 6}" text-anchor="middle">{escape(x_label)}</text>')
    if goal is not None:
        parts.append(f'<path class="goal" d="M{left},{up(goal):.1f}H{_WIDTH - _RIGHT}"/>')
    for line in reversed(lines):
        parts.append(f'<g class="{line.style}"><title>{escape(line.name)}</title>{_drawn(line, points)}</g>')
    label = escape(f"{', '.join(line.name for line in lines)} against {x_label}")
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _drawn(line: Line, points: Callable[[np.ndarray, np.ndarray], list[str]]) -> str:
    bands, strokes, dots = [], [], []
    for begin, end in zip(*segments.runs(np.isfinite(line.y), np.array([0, len(line.y)])), strict=True):
        x, y = line.x[begin:end], line.y[begin:end]
        strokes.append("M" + " ".join(points(x, y)) + "h0" * (len(x) == 1))
        if line.band is not None:
            lower, upper = (np.where(np.isfinite(side[begin:end]), side[begin:end], y) for side in line.band)
            bands.append("M" + " ".join([*points(x, lower), *points(x[::-1], upper[::-1])]) + "Z")
        dots += [f"M{point}h0" for point in points(x, y)] if line.dots else []
    paths = {"band": bands, "line": strokes, "dots": dots}
    return "".join(f'<path class="{kind}" d="{"".join(path)}"/>' for kind, path in paths.items() if path)


def _shading(x: np.ndarray, shade: np.ndarray, floor: int) -> list[str]:
    edges, level = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]]), np.round(shade, 1)
    cuts = [0, *(np.flatnonzero(np.diff(level)) + 1), len(level)]
    return [
        f'<rect class="gap" x="{edges[a]:.1f}" y="{_TOP}" width="{edges[b] - edges[a]:.1f}" height="{floor - _TOP}" '
        f'opacity="{level[a]}"/>'
        for a, b in pairwise(cuts)
        if level[a]
    ]


def legend(entries: Sequence[tuple[str, str]]) -> str:
    """From (name, style) pairs."""
    items = "".join(f'<li class="{style}"><i></i><span>{escape(name)}</span></li>' for name, style in entries)
    return f'<ul class="legend">{items}</ul>'


def ranges(rows: Sequence[tuple[str, Sequence[float], str]]) -> str:
    """Named rows on one axis through zero, each with a caption: a bar for one value, a box for five quantiles."""
    everything = [0.0, *(value for _, values, _ in rows for value in values)]
    low, span = min(everything), (max(everything) - min(everything)) or 1.0

    def mark(kind: str, *ends: float) -> str:
        start, width = 100 * (min(ends) - low) / span, 100 * (max(ends) - min(ends)) / span
        return f'<i class="{kind}" style="left:{start:.1f}%;width:{width:.1f}%"></i>'

    def marks(values: Sequence[float]) -> str:
        if len(values) == 1:
            return mark("bar", 0, values[0])
        return mark("whisker", values[0], values[4]) + mark("bar", values[1], values[3]) + mark("median", values[2])

    cells = (
        f'<span class="name">{escape(name)}</span><span class="track">{marks(values)}{mark("zero", 0)}</span>'
        f'<span class="value">{escape(caption)}</span>'
        for name, values, caption in rows
    )
    return f'<div class="ranges">{"".join(cells)}</div>'


def heat_map(weights: np.ndarray, oldest: int, name: str) -> str:
    """A `[query, key]` map with time running right and down, pooled where it is large."""
    cuts = np.unique(np.linspace(0, len(weights), _MOST_TOKENS, endpoint=False).astype(int))
    pooled = np.maximum.reduceat(np.maximum.reduceat(weights, cuts, axis=0), cuts, axis=1)
    depth, size = np.sqrt(pooled / (pooled.max() or 1)), 200 / len(cuts)
    cells = "".join(
        f'<rect x="{key * size:.2f}" y="{query * size:.2f}" width="{size:.2f}" height="{size:.2f}" '
        f'opacity="{depth[query, key]:.2f}"/>'
        for query, key in np.argwhere(depth >= 0.02)
    )
    ends = f'<text y="216">{oldest} steps ago</text><text x="200" y="216" text-anchor="end">now</text>'
    return (
        f'<svg class="map" viewBox="-1 -1 202 222" role="img" aria-label="{escape(name)}">'
        f'<g class="heat">{cells}</g><path class="axis" d="M0,0H200V200H0Z"/>{ends}</svg>'
    )
