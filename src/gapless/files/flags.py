"""Quality flags that say a reading is not to be trusted."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from gapless.errors import GaplessError
from gapless.files.settings import Settings, find_columns
from gapless.files.vocabulary import counted, flagged_column, names_flag
from gapless.table.schema import level_name

_PLAINLY_BAD = re.compile(r"(bad|invalid|fail|reject|erroneous)", re.IGNORECASE)


def bad_rows(flags: pd.Series, rule: dict[str, list[Any]] | None) -> np.ndarray:
    """Where a flag condemns its reading. Codes differ by maker, so without a rule only plain words count."""
    places, found = pd.factorize(flags)
    levels = [*(level_name(level).strip().casefold() for level in found.tolist()), ""]
    if rule is None:
        return np.array([_PLAINLY_BAD.match(level) is not None for level in levels])[places]
    named = {level_name(level).casefold() for level in rule.get("bad", rule.get("good", []))}
    return np.array([(level in named) == ("bad" in rule) for level in levels])[places]


def apply_flags(frame: pd.DataFrame, sensors: list[str], settings: Settings, notes: list[str]) -> None:
    """Set flagged readings to NaN."""
    names = list(frame.columns)
    rules: dict[str, dict[str, list[Any]] | None] = dict.fromkeys(filter(names_flag, names))
    rules |= dict(zip(find_columns(settings.flags, names, "flags"), settings.flags.values(), strict=False))
    for flag, rule in rules.items():
        if rule is None and frame[flag].dtype.kind in "biuf":
            continue
        bad = bad_rows(frame[flag], rule)
        if rule is None and not bad.any():
            continue
        if rule and "masks" in rule:
            masked = find_columns(rule["masks"], names, "flags")
        elif partner := flagged_column(flag, sensors):
            masked = [partner]
        elif len(sensors) == 1:
            masked = sensors
        elif rule is None:
            continue
        else:
            raise GaplessError(f'cannot tell which readings {flag!r} is about; name them, as in masks = ["level"]')
        for name in masked:
            if count := int((bad & frame[name].notna()).sum()):
                frame[name] = frame[name].mask(bad)
                notes.append(f"{counted(count, 'reading')} of {name!r} flagged in {flag!r} read as missing")
