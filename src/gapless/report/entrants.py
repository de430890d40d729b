"""Making sense of what was handed to `stress`: the models' names, their common inputs, and the rows they have seen."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gapless.errors import GaplessError, listed
from gapless.table import frames
from gapless.table.grouping import find_groups
from gapless.table.learning import as_names, learn_schema
from gapless.table.schema import Schema
from gapless.tasks.base import Task, load
from gapless.tasks.fingerprint import ARRAY, MOST_HASHES, trained_rows


def named(models: Any) -> dict[str, Any]:
    """One model or function, a list of them or a dict, as a dict. Paths are opened."""
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        pairs = [(_name_of(model), model) for model in (models if isinstance(models, list | tuple) else [models])]
    if not pairs:
        raise GaplessError("there is no model to stress; give at least one")
    entrants: dict[str, Any] = {}
    for name, model in pairs:
        model = load(model) if isinstance(model, str | os.PathLike) else model
        runs = callable(model) or any(hasattr(model, way) for way in ("predict", "transform", "predict_windows"))
        if not runs or isinstance(model, pd.DataFrame):
            raise GaplessError(f"a {type(model).__name__} is no model; give a fitted one or a function, then the table")
        entrants[unused(name, entrants)] = model
    return entrants


def unused(name: str, taken: Mapping[str, Any]) -> str:
    candidates = (name, *(f"{name} {number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _name_of(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return Path(model).stem
    if isinstance(model, Task):
        plain = isinstance(model.method, str) and model.method != "auto"
        return f"{type(model).__name__} ({model.method})" if plain else type(model).__name__
    return getattr(model, "__name__", type(model).__name__).replace("<lambda>", "function")


def tasks_among(entrants: dict[str, Any], task: Task | None, refitting: bool) -> list[Task]:
    """The gapless models, then the bare `task`, checked to be about the same thing."""
    models = {name: model for name, model in entrants.items() if isinstance(model, Task)}
    if task is not None and not isinstance(task, Task):
        raise GaplessError(f'task is {task!r:.40}; give an unfitted model, such as gapless.Estimator("co2")')
    tasks = [*models.values(), *([task] if task is not None else [])]
    if not tasks:
        raise GaplessError('a function does not say what it answers; add a task, such as task=gapless.Estimator("co2")')
    if len(kinds := {each.kind for each in tasks}) > 1:
        raise GaplessError(f"the models do different tasks, {listed(sorted(kinds))}; stress each kind on its own")
    if refitting and tasks[0].kind != "classify":
        raise GaplessError("folds are for a SeriesClassifier; for this model, give rows that it was not trained on")
    for name, model in models.items():
        if not refitting and not model.__sklearn_is_fitted__():
            raise GaplessError(f"{name} is not fitted; fit it on some rows, then stress it on others")
        if _question(model) != _question(tasks[0]):
            raise GaplessError(
                f"{name} differs from {next(iter(models))} in its targets, series or horizon; stress it on its own"
            )
    return tasks


def _question(model: Any) -> Any:
    if model.kind == "classify":
        return as_names(model.target)
    schema = model.schema_
    if model.kind == "fill":
        return schema.series, set(schema.sensors)
    if model.kind == "estimate":
        return schema.series, set(model.engine_.targets.numbers), set(model.engine_.targets.classes)
    return schema.series, set(model.engine_.targets), model.engine_.layout.horizon, schema.step


def joint_schema(tasks: list[Task], frame: pd.DataFrame, fold_by: str | None) -> Schema:
    """The first task's schema, with the inputs that only the others read."""
    labelled = tasks[0].kind in ("estimate", "classify")
    besides = [*as_names(fold_by), *(name for task in tasks if labelled for name in as_names(vars(task)["target"]))]
    joint, *others = (_schema_of(task, frame, besides) for task in tasks)
    for schema in others:
        new = [name for name in schema.columns if name not in joint.columns]
        joint = replace(
            joint,
            sensors=[*joint.sensors, *(name for name in new if name in schema.sensors)],
            categories={
                **joint.categories,
                **{name: schema.categories[name] for name in new if name in schema.categories},
            },
            groups={**joint.groups, **{unused(name, joint.groups): [[name]] for name in new}},
            hold=[*joint.hold, *(name for name in new if name in schema.hold)],
        )
    return joint


def _schema_of(task: Task, frame: pd.DataFrame, besides: list[str]) -> Schema:
    if task.__sklearn_is_fitted__():
        schema = task.schema_
        if schema.groups:
            return schema
        sample = frames.to_values(frame.iloc[:: len(frame) // 2000 + 1], schema.sensors, schema.categories)
        return replace(schema, groups=find_groups(schema.columns, sample, task.groups))  # an Imputer keeps none
    roles = {role: getattr(task, role) for role in ("time", "series", "step", "groups", "inputs", "ignore", "hold")}
    return learn_schema(frame, besides=besides, **roles)


def rows_to_avoid(entrants: dict[str, Any], frame: pd.DataFrame, allowed: bool) -> tuple[np.ndarray, list[str]]:
    """The rows that may not be scored because a model learned from them, and what the reader must be told."""
    trained, warnings, sampled = np.zeros(len(frame), bool), [], False
    for name, model in entrants.items():
        found = None
        if isinstance(model, Task):
            found = trained_rows(frame, model.schema_, model.model_.arrays.get(ARRAY))
        if found is None:
            warnings.append(f"Whether {name} was trained on these rows could not be checked.")
            continue
        if model.kind == "classify":
            series = frames.series_codes(frame, model.schema_.series)[0]
            found = (np.bincount(series, found) > 0.25 * np.bincount(series))[series]
        trained |= found
        sampled |= len(model.model_.arrays[ARRAY]) == MOST_HASHES
    count = int(trained.sum())
    share = f"{'about ' * (sampled and count < len(frame))}{count:,} of the {len(frame):,} rows"
    if count and allowed:
        warning = f"Training included {share}, and they were scored all the same: expect larger errors on new data."
        return np.zeros(len(frame), bool), [warning, *warnings]
    if count and len(frame) - count < max(10, 0.002 * len(frame)):
        raise GaplessError(
            f"the model was trained on {share}, so its errors would look too small; give rows that it has not seen, "
            "or say allow_trained=True (--allow-trained)"
        )
    if count:
        warnings.insert(0, f"Training included {share}, which were therefore not scored.")
    return trained, warnings
