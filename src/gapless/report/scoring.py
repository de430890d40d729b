"""What a model answered in one trial, and the figures made from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gapless import metrics
from gapless.errors import GaplessError, listed
from gapless.runtime.targets import Targets
from gapless.table import frames
from gapless.table.schema import level_name

# From the truth and the estimates, as tables with a column for each target, to an error: lower is better.
Metric = Callable[[pd.DataFrame, pd.DataFrame], float]

MEANINGS = {
    "mae": "mean absolute error",
    "scaled_mae": "mean absolute error in standard deviations",
    "scaled_mse": "mean squared error in standard deviations",
    "error_rate": "error rate",
    "one_minus_auroc": "1 − AUROC",
    "count_mae": "mean absolute error of the expected count",
    "mixed_error": "mean of the targets' error rates and scaled errors",
    "coverage": "share of true values inside the 90% interval",
    "unanswered": "share of cases left without an answer",
}


class Answers(NamedTuple):
    numbers: np.ndarray  # [case, number target]
    chances: list[np.ndarray]  # [case, class], for each class target
    bounds: tuple[np.ndarray, np.ndarray] | None = None


def mean_known(values: np.ndarray, axis: int | None = None) -> Any:
    """The mean of what is not NaN; NaN, without a warning, where there is nothing."""
    known = ~np.isnan(values)
    count = known.sum(axis=axis)
    return np.where(known, values, 0).sum(axis=axis) / np.where(count > 0, count, np.nan)


def spread_known(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, or 1 where it has none."""
    spread = np.sqrt(mean_known(np.square(values - mean_known(values, 0)), 0))
    return np.where(spread > 1e-12 * np.abs(mean_known(values, 0)), spread, 1.0)


def usual_answers(labels: np.ndarray, targets: Targets) -> Answers:
    """One case that ignores the sensors: each number's median and each class's share among `[case, target]` labels."""
    count = len(targets.numbers)
    known = [column[~np.isnan(column)] for column in labels.T]
    medians = [np.median(column) if len(column) else 0.0 for column in known[:count]]
    tallies = [
        np.bincount(codes.astype(int), minlength=len(classes)) + 1e-9
        for codes, classes in zip(known[count:], targets.classes.values(), strict=True)
    ]
    return Answers(np.array([medians]), [(tally / tally.sum())[None] for tally in tallies])


