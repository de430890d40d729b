"""One trial looked at closely, for the page's pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np

from gapless.report.conditions import Saboteur
from gapless.report.exams.base import Exam, Runner, Stretch
from gapless.report.exams.forecast import ForecastExam
from gapless.report.scoring import Answers, Marking, mean_known
from gapless.table.schema import TimeKind, level_name
from gapless.tasks.forecaster import Attention, Forecaster

RATE = 0.5
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_PICTURED = 4
_BINS = 120


@dataclass
class Exhibits:
    """All but the densities are of the first model; attention is of the first that has a TCF."""

    time_kind: TimeKind
    stretches: list[Stretch] = field(default_factory=list)
    residuals: dict[str, list[float]] = field(default_factory=dict)  # by output: `QUANTILES`, in standard deviations
    class_errors: dict[str, float] = field(default_factory=dict)  # by true class: the share that was missed
    of_numbers: bool = True  # whether the densities are of residuals, or of the doubt cast on the true class
    axis: np.ndarray = field(default_factory=lambda: np.empty(0))
    densities: dict[str, np.ndarray] = field(default_factory=dict)
    attention: tuple[str, Attention] | None = None


def collect(
    exam: Exam, runners: Mapping[str, Runner], saboteur: Saboteur, entrants: Mapping[str, Any], seed: int
) -> Exhibits:
    damaged = saboteur.missing(RATE, np.random.default_rng([seed, 0]))
    marking, truth = exam.marking, exam.truth_of(damaged)
    answers = {name: marking.completed(runner(damaged[None])[0]) for name, runner in runners.items()}
    first, count = next(iter(answers.values())), len(marking.scale)
    exhibits = Exhibits(exam.schema.time_kind, of_numbers=bool(np.isfinite(truth[:, :count]).any()))

    scaled = marking.residuals(truth, first) / marking.scale
    for name, column in zip(marking.targets.numbers, scaled.T, strict=True):
        if np.isfinite(column).any():
            exhibits.residuals[name] = np.nanquantile(column, QUANTILES).tolist()
    for (name, labels), codes, chance in zip(
        marking.targets.classes.items(), truth.T[count:], first.chances, strict=True
    ):
        for code in np.unique(codes[~np.isnan(codes)]).astype(int):
            missed = chance[codes == code].argmax(axis=1) != code
            exhibits.class_errors[f"{name} = {level_name(labels[code])}"] = float(missed.mean())

    # The worst output, the best, and some between, so that the pictures flatter nothing.
    misses = mean_known(np.abs(scaled), 0)
    ranked = [output for output in np.argsort(-misses).tolist() if np.isfinite(misses[output])]
    spread = np.linspace(0, len(ranked) - 1, min(_PICTURED, len(ranked))).round().astype(int)
    outputs = [*(ranked[place] for place in spread), *range(count, truth.shape[1])[:_PICTURED]]
    exhibits.stretches = exam.stretches(damaged, first, outputs)

    errors = {name: _errors(marking, truth, given, exhibits.of_numbers) for name, given in answers.items()}
    exhibits.axis, exhibits.densities = _densities(errors, exhibits.of_numbers)
    if isinstance(exam, ForecastExam) and find_spec("torch"):
        exhibits.attention = _attention(exam, damaged, entrants)
    return exhibits


def _errors(marking: Marking, truth: np.ndarray, answers: Answers, of_numbers: bool) -> np.ndarray:
    if of_numbers:
        scaled = marking.residuals(truth, answers) / marking.scale
        return scaled[~np.isnan(scaled)]
    known = [~np.isnan(codes) for codes in truth.T[len(marking.scale) :]]
    pairs = zip(truth.T[len(marking.scale) :], known, answers.chances, strict=True)
    return np.concatenate([np.empty(0), *(1 - chance[seen, codes[seen].astype(int)] for codes, seen, chance in pairs)])


def _densities(errors: dict[str, np.ndarray], of_numbers: bool) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Smoothed histograms over one axis, which spans most of a middling model's errors."""
    from scipy.ndimage import gaussian_filter1d

    if not all(map(len, errors.values())):
        return np.empty(0), {}
    reach = float(np.median([np.quantile(np.abs(sample), 0.95) for sample in errors.values()])) or 1.0
    edges = np.linspace(-reach, reach, _BINS + 1) if of_numbers else np.linspace(0, 1, _BINS + 1)
    densities = {}
    for name, sample in errors.items():
        counts = np.histogram(sample, edges)[0] / (len(sample) * (edges[1] - edges[0]))
        densities[name] = gaussian_filter1d(counts, max(1.5, 12 * len(sample) ** -0.2))
    return (edges[1:] + edges[:-1]) / 2, densities


def _attention(exam: ForecastExam, damaged: np.ndarray, entrants: Mapping[str, Any]) -> tuple[str, Attention] | None:
    for name, model in entrants.items():
        if isinstance(model, Forecaster) and model.engine_.shares.get("tcf"):
            arguments = exam.history(damaged, len(exam.origins) - 1)
            attention = model.attention(*arguments[: 1 + bool(model.engine_.known)])
            if attention.maps:
                return name, attention
    return None
