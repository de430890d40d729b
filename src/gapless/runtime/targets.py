"""What an estimator answers with, and where each answer sits in its graph's output."""

from dataclasses import dataclass, field
from typing import Any

from gapless.table.schema import level_name

STATUSES = ("ok", "degraded", "stale")


@dataclass(frozen=True)
class Targets:
    numbers: list[str] = field(default_factory=list)
    classes: dict[str, list[Any]] = field(default_factory=dict)  # target -> its labels, in order
    repaired: list[str] = field(default_factory=list)  # sensors that come back cleaned

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.classes]

    def class_columns(self, name: str) -> list[str]:
        return [f"{name}_p_{level_name(label)}" for label in self.classes[name]]

    def columns(self) -> list[str]:
        """The output's columns, in the graph's order."""
        return [
            *(f"{name}{ending}" for name in self.numbers for ending in ("", "_lower", "_upper")),
            *(column for name in self.classes for column in (name, *self.class_columns(name))),
            *(f"{name}{ending}" for name in self.repaired for ending in ("_clean", "_fault")),
            self.status_column,
        ]

    @property
    def status_column(self) -> str:
        return "estimate_status" if "status" in self.names else "status"

    def coded(self) -> dict[str, list[Any]]:
        """The columns in which the graph gives an index, with what each index stands for."""
        faults = {f"{name}_fault": [False, True] for name in self.repaired}
        return {**self.classes, **faults, self.status_column: list(STATUSES)}
