"""An inspection as text for a terminal."""

from __future__ import annotations

from typing import Any

from gapless.table.clock import spell
from gapless.table.schema import SECOND

_SHADES = ("none", "some", "over 25%", "over 75%", "all")
BLOCKS, ASCII_BLOCKS = "█▓▒░·", "#=-:."
_HEADINGS = ("sensor", "every", "missing", "longest gap", "range", "markers", "suspect")
_LEFT_ALIGNED = ("sensor", "markers", "suspect")
_NAME_WIDTH = 28
_MOST_SENSORS = 60


def render(summary: dict[str, Any], blocks: str = BLOCKS) -> str:
    sensors = summary["sensors"]
    ranked = sorted(sensors, key=lambda name: (-sensors[name]["missing_share"], -sensors[name]["suspects"]["count"]))
    worst = set(ranked[:_MOST_SENSORS])
    shown = [name for name in sensors if name in worst]
    rows = [_HEADINGS, *(_row(name, sensors[name], summary) for name in shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"{label:<8}{_printable(text)}" for label, text in _facts(summary)] + [""]
    for row in rows:
        cells = zip(row, widths, _HEADINGS, strict=True)
        lines.append(
            "  ".join(cell.ljust(size) if title in _LEFT_ALIGNED else cell.rjust(size) for cell, size, title in cells)
        )
    if len(shown) < len(sensors):
        lines.append(f"These are the {len(shown)} sensors with most missing, of {len(sensors):,}; --json lists all.")
    if summary["searched_share"] < 1:
        lines.append(f"Suspect readings are from the last {summary['searched_share']:.1%}; --thorough searches all.")
    across = "series after series" if summary["series"] else "first row to last"
    legend = "  ".join(f"{block} {meaning}" for block, meaning in zip(blocks, _SHADES, strict=True))
    lines += ["", f"Gaps, {across}: {legend}"]
    for name in shown:
        shades = (
            blocks[(share > 0) + (share > 0.25) + (share > 0.75) + (share == 1)] for share in sensors[name]["gap_map"]
        )
        lines.append(f"{_shortened(name):<{widths[0]}}  {''.join(shades)}")
    return "\n".join(line.rstrip() for line in lines)


def _facts(summary: dict[str, Any]) -> list[tuple[str, str]]:
    absent = f", and {summary['absent_rows']:,} absent" if summary["absent_rows"] else ""
    facts = [("source", summary["source"]), ("rows", f"{summary['rows']:,}{absent}")]
    if summary["time"]:
        facts.append(("span", f"{summary['first']} to {summary['last']} ({_length(summary['span'], summary)})"))
        facts.append(("step", _length(summary["step"], summary)))
    if count := summary["breaks"]["count"]:
        longest = summary["breaks"]["longest"][0]
        length = _length(longest["length"], summary)
        facts.append(("breaks", f"{count:,}, not counted as gaps; the longest is {length}, after {longest['time']}"))
    if series := summary["series"]:
        sizes = " to ".join(dict.fromkeys(f"{series[end]:,}" for end in ("fewest_rows", "most_rows")))
        names = _some(series["names"], series["count"])
        facts.append(("series", f"{series['count']:,} by {series['column']}, of {sizes} rows: {names}"))
    groups = (f"{_shortened(name)}: {_some(members, len(members))}" for name, members in summary["groups"].items())
    for label, texts in (("groups", groups), ("read", summary["notes"])):
        facts += [("" if at else label, text) for at, text in enumerate(texts)]
    return facts


def _row(name: str, sensor: dict[str, Any], summary: dict[str, Any]) -> tuple[str, ...]:
    share, gap = sensor["missing_share"], sensor["longest_gap"]
    return (
        _shortened(name),
        "change" if sensor["kind"] == "on change" else _length(sensor["rate"], summary),
        "<0.1%" if 0 < share < 0.001 else f"{share:.1%}",
        _length(gap and gap["length"], summary),
        "text"
        if sensor["kind"] == "category"
        else ""
        if sensor["low"] is None
        else f"{sensor['low']:.5g} to {sensor['high']:.5g}",
        _printable(" ".join(sensor["markers"][:3])),
        ", ".join(f"{count:,} {kind}" for kind, count in sensor["suspects"]["kinds"].items()),
    )


def _length(seconds: float | None, summary: dict[str, Any]) -> str:
    if seconds is None:
        return ""
    return spell(round(seconds * SECOND)) if summary["time"] else f"{seconds:,.0f} row{'s' * (seconds != 1)}"


def _some(names: list[str], count: int, most: int = 4) -> str:
    return ", ".join(map(_shortened, names[:most])) + (f" and {count - most:,} more" if count > most else "")


def _printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _shortened(name: str) -> str:
    """Cut from the middle, since names that share a start differ at the end."""
    name = _printable(name)
    return name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 12]}..{name[-10:]}"
