"""Fitting a series classifier: members trained on different folds, blended by how they do on the series they missed."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gapless import metrics
from gapless.config import EstimatorConfig
from gapless.nn.classification import Committee, SummaryPanel, summarise
from gapless.records import restore
from gapless.runtime.modelfile import ModelFile, prefixed
from gapless.runtime.targets import Targets
from gapless.table.schema import Schema
from gapless.training.calibration import best_blend
from gapless.training.devices import built
from gapless.training.export import set_weights, to_onnx, weights_of
from gapless.training.loop import Objective, Schedule, train
from gapless.training.splits import stratified_folds
from gapless.training.spoiling import Spoiler

_FOLDS = 5
_BATCH_CELLS = 250_000
_LONGEST = 1024  # steps of a series that one example holds
_EXAMPLE_CELLS = 150_000  # a sequence member trains on stretches of a larger series
_SUMMARY_CELLS = 100_000_000  # of damaged copies, summarised once for all members


class Corpus(nn.Module):
    """The labelled series, from which damaged batches are made."""

    scaled: Tensor  # [slot + 1, column]; the last row is empty, for padding
    classes: Tensor
    summaries: Tensor  # [copy, series, feature, statistic]

    def __init__(
        self,
        committee: Committee,
        values: np.ndarray,
        starts: np.ndarray,
        classes: np.ndarray,
        config: EstimatorConfig,
        seed: int,
    ) -> None:
        super().__init__()
        self.intake, self.patch, self.starts = committee.intake, committee.patch, starts
        self.steps = np.minimum(-(-np.diff(starts) // self.patch), _LONGEST)
        ticks = int(np.quantile(self.steps, 0.9)) * self.patch
        self.batch = int(np.clip(_BATCH_CELLS // (ticks * values.shape[1]), min(8, config.batch), config.batch))
        self.spoil = Spoiler(self.intake, config.damage, min(ticks, 4096), seed)
        scaled = self.intake.scale(torch.from_numpy(values))
        self.register_buffer("scaled", torch.cat([scaled, scaled[:1] * torch.nan]), persistent=False)
        self.register_buffer("classes", torch.tensor(classes), persistent=False)
        copies = int(np.clip(_SUMMARY_CELLS // values.size, 4, 16)) if committee.panel else 0
        rng, everyone = np.random.default_rng(seed), self.in_batches(np.arange(len(classes)))
        summaries = [torch.cat([summarise(*self.damaged(chosen, rng)) for chosen in everyone]) for _ in range(copies)]
        self.register_buffer("summaries", torch.stack(summaries) if copies else torch.empty(0), persistent=False)

    def in_batches(self, chosen: np.ndarray) -> list[np.ndarray]:
        return np.array_split(chosen, -(-len(chosen) // (2 * self.batch)))

    def damaged(self, chosen: np.ndarray, rng: np.random.Generator, most: int = _LONGEST) -> tuple[Tensor, Tensor]:
        """Screened `[series, step, patch, feature]` values and mask. Past `most` steps, of a random stretch."""
        first, stop = self.starts[chosen], self.starts[chosen + 1]
        ticks = min(self.steps[chosen].max(), most) * self.patch
        slots = (first + rng.integers(np.maximum(stop - first - ticks, 0) + 1))[:, None] + np.arange(ticks)
        given = self.spoil(self.scaled[torch.tensor(np.where(slots < stop[:, None], slots, -1))], rng)
        return self.intake(given.unflatten(1, (-1, self.patch)))


class SequenceObjective(Objective):
    """One sequence member, which holds out the series `held`."""

    def __init__(self, member: nn.Module, corpus: Corpus, held: np.ndarray) -> None:
        super().__init__()
        self.network, self.corpus = member, corpus
        self.learnable, self.held = np.flatnonzero(~held), _scored(held)

    def schedule(self, config: EstimatorConfig) -> Schedule:
        steps = config.steps or int(np.clip(7 * len(self.learnable) ** 0.5, 120, 1500) * (1 if config.memory else 2))
        return Schedule(steps, config.learning_rate / 2, 0.3, muon=True, checks=6, patience=3, averaging=0.1)

    def forward(self, rng: np.random.Generator) -> Tensor:
        chosen = rng.choice(self.learnable, self.corpus.batch)
        most = max(_EXAMPLE_CELLS // (self.corpus.patch * self.corpus.scaled.shape[1]), 16)
        logits = self.network(*self.corpus.damaged(chosen, rng, most))
        return functional.cross_entropy(logits, self.corpus.classes[chosen])

    @torch.no_grad()
    def held_out(self) -> tuple[Tensor, Tensor]:
        """Logits and classes for the held-out series, under the same damage each time."""
        rng = np.random.default_rng(0)
        logits = [self.network(*self.corpus.damaged(part, rng)) for part in self.corpus.in_batches(self.held)]
        return torch.cat(logits), self.corpus.classes[self.held]

    def validate(self) -> float:
        return float(functional.cross_entropy(*self.held_out()))


class PanelObjective(Objective):
    """The whole panel, each member of which holds out one fold."""

    def __init__(self, panel: SummaryPanel, corpus: Corpus, fold: np.ndarray) -> None:
        super().__init__()
        self.network, self.corpus = panel, corpus
        self.learnable = [np.flatnonzero(fold != member) for member in range(panel.members)]
        self.held = [_scored(fold == member) for member in range(panel.members)]

    def schedule(self, config: EstimatorConfig) -> Schedule:
        steps = config.steps or int(np.clip(0.45 * len(self.learnable[0]), 150, 2500))
        return Schedule(steps, 2 * config.learning_rate, 0.3, checks=5, averaging=0.2)

    def _logits(self, chosen: np.ndarray, rng: np.random.Generator) -> Tensor:
        return self.network(self.corpus.summaries[rng.integers(len(self.corpus.summaries), size=chosen.shape), chosen])

    def forward(self, rng: np.random.Generator) -> Tensor:
        chosen = np.array([rng.choice(learnable, 64) for learnable in self.learnable])
        return functional.cross_entropy(self._logits(chosen, rng).flatten(0, 1), self.corpus.classes[chosen.ravel()])

    @torch.no_grad()
    def held_out(self, members: int | None = None) -> tuple[Tensor, Tensor]:
        """Logits and classes for the series that each of the first `members` held out, end to end."""
        longest = max(map(len, self.held))
        logits = self._logits(np.array([np.resize(held, longest) for held in self.held]), np.random.default_rng(0))
        own = [row[: len(held)] for row, held in zip(logits, self.held, strict=True)]
        return torch.cat(own[:members]), self.corpus.classes[np.concatenate(self.held[:members])]

    def validate(self) -> float:
        return float(functional.cross_entropy(*self.held_out()))


def _scored(held: np.ndarray) -> np.ndarray:
    """The held-out series to validate on. Where they are few, each comes several times, with other damage."""
    return np.tile(np.flatnonzero(held)[:2000], min(4, 1 + 100 // held.sum()))


Objectives = list[SequenceObjective | PanelObjective]


def fit_classifier(
    schema: Schema,
    targets: Targets,
    config: EstimatorConfig,
    values: np.ndarray,
    starts: np.ndarray,
    classes: np.ndarray,
    **run: Any,
) -> ModelFile:
    """The series lie end to end in `values`, divided at `starts`, with a class code each."""
    members = [2, _FOLDS] if config.memory else [1, 0]
    committee = _build(schema, targets, config, members, run["seed"])
    committee.intake.learn(values)
    objectives = _objectives(committee, values, starts, classes, config, run["seed"])
    for number, objective in enumerate(objectives):
        label = f"member {number + 1} of {len(objectives)}"
        train(objective, objective.schedule(config), label=label, **{**run, "seed": run["seed"] + number})
    facts = {"targets": asdict(targets), "config": asdict(config), "members": members}
    return _packaged(committee, objectives, ModelFile("classify", schema, facts))


def tune_classifier(
    model: ModelFile, values: np.ndarray, starts: np.ndarray, classes: np.ndarray, **run: Any
) -> ModelFile | None:
    """The model fine-tuned on new series, or None where no member improves on the ones that it holds out."""
    targets, config = restore(Targets, model.facts["targets"]), restore(EstimatorConfig, model.facts["config"])
    committee = _build(model.schema, targets, config, model.facts["members"], run["seed"])
    set_weights(committee, model.under("network"))
    objectives = _objectives(committee, values, starts, classes, config, run["seed"])
    gains = [
        train(objective, objective.schedule(config).for_tuning(), label="updating", **run).step
        for objective in objectives
    ]
    return _packaged(committee, objectives, model) if any(gains) else None


def _build(schema: Schema, targets: Targets, config: EstimatorConfig, members: list[int], seed: int) -> Committee:
    [labels] = targets.classes.values()
    return built(lambda: Committee(schema, config, len(labels), *members), seed)


def _objectives(
    committee: Committee,
    values: np.ndarray,
    starts: np.ndarray,
    classes: np.ndarray,
    config: EstimatorConfig,
    seed: int,
) -> Objectives:
    corpus, fold = Corpus(committee, values, starts, classes, config, seed), stratified_folds(classes, _FOLDS, seed)
    members = [SequenceObjective(member, corpus, fold == number) for number, member in enumerate(committee.sequences)]
    return [*members, *([PanelObjective(committee.panel, corpus, fold)] if committee.panel else [])]


def _packaged(committee: Committee, objectives: Objectives, model: ModelFile) -> ModelFile:
    folds = len(committee.sequences)  # the folds that both kinds of member held out
    opinions, classes = map(torch.cat, zip(*(objective.held_out() for objective in objectives[:folds]), strict=True))
    panels = [objective.held_out(folds)[0] for objective in objectives if isinstance(objective, PanelObjective)]
    logits = torch.stack([opinions, *panels])
    committee.weights[: len(logits)], committee.bias[:] = best_blend(logits, classes)
    blended = (committee.weights[: len(logits), None, None] * logits).sum(dim=0) + committee.bias
    validation = {"accuracy": metrics.accuracy(classes, blended.argmax(dim=-1))}
    if len(classes.unique()) > 1:
        validation["auroc"] = metrics.auroc(classes, blended.softmax(dim=-1))
    example = torch.zeros(2, 3, committee.patch * len(model.schema.columns), dtype=torch.float64)
    graph = to_onnx(committee, {"values": (example, {0: "batch", 1: "step"})}, {"probabilities": {0: "batch"}})
    arrays = prefixed("network", weights_of(committee))
    return replace(model, facts={**model.facts, "validation": validation}, arrays=arrays, graphs={"classifier": graph})
