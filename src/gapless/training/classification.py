"""Fitting a series classifier: members trained on different folds, blended by how they do on the series they missed."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gapless import metrics
from gapless.config import EstimatorConfig
from gapless.nn.classification import Committee, SummaryMember, summarise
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
_LONGEST = 1024  # steps of a series that one training example holds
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
        copies = int(np.clip(_SUMMARY_CELLS // values.size, 4, 16)) if committee.summaries else 0
        rng, everyone = np.random.default_rng(seed), self.in_batches(np.arange(len(classes)))
        summaries = [torch.cat([summarise(*self.damaged(chosen, rng)) for chosen in everyone]) for _ in range(copies)]
        self.register_buffer("summaries", torch.stack(summaries) if copies else torch.empty(0), persistent=False)

    def in_batches(self, chosen: np.ndarray) -> list[np.ndarray]:
        return np.array_split(chosen, -(-len(chosen) // (2 * self.batch)))

    def damaged(self, chosen: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Screened `[series, step, patch, feature]` values and mask. A very long series gives a random stretch."""
        first, stop, ticks = self.starts[chosen], self.starts[chosen + 1], self.steps[chosen].max() * self.patch
        slots = (first + rng.integers(np.maximum(stop - first - ticks, 0) + 1))[:, None] + np.arange(ticks)
        given = self.spoil(self.scaled[torch.tensor(np.where(slots < stop[:, None], slots, -1))], rng)
        return self.intake(given.unflatten(1, (-1, self.patch)))


class MemberObjective(Objective):
    def __init__(self, member: nn.Module, corpus: Corpus, held: np.ndarray) -> None:
        super().__init__()
        self.network, self.corpus = member, corpus
        self.learnable, self.held = np.flatnonzero(~held), np.flatnonzero(held)
        self.summarised = isinstance(member, SummaryMember)

    def _logits(self, chosen: np.ndarray, rng: np.random.Generator) -> Tensor:
        if self.summarised:
            return self.network(
                self.corpus.summaries[rng.integers(len(self.corpus.summaries), size=len(chosen)), chosen]
            )
        return self.network(*self.corpus.damaged(chosen, rng))

    def forward(self, rng: np.random.Generator) -> Tensor:
        chosen = rng.choice(self.learnable, 64 if self.summarised else self.corpus.batch)
        return functional.cross_entropy(self._logits(chosen, rng), self.corpus.classes[chosen])

    @torch.no_grad()
    def held_out(self) -> tuple[Tensor, Tensor]:
        """Logits and classes for the held-out series, under the same damage each time; a few are drawn repeatedly."""
        rng, chosen = np.random.default_rng(0), np.tile(self.held[:2000], min(4, 1 + 100 // len(self.held)))
        return torch.cat([self._logits(part, rng) for part in self.corpus.in_batches(chosen)]), self.corpus.classes[
            chosen
        ]

    def validate(self) -> float:
        return float(functional.cross_entropy(*self.held_out()))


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
    members = [2, 2 * _FOLDS] if config.memory else [1, 0]
    committee = _build(schema, targets, config, members, run["seed"])
    committee.intake.learn(values)
    objectives = _objectives(committee, values, starts, classes, config, run["seed"])
    for number, objective in enumerate(objectives):
        label = f"member {number + 1} of {len(objectives)}"
        train(objective, _schedule(objective, config), label=label, **{**run, "seed": run["seed"] + number})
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
        train(objective, _schedule(objective, config).for_tuning(), label="updating", **run).step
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
) -> list[MemberObjective]:
    corpus, fold = Corpus(committee, values, starts, classes, config, seed), stratified_folds(classes, _FOLDS, seed)
    kinds = (committee.sequences, committee.summaries)
    return [
        MemberObjective(member, corpus, fold == number % _FOLDS) for kind in kinds for number, member in enumerate(kind)
    ]


def _schedule(objective: MemberObjective, config: EstimatorConfig) -> Schedule:
    series = len(objective.learnable)
    if objective.summarised:
        return Schedule(config.steps or int(np.clip(12 * series**0.5, 100, 2000)), 4e-3, 0.3, checks=2, averaging=0.2)
    steps = config.steps or int(np.clip(7 * series**0.5, 120, 1500) * (1 if config.memory else 2))
    return Schedule(steps, config.learning_rate / 2, 0.3, muon=True, checks=6, patience=3, averaging=0.1)


def _packaged(committee: Committee, objectives: list[MemberObjective], model: ModelFile) -> ModelFile:
    folds = len(committee.sequences)  # the folds that both kinds of member held out
    kinds = [objectives[:folds], objectives[folds : 2 * folds]][: 2 if committee.summaries else 1]
    held = [[objective.held_out() for objective in kind] for kind in kinds]
    logits = torch.stack([torch.cat([logits for logits, _ in kind]) for kind in held])
    classes = torch.cat([classes for _, classes in held[0]])
    committee.weights[: len(kinds)], committee.bias[:] = best_blend(logits, classes)
    blended = (committee.weights[: len(kinds), None, None] * logits).sum(dim=0) + committee.bias
    validation = {"accuracy": metrics.accuracy(classes, blended.argmax(dim=-1))}
    if len(classes.unique()) > 1:
        validation["auroc"] = metrics.auroc(classes, blended.softmax(dim=-1))
    example = torch.zeros(2, 3, committee.patch * len(model.schema.columns), dtype=torch.float64)
    graph = to_onnx(committee, {"values": (example, {0: "batch", 1: "step"})}, {"probabilities": {0: "batch"}})
    arrays = prefixed("network", weights_of(committee))
    return replace(model, facts={**model.facts, "validation": validation}, arrays=arrays, graphs={"classifier": graph})