@dataclass(frozen=True)
class Marking:
    """How answers are held against a truth of `[case, target]`: numbers, then class codes, with NaN where unknown."""

    targets: Targets
    scale: np.ndarray  # [number]
    circular: np.ndarray  # [number] whether it is a direction in degrees
    usual: Answers  # stands in where a model gives no answer

    @classmethod
    def of(cls, labels: np.ndarray, targets: Targets, circular: list[bool] | None = None) -> "Marking":
        count = len(targets.numbers)
        turning = np.array(circular or [False] * count, bool)
        return cls(targets, spread_known(labels[:, :count]), turning, usual_answers(labels, targets))

    def read(self, given: Any, cases: int, rows: Any = slice(None)) -> Answers:
        """The `rows` of what a `predict` returned, which should have `cases` of them."""
        names = self.targets.names
        frame = frames.to_pandas(np.asarray(given) if isinstance(given, list) else given)
        if set(frame.columns).isdisjoint(self.targets.columns()) and frame.shape[1] == len(names):
            frame = frame.set_axis(names, axis=1)
        if len(frame) != cases:
            raise GaplessError(f"it returned {len(frame):,} rows; it should return {cases:,}")
        frame, present = frame.iloc[rows], set(frame.columns)
        chances = []
        for name, labels in self.targets.classes.items():
            columns = self.targets.class_columns(name)
            if present & set(columns):
                chance = frame.reindex(columns=columns, fill_value=0.0).to_numpy(float, copy=True)
                if len(absent := [place for place, column in enumerate(columns) if column not in present]) == 1:
                    chance[:, absent[0]] = np.maximum(1 - chance.sum(axis=1), 0)
            else:
                frames.require(frame, [name], "answer")
                codes = frames.codes(frame[name], [level_name(label) for label in labels])[:, None]
                chance = np.where(np.isnan(codes), np.nan, codes == np.arange(len(labels)))
            chances.append(chance)
        numbers = self.targets.numbers
        if lacking := [name for name in numbers if name not in present]:
            raise GaplessError(f"it returned no column {listed(lacking)}; it should return {listed(names)}")
        lower, upper = ([f"{name}_{side}" for name in numbers] for side in ("lower", "upper"))
        bounds = None
        if numbers and present >= {*lower, *upper}:
            bounds = frames.to_values(frame, lower, {}), frames.to_values(frame, upper, {})
        return Answers(frames.to_values(frame, numbers, {}), chances, bounds)

    def completed(self, answers: Answers) -> Answers:
        def filled(given: np.ndarray, usual: np.ndarray) -> np.ndarray:
            return np.where(np.isnan(given), usual, given)

        chances = [filled(*pair) for pair in zip(answers.chances, self.usual.chances, strict=True)]
        return Answers(filled(answers.numbers, self.usual.numbers), chances, answers.bounds)

    def residuals(self, truth: np.ndarray, answers: Answers) -> np.ndarray:
        """`[case, number]` estimate minus truth; for a direction, the short way round."""
        residuals = answers.numbers - truth[:, : len(self.scale)]
        return np.where(self.circular, (residuals + 180) % 360 - 180, residuals) if self.circular.any() else residuals

    def score(self, truth: np.ndarray, given: Answers, own: Mapping[str, Metric]) -> dict[str, float]:
        known, count = ~np.isnan(truth), len(self.scale)
        if not known.any():
            return {}
        silent = np.isnan(np.hstack([given.numbers, *(chance[:, :1] for chance in given.chances)]))
        answers = self.completed(given) if silent.any() else given
        scores = {name: metric(*self._tables(truth, answers)) for name, metric in own.items()}
        if known[:, :count].any():
            scores |= self._score_numbers(truth, answers)
        if known[:, count:].any():
            scores |= self._score_classes(truth[:, count:], answers.chances)
        if "scaled_mae" in scores and "error_rate" in scores:
            total = scores["scaled_mae"] * count + scores["error_rate"] * len(answers.chances)
            scores["mixed_error"] = total / truth.shape[1]
        scores["unanswered"] = silent[known].mean()
        return {name: float(score) for name, score in scores.items()}

    def _score_numbers(self, truth: np.ndarray, answers: Answers) -> dict[str, float]:
        truth = truth[:, : len(self.scale)]
        known = ~np.isnan(truth)
        misses = np.abs(self.residuals(truth, answers) / self.scale)[known]
        scores = {"scaled_mae": misses.mean(), "scaled_mse": np.square(misses).mean()}
        if len(self.scale) == 1:
            scores["mae"] = scores["scaled_mae"] * self.scale[0]
        if answers.bounds is not None:
            lower, upper = answers.bounds
            if self.circular.any():  # a direction's interval runs clockwise from its lower bound
                truth, upper = (np.where(self.circular, lower + (end - lower) % 360, end) for end in (truth, upper))
            scores["coverage"] = ((lower <= truth) & (truth <= upper))[known].mean()
        return scores

    def _score_classes(self, truth: np.ndarray, chances: list[np.ndarray]) -> dict[str, float]:
        each: dict[str, list[float]] = {"error_rate": [], "one_minus_auroc": [], "count_mae": []}
        for codes, chance, labels in zip(truth.T, chances, self.targets.classes.values(), strict=True):
            if len(occurring := codes[~np.isnan(codes)]):
                each["error_rate"].append(1 - metrics.accuracy(codes, chance.argmax(axis=1)))
                if np.ptp(occurring):
                    each["one_minus_auroc"].append(1 - metrics.auroc(codes, chance))
                if len(labels) > 2 and labels == list(range(len(labels))):
                    each["count_mae"].append(metrics.expected_count_mae(codes, chance))
        return {name: float(np.mean(scores)) for name, scores in each.items() if scores}

    def _tables(self, truth: np.ndarray, answers: Answers) -> list[pd.DataFrame]:
        estimates = np.column_stack([answers.numbers, *(chance.argmax(axis=1) for chance in answers.chances)])
        tables = [pd.DataFrame(values, columns=self.targets.names) for values in (truth, estimates)]
        for table in tables:
            for name, labels in self.targets.classes.items():
                table[name] = table[name].map(dict(enumerate(labels)))
        return tables
