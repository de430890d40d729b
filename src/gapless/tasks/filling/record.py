"""The account of one run: a JSON record of every change, and a summary for people."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gapless import __version__
from gapless.errors import listed
from gapless.linear import faults, segments
from gapless.linear.segments import Array
from gapless.records import plain
from gapless.runtime.modelfile import ModelFile
from gapless.table.clock import spell
from gapless.table.readings import Readings
from gapless.table.schema import SECOND, Schema

_SHOWN = 6  # gaps or columns named in the summary


@dataclass
class Record:
    """All masks are `[slot, column]`."""

    model: ModelFile
    settings: dict[str, Any]
    readings: Readings
    filled: Array
    repaired: Array
    left: Array  # in gaps too long to fill
    faults: Array  # indices into `faults.KINDS`
    inserted: Array  # [slot]
    empty: list[str]

    @property
    def _schema(self) -> Schema:
        return self.model.schema

    def _times(self, slots: Array) -> list[str]:
        """ISO 8601 times, seconds, or row numbers from 1, according to the table."""
        clock, offset = self.readings.clock[slots], self._schema.utc_offset
        if self._schema.time_kind == "none":
            return (np.argsort(self.readings.slot_of_row)[slots] + 1).astype(str).tolist()
        if self._schema.time_kind == "number":
            return (clock / SECOND).astype(str).tolist()
        unit: Any = "s" if self._schema.tick >= SECOND else "us"
        times = (clock - (offset or 0)).astype("M8[ns]")
        return np.datetime_as_string(times, unit, "naive" if offset is None else "UTC").tolist()

    def _by_series(self, slots: Array, entries: list[Any]) -> Any:
        if self._schema.series is None:
            return entries
        series = self.readings.series_of_segment[np.searchsorted(self.readings.starts, slots, side="right") - 1]
        grouped: dict[str, list[Any]] = {}
        for name, entry in zip(self.readings.series_names[series].tolist(), entries, strict=True):
            grouped.setdefault(str(name), []).append(entry)
        return grouped

    def _spans(self, firsts: Array, lasts: Array) -> list[str]:
        return [a if a == b else f"{a}/{b}" for a, b in zip(self._times(firsts), self._times(lasts), strict=True)]

    def _ranges(self, flags: Array) -> Any:
        begins, ends = segments.runs(flags, self.readings.starts)
        return self._by_series(begins, self._spans(begins, ends - 1))

    def _by_column(self, mask: Array) -> dict[str, Any]:
        return {self._schema.sensors[c]: self._ranges(mask[:, c]) for c in np.flatnonzero(mask.any(0))}

    def _suspects(self, mask: Array) -> dict[str, Any]:
        found = {}
        for column in np.flatnonzero(mask.any(0)):
            begins, ends = segments.runs(mask[:, column], self.readings.starts)
            entries = [
                {"at": at, "kind": faults.KINDS[self.faults[a, column]], "was": self.readings.values[a:b, column]}
                for at, a, b in zip(self._spans(begins, ends - 1), begins, ends, strict=True)
            ]
            found[self._schema.sensors[column]] = self._by_series(begins, entries)
        return found

    def _breaks(self) -> Array:
        """The first slot after each stretch of absent rows that was not inserted."""
        return self.readings.starts[1:-1][np.diff(self.readings.series_of_segment) == 0]

    def write(self, path: Path) -> None:
        breaks = self._breaks()
        record = {
            "gapless": __version__,
            "seed": self.model.params["seed"],
            "settings": self.settings,
            "validation": self.model.facts["validation"],
            "empty_columns": self.empty,
            "breaks": self._by_series(breaks, self._spans(breaks - 1, breaks)),
            "left": self._by_column(self.left),
            "inserted_rows": self._ranges(self.inserted),
            "filled": self._by_column(self.filled),
            "repaired": self._suspects(self.repaired),
            "suspect": self._suspects((self.faults > 0) & ~self.repaired),
        }
        lines = (
            f" {json.dumps(key)}: {json.dumps(value, default=plain, ensure_ascii=False)}"
            for key, value in record.items()
        )
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")

    def summary(self) -> list[str]:
        """What was done, and how well."""
        columns = int(self.filled.any(0).sum())
        lines = [f"filled {_count(self.filled.sum(), 'cell')} in {_count(columns, 'column')}"]
        if self.inserted.any():
            lines[0] += f", with {_count(self.inserted.sum(), 'inserted row')}"
        if self.repaired.any():
            lines.append(f"repaired {self._faults_in(self.repaired)}")
        return lines + accuracy(self.model.facts["validation"])

    def _faults_in(self, mask: Array) -> str:
        counts = np.bincount(self.faults[mask], minlength=len(faults.KINDS))
        kinds = ", ".join(f"{kind}: {count:,}" for kind, count in zip(faults.KINDS, counts, strict=True) if count)
        names = [self._schema.sensors[column] for column in np.flatnonzero(mask.any(0))]
        return f"{_count(mask.sum(), 'suspect reading')} ({kinds}) in {listed(names, _SHOWN)}"

    def cautions(self) -> list[str]:
        """What was not done, and why."""
        lines, breaks = [], self._breaks()
        if self.empty:
            lines.append(f"left {listed(self.empty)} empty: no reading to learn from")
        gaps = [
            f"{spell(int(self.readings.clock[slot] - self.readings.clock[slot - 1]))} without rows at {at}"
            for slot, at in zip(breaks, self._spans(breaks[:_SHOWN] - 1, breaks[:_SHOWN]), strict=False)
        ]
        count = len(breaks)
        for column in np.flatnonzero(self.left.any(0)):
            begins, ends = segments.runs(self.left[:, column], self.readings.starts)
            count += len(begins)
            for at, size in zip(self._spans(begins[:_SHOWN], ends[:_SHOWN] - 1), ends - begins, strict=False):
                gaps.append(f"{_count(size, 'step')} of {self._schema.sensors[column]!r} at {at}")
        if count:
            more = f"; and {count - _SHOWN:,} more" if count > _SHOWN else ""
            lines.append(
                f"left {_count(count, 'gap')} too long to fill honestly (--max-gap or max_gap sets the limit): "
                f"{'; '.join(gaps[:_SHOWN])}{more}"
            )
        if (kept := (self.faults > 0) & ~self.repaired).any():
            hint = (
                "they lie in gaps too long to fill"
                if self.settings["repair"]
                else "--repair or repair=True replaces them"
            )
            lines.append(f"kept {self._faults_in(kept)}; {hint}")
        return lines


def accuracy(validation: dict[str, Any]) -> list[str]:
    if not validation["cells"]:
        return ["too few readings to measure the error"]
    if validation["network_kept"]:
        method = f"a network ({validation['network_kept']:.0%} kept)"
    else:
        method = (
            f"the linear prior ({validation['prior_kept']:.0%} kept)"
            if validation["prior_kept"]
            else "straight lines and the columns' rules"
        )
    return [
        f"mean error on {_count(validation['cells'], 'held-out reading')}, in standard deviations: "
        f"{validation['error']:.3f} with {method}, {validation['interpolation']:.3f} with linear interpolation"
    ]


def _count(number: Any, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
