"""What kind of quantity each column holds, judged from its readings and its name."""

import re
from dataclasses import dataclass, replace

import numpy as np

from gapless.linear import segments
from gapless.linear.segments import Array

_DIRECTION = re.compile(
    r"(?<![a-z])(w|wind|m|mw|g|gust)?_?(dir|direction)(?![a-z])|^(wd|mwd)\b|heading|bearing|azimuth"
)
_PERCENT = re.compile(r"(?<![a-z])(rh|soc)(?![a-z])|humid|percent|%")
_FEWEST = 8  # readings needed before their pattern is taken for a rule
_SAMPLE = 20_000


@dataclass(frozen=True)
class Kind:
    low: float | None = None
    high: float | None = None
    decimals: int | None = None  # that the readings are written with; 0 for counts and switches
    circular: bool = False  # degrees
    meter: bool = False  # only rises, apart from rare resets

    def admitting(self, column: Array) -> "Kind":
        """This kind without the rules that `column`, from a later table, breaks."""
        seen = column[~np.isnan(column)]
        if not len(seen):
            return self
        decimals = None if self.decimals is None else _decimals(seen)
        return replace(
            self,
            low=None if self.low is None or seen.min() < self.low else self.low,
            high=None if self.high is None or seen.max() > self.high else self.high,
            decimals=None if decimals is None else max(decimals, self.decimals or 0),
        )


def find_kind(name: str, column: Array, starts: Array) -> Kind:
    slots = np.flatnonzero(~np.isnan(column))
    seen, name = column[slots], name.lower()
    if not len(seen):
        return Kind()
    steps = np.diff(seen)[np.diff(segments.limits(starts)[0][slots]) == 0]
    least, most = float(seen.min()), float(seen.max())
    decimals = _decimals(seen) if len(seen) >= _FEWEST or set(seen) == {0, 1} else None
    if least >= 0 and 90 < most <= 360 and (_DIRECTION.search(name) or _wraps(steps)):
        return Kind(decimals=decimals, circular=True)

    def rests_at(value: float) -> bool:
        return bool(np.sum(seen == value) >= max(_FEWEST, 0.05 * len(seen)))

    percent = least >= 0 and most <= 100 and (most == 100 or _PERCENT.search(name))
    falls = steps[steps < 0]
    resets = len(falls) <= np.sum(steps > 0) / 20 and (falls < -0.25 * (most - least)).all()
    return Kind(
        low=least if rests_at(least) else 0.0 if least >= 0 else None,
        high=most if rests_at(most) else 100.0 if percent else None,
        decimals=decimals,
        meter=bool(np.sum(steps > 0) >= _FEWEST and resets),
    )


def _decimals(seen: Array) -> int | None:
    sample = seen[:: len(seen) // _SAMPLE + 1]
    for decimals in range(7):
        # The slack admits readings that were stored as float32.
        slack = min(1e-7 * np.abs(sample).max(), 1e-3 / 10**decimals)
        if all(np.abs(x - x.round(decimals)).max() <= slack for x in (sample[:50], sample)):
            return decimals
    return None


def _wraps(steps: Array) -> bool:
    """Whether steps of nearly a full turn, in both directions, outnumber those of about half a turn."""
    halves = np.sum(np.abs(np.abs(steps) - 180) < 30)
    return bool(min(np.sum(steps > 300), np.sum(steps < -300)) >= max(3, halves))
