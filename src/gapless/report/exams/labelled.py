"""What the exams of estimators and series classifiers share: their targets, and two baselines that learn labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gapless.report.exams.base import Exam, Runner
from gapless.report.scoring import Answers, mean_known, spread_known, usual_answers
from gapless.runtime.targets import Targets
from gapless.table import frames
from gapless.table.learning import as_names
from gapless.table.schema import level_name
from gapless.tasks.labels import find_targets

_PARTS = 5
_FEWEST_TO_LEARN = 30
_MOST_TO_LEARN = 20_000

Rule = Callable[[np.ndarray], Answers]


def targets_of(task: Any, frame: pd.DataFrame) -> Targets:
    """The task's targets. Classes that it never met count too, as ones that it always gets wrong."""
    if not task.__sklearn_is_fitted__():
        frames.require(frame, as_names(task.target), "target")
        return find_targets(frame, as_names(task.target), getattr(task, "classes", True))
    targets = task.engine_.targets
    frames.require(frame, targets.names, "target")
    classes = {}
    for name, labels in targets.classes.items():
        found = {level_name(label): label for label in frame[name].dropna().unique().tolist()}
        classes[name] = [*labels, *(found[key] for key in sorted(found.keys() - set(map(level_name, labels))))]
    return replace(targets, classes=classes, repaired=[])


def padded(chance: np.ndarray, own: list[Any], wanted: list[Any]) -> np.ndarray:
    """Probabilities of a model's `own` classes as those of the `wanted` ones."""
    if own == wanted:
        return chance
    return chance @ np.equal.outer(*(np.array([level_name(label) for label in labels]) for labels in (own, wanted)))


def fit_ridge(features: np.ndarray, labels: np.ndarray, targets: Targets) -> Rule:
    """Ridge regression on numbers and on class indicators. A feature is its mean where missing, and kept in range."""
    centre, spread = np.nan_to_num(mean_known(features, 0)), spread_known(features)
    design = np.nan_to_num((features - centre) / spread)
    low, high = design.min(axis=0), design.max(axis=0)
    count = len(targets.numbers)
    blocks = [labels[:, :count]]
    for codes, classes in zip(labels[:, count:].T, targets.classes.values(), strict=True):
        blocks.append(np.where(np.isnan(codes[:, None]), np.nan, codes[:, None] == np.arange(len(classes))))
    wanted = np.hstack(blocks)
    weights, level = np.zeros((design.shape[1], wanted.shape[1])), np.zeros(wanted.shape[1])
    alike: dict[bytes, list[int]] = {}
    for column, unknown in enumerate(np.isnan(wanted).T):
        alike.setdefault(unknown.tobytes(), []).append(column)
    for columns in alike.values():
        if (known := ~np.isnan(wanted[:, columns[0]])).any():
            middle, goal = design[known].mean(axis=0), wanted[known][:, columns]
            centred, penalty = design[known] - middle, 0.01 * known.sum() + design.shape[1]
            gram = centred.T @ centred + penalty * np.eye(design.shape[1])
            weights[:, columns] = np.linalg.solve(gram, centred.T @ goal)
            level[columns] = goal.mean(axis=0) - middle @ weights[:, columns]
    edges = np.cumsum([block.shape[1] for block in blocks])[:-1]

    def rule(given: np.ndarray) -> Answers:
        scaled = (given - centre) / spread
        numbers, *scores = np.split(np.where(np.isnan(scaled), 0, scaled).clip(low, high) @ weights + level, edges, 1)
        positive = [np.maximum(score, 1e-3 * np.exp(np.minimum(score, 0))) for score in scores]  # keeps their order
        return Answers(numbers, [score / score.sum(axis=1, keepdims=True) for score in positive])

    return rule


def in_parts(parts: list[tuple[np.ndarray, Answers]]) -> Answers:
    """Answers to disjoint sets of cases, as one in the cases' order."""
    order = np.argsort(np.concatenate([cases for cases, _ in parts]))
    chances = zip(*(answers.chances for _, answers in parts), strict=True)
    numbers = np.concatenate([answers.numbers for _, answers in parts])
    return Answers(numbers[order], [np.concatenate(chance)[order] for chance in chances])


class LabelledExam(Exam):
    ridge_name: str

    def features(self, values: np.ndarray) -> np.ndarray:
        """`[case, feature]` for the ridge baseline, from the exam's own readings or damaged ones."""
        raise NotImplementedError

    def examples(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The features and labels of another table."""
        raise NotImplementedError

    def parts(self) -> np.ndarray:
        """For each case, the part of the table that is left out when the baselines learn for it."""
        return np.arange(len(self.truth)) * _PARTS // len(self.truth)

    def lessons(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The cases to answer, with the features and labels to learn from for them."""
        material = self.material
        train = material.frame[material.trained] if material.train is None else material.train
        if len(train):
            frames.require(train, self.marking.targets.names, "target")
            features, labels = self.examples(train)
            if material.train is not None:
                self.require_cases(len(labels))
            if len(labels) >= _FEWEST_TO_LEARN or material.train is not None:
                self.notes.append(f"The baselines learned from {len(labels):,} {self.unit} of the training data.")
                stride = -(-len(labels) // _MOST_TO_LEARN)
                return [(np.arange(len(self.truth)), features[::stride], labels[::stride])]
        self.notes.append(
            f"The baselines learned from this table, each fifth of it answered from the other {self.unit}. That gives "
            "them less data than the model had, but fresher data; train (--train) gives them the model's own."
        )
        features, part = self.features(self.values), self.parts()
        return [(np.flatnonzero(part == k), features[part != k], self.truth[part != k]) for k in np.unique(part)]

    def baselines(self) -> dict[str, Runner]:
        lessons, targets = self.lessons(), self.marking.targets
        ridges = [(cases, fit_ridge(features, labels, targets)) for cases, features, labels in lessons]
        # One constant for all cases: constants that differ by part would rank the cases backward.
        numbers, chances, _ = usual_answers(np.concatenate([labels for _, _, labels in lessons]), targets)
        constant = Answers(numbers.repeat(len(self.truth), 0), [part.repeat(len(self.truth), 0) for part in chances])

        def ridge(trials: np.ndarray) -> list[Answers]:
            described = (self.features(values) for values in trials)
            return [in_parts([(cases, rule(features[cases])) for cases, rule in ridges]) for features in described]

        return {self.ridge_name: ridge, "constant": lambda trials: [constant] * len(trials)}
