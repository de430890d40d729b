"""Choices that override what the reader would guess, from keywords or a TOML file."""

from __future__ import annotations

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from gapless.errors import GaplessError, listed

Values = list[str | float] | dict[str, list[str | float]]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd")}
_LISTS = ("time", "series", "tag", "inputs", "ignore", "hold")
_TYPES: dict[str, type | tuple[type, ...]] = {
    "header": int,
    "skip_bad": bool,
    "sheet": (str, int),
    **dict.fromkeys(_LISTS, list),
    **dict.fromkeys(("missing", "keep"), (list, dict)),
    **dict.fromkeys(("bounds", "flags"), dict),
}


@dataclass(frozen=True)
class Settings:
    """Every option of `gapless.read`. None means: find it in the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    time: list[str] | None = None
    date_order: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    series: list[str] | None = None
    tag: list[str] | None = None
    value: str | None = None
    missing: Values = field(default_factory=list)
    keep: Values = field(default_factory=list)
    skip_bad: bool = False
    inputs: list[str] | None = None
    ignore: list[str] = field(default_factory=list)
    hold: list[str] | None = None
    bounds: dict[str, list[float | None]] = field(default_factory=dict)
    flags: dict[str, dict[str, list[Any]]] = field(default_factory=dict)


def make_settings(path: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> Settings:
    """Merge the settings file at `path` with `overrides`, which win."""
    chosen = _load(path) if path is not None else {}
    chosen |= {key: value for key, value in overrides.items() if value is not None}
    known = [option.name for option in fields(Settings)]
    for key in chosen:
        if key not in known:
            raise GaplessError(f"there is no reading option {key!r}; {_suggest(key, known)}")
    return Settings(**{key: _checked(key, value) for key, value in chosen.items()})


def values_for(option: Values, column: str) -> list[str]:
    """The entries of `missing` or `keep` that apply to a column, as text."""
    if isinstance(option, dict):
        option = [
            entry for name, entries in option.items() if name.casefold() == column.casefold() for entry in entries
        ]
    return [str(entry).strip() for entry in option]


def find_columns(wanted: Iterable[str], names: list[str], option: str, noun: str = "column") -> list[str]:
    """The columns that an option names, in any letter case, singly or joined by commas."""
    folded = {name.casefold(): name for name in names}
    found = []
    for entry in wanted:
        whole = entry.strip().casefold() in folded
        for part in [entry] if whole else entry.split(","):
            name = part if part in names else folded.get(part.strip().casefold())
            if name is not None:
                found.append(name)
            elif part.casefold() != "none":
                raise GaplessError(f"{option}: there is no {noun} {part!r}; {_suggest(part, names)}")
    return found


def _suggest(word: str, known: list[str]) -> str:
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {listed(known, 20)}"


def _load(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise GaplessError(f"cannot open the settings file {path}: {error.strerror}") from None
    except ValueError as error:
        raise GaplessError(f"the settings file {path} is not valid TOML: {error}") from None


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _checked(key: str, value: Any) -> Any:
    if key in _LISTS:
        value = [] if value is False else [str(name) for name in _listed(value)]
    elif key in ("missing", "keep"):
        by_column = isinstance(value, dict)
        value = {name: _listed(each) for name, each in value.items()} if by_column else _listed(value)
    if not isinstance(value, _TYPES.get(key, str)):
        raise GaplessError(f"the option {key} cannot be {value!r}: it is of the wrong type")
    if key in _CHOICES and value not in _CHOICES[key]:
        choices = " or ".join(map(repr, _CHOICES[key]))
        raise GaplessError(f"the option {key} must be {choices}, not {value!r}")
    if key == "separator":
        value = _SEPARATOR_NAMES.get(str(value), str(value))
        if len(value.encode()) != 1 or value in '"\r\n':
            raise GaplessError(f"the separator must be one character, tab or space, not {value!r}")
    if key == "bounds":
        return {name: _bounds(name, pair) for name, pair in value.items()}
    if key == "flags":
        return {name: _flag_rule(name, rule) for name, rule in value.items()}
    return value


def _bounds(name: str, pair: Any) -> list[float | None]:
    ends = _listed(pair)
    if len(ends) == 2 and all(end is None or isinstance(end, int | float) for end in ends):
        low, high = (None if end is None or abs(end) == float("inf") else float(end) for end in ends)
        if low is None or high is None or low <= high:
            return [low, high]
    raise GaplessError(f"the bounds of {name!r} must be [low, high], such as [0, 100] or [0, inf]")


def _flag_rule(name: str, rule: Any) -> dict[str, list[Any]]:
    if not isinstance(rule, dict) or set(rule) - {"masks"} not in ({"bad"}, {"good"}):
        raise GaplessError(
            f"the flag column {name!r} needs a list of either bad or good values, and may name the "
            'columns that it masks: {bad = ["E"], masks = ["level"]}'
        )
    return {key: _listed(value) for key, value in rule.items()}
