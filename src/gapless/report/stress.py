"""`gapless.stress`: damage held-out data in many ways, and score models and baselines on the very same damage."""

import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gapless.errors import GaplessError, GaplessWarning
from gapless.linear.prior import one_blas_thread
from gapless.report import entrants as entering
from gapless.report.conditions import Condition, Saboteur, Sweep
from gapless.report.exams.base import Exam, Material, Runner
from gapless.report.exams.classify import ClassifyExam
from gapless.report.exams.estimate import EstimateExam
from gapless.report.exams.fill import FillExam
from gapless.report.exams.forecast import ForecastExam
from gapless.report.exhibits import collect
from gapless.report.results import Report
from gapless.report.scoring import Answers, Metric
from gapless.table import frames
from gapless.tasks.base import Task, log
from gapless.threads import side_by_side

MOST_TRIALS = 1000
_BATCH_CELLS = 2_000_000
_EXAMS = {"estimate": EstimateExam, "fill": FillExam, "forecast": ForecastExam}

Rows = list[tuple[Any, ...]]


def stress(
    model: Any,
    table: Any,
    *,
    trials: int = 30,
    sweep: Sweep | None = None,
    train: Any = None,
    task: Task | None = None,
    metrics: Mapping[str, Metric] | None = None,
    size: int | None = None,
    folds: int | None = None,
    fold_by: str | None = None,
    allow_trained: bool = False,
    seed: int = 0,
) -> Report:
    """Measure how a model's error on `table` grows as the sensors fail, next to simple baselines.

    `model` is a fitted model, a model file, a function shaped like the task's `predict`, or a list or dict of those.
    Functions on their own need a `task`, such as `gapless.Estimator("co2")`. `train` is what the baselines learn from.
    `metrics` adds errors of your own, and the first becomes the main one. `size` caps the rows, forecasts or series
    that are scored. `folds` and `fold_by` cross-validate a `SeriesClassifier`. Rows that a model was trained on are
    not scored, unless `allow_trained`.
    """
    for role, number, least, most in (
        ("trials", trials, 1, MOST_TRIALS),
        ("size", size, 1, 10**9),
        ("seed", seed, 0, 2**32),
    ):
        if number is not None and not (isinstance(number, Integral) and least <= number <= most):
            raise GaplessError(f"{role} must be a whole number from {least} to {most:,}, not {number!r}")
    entrants, frame = entering.named(model), frames.to_pandas(table)
    if not len(frame):
        raise GaplessError("the table has no rows; give it some that the model was not trained on")
    unfitted = any(getattr(m, "kind", "") == "classify" and not m.__sklearn_is_fitted__() for m in entrants.values())
    folds = 5 if folds is None and (unfitted or fold_by is not None) else folds
    tasks = entering.tasks_among(entrants, task, refitting=folds is not None)
    schema = entering.joint_schema(tasks, frame, fold_by)
    unrefitted = {name: m for name, m in entrants.items() if folds is None or not hasattr(m, "fit")}
    trained, cautions = entering.rows_to_avoid(unrefitted, frame, allow_trained)
    material = Material(frame, schema, tasks, trained, None if train is None else frames.to_pandas(train), size, seed)
    kind = tasks[0].kind
    exam = ClassifyExam(material, folds, fold_by) if kind == "classify" else _EXAMS[kind](material)
    if absent := [name for name in schema.columns if name not in frame.columns]:
        cautions.append(f"The table lacks the inputs {', '.join(absent)}, which were missing throughout.")

    baselines = exam.baselines()
    runners = {name: partial(_blaming, name, exam.runner(entrant)) for name, entrant in entrants.items()}
    for name, baseline in baselines.items():
        runners[entering.unused(name, runners)] = partial(_blaming, name, baseline)
    saboteur = Saboteur(exam, sweep or Sweep())
    conditions = list(saboteur.conditions())
    log.info("stressing %s under %d conditions, in up to %d trials each", ", ".join(runners), len(conditions), trials)
    # Users' functions need not be safe to run side by side.
    threaded = all(isinstance(entrant, Task) for entrant in entrants.values())
    with one_blas_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", GaplessWarning)
        scores = _run(partial(_sit, exam, runners, metrics or {}, trials, seed), conditions, threaded)
        exhibits = collect(exam, runners, saboteur, entrants, seed)
    cases = int((~np.isnan(exam.truth)).any(axis=1).sum())
    return Report(
        task=kind,
        targets=exam.marking.targets.names,
        models=list(entrants),
        baselines=list(runners)[len(entrants) :],
        metric=next(iter(metrics or [exam.metric])),
        trials=pd.DataFrame(scores, columns=["model", "scenario", "level", "sensor", "trial", "metric", "value"]),
        scored=f"{cases:,} {exam.unit}",
        sweep=saboteur.sweep,
        seed=seed,
        cautions=cautions,
        notes=exam.notes,
        exhibits=exhibits,
    )


def _blaming(name: str, runner: Runner, trials: np.ndarray) -> list[Answers]:
    try:
        return runner(trials)
    except GaplessError as error:
        raise GaplessError(f"{name}: {error}") from error


def _run(sit: Callable[[Condition], Rows], conditions: list[Condition], threaded: bool) -> Rows:
    rows: Rows = []
    shown = sys.stderr is not None and sys.stderr.isatty()
    for done, scores in enumerate(side_by_side(sit, conditions) if threaded else map(sit, conditions), 1):
        rows += scores
        if shown:
            ending = "\r" if done < len(conditions) else "\n"
            print(f"condition {done} of {len(conditions)}", end=ending, file=sys.stderr, flush=True)
    return rows


def _sit(
    exam: Exam, runners: Mapping[str, Runner], own: Mapping[str, Metric], trials: int, seed: int, condition: Condition
) -> Rows:
    """Every model's scores under one condition. A trial has the same seed at every level, so its curve is one story."""
    count = trials if condition.random else 1
    cells = count * (exam.values.size + 3 * exam.truth.size)
    rows: Rows = []
    for numbers in np.array_split(np.arange(count), min(count, -(-cells // _BATCH_CELLS))):
        damaged = np.stack([condition.harm(np.random.default_rng([seed, number])) for number in numbers])
        truths = [exam.truth_of(values) for values in damaged]
        for name, runner in runners.items():
            for number, truth, answers in zip(numbers.tolist(), truths, runner(damaged), strict=True):
                place = (name, condition.scenario, condition.level, condition.name, number)
                rows.extend((*place, *score) for score in exam.marking.score(truth, answers, own).items())
    return rows
