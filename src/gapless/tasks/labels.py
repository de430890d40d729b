"""Target columns: which are numbers and which classes, and their values as an array."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gapless.errors import GaplessError, listed
from gapless.runtime.targets import Targets
from gapless.table import frames
from gapless.table.learning import as_names
from gapless.table.schema import level_name

MOST_CLASSES = 256


def with_labels(frame: pd.DataFrame, names: list[str], given: Any) -> pd.DataFrame:
    """The table with its target columns, which scikit-learn's pipelines pass apart as `y`."""
    if not names or len(set(names)) < len(names):
        raise GaplessError(f"the targets are {names}; name at least one column, and each once")
    if given is not None and not set(names) <= set(frame.columns):
        columns = pd.DataFrame(given if isinstance(given, pd.DataFrame | pd.Series) else np.asarray(given))
        if columns.shape != (len(frame), len(names)):
            raise GaplessError(f"y has shape {columns.shape}; give {len(frame)} rows and {len(names)} columns")
        frame = frame.assign(**dict(columns.set_axis(names, axis=1).set_axis(frame.index).items()))
    frames.require(frame, names, "target")
    return frame


def find_targets(frame: pd.DataFrame, names: list[str], classes: bool | str | Iterable[str]) -> Targets:
    """Text, boolean and categorical columns are classes, as are those that `classes` names (True for all)."""
    named = names if classes is True else [] if not classes else as_names(classes)
    if strays := set(named) - set(names):
        raise GaplessError(
            f"classes names {listed(sorted(strays))}, which is no target; the targets are {listed(names)}"
        )
    numbers, labels = [], {}
    for name in names:
        column = frame[name]
        if not column.notna().any():
            raise GaplessError(f"target {name!r} has no value at all; label some rows")
        flags = column.dtype.kind in "bO" and isinstance(column.dropna().iloc[0], bool | np.bool_)
        if frames.is_numeric(column) and not flags and name not in named:
            numbers.append(name)
        else:
            labels[name] = _labels_of(column)
    return Targets(numbers, labels)


def _labels_of(column: pd.Series) -> list[Any]:
    found = {level_name(label): label for label in column.dropna().unique().tolist()}
    if not 2 <= len(found) <= MOST_CLASSES:
        advice = "label rows of another class too" if len(found) < 2 else "estimate it as a number, or merge some"
        raise GaplessError(f"target {column.name!r} has {len(found)} classes, not 2 to {MOST_CLASSES}; {advice}")
    if all(isinstance(label, int | float) for label in found.values()):
        return sorted(
            label if isinstance(label, int) or not label.is_integer() else int(label) for label in found.values()
        )
    return sorted(found)


def label_values(frame: pd.DataFrame, targets: Targets) -> np.ndarray:
    """`[row, target]`: numbers, then class codes, with NaN where there is no label."""
    levels = {name: [level_name(label) for label in labels] for name, labels in targets.classes.items()}
    values = frames.to_values(frame, targets.numbers, levels)
    for name, codes in zip(levels, values[:, len(targets.numbers) :].T, strict=True):
        if (new := np.isnan(codes) & frame[name].notna().to_numpy()).any():
            raise GaplessError(
                f"{name!r} has the class {frame[name][new].iloc[0]!r}, which the model lacks; fit a new one"
            )
    return values


def decoded(outputs: np.ndarray, columns: list[str], coded: dict[str, list[Any]], index: pd.Index) -> pd.DataFrame:
    """A graph's outputs as a table, with the `coded` columns turned into what they stand for."""
    frame = pd.DataFrame(outputs, index=index, columns=columns, copy=False)
    for name, meanings in coded.items():
        frame[name] = pd.Index(meanings).take(frame[name].to_numpy(np.intp))
    return frame
