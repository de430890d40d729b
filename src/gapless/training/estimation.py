"""Fitting an estimator: learn on most labels, calibrate on the rest, finish on all, and export."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from gapless.config import EstimatorConfig
from gapless.nn.estimation import EstimationNetwork, PackedState
from gapless.nn.intake import features_of, per_step
from gapless.records import restore
from gapless.runtime.modelfile import ModelFile, prefixed
from gapless.runtime.targets import Targets
from gapless.table.readings import Readings
from gapless.table.scaling import Scaling
from gapless.table.schema import DAY, SECOND, Schema
from gapless.training.calibration import best_sharpness, conformal_widening
from gapless.training.devices import built
from gapless.training.estimation_objective import EstimationObjective
from gapless.training.export import set_weights, to_onnx, weights_of
from gapless.training.loop import Schedule, train
from gapless.training.splits import held_out

_PLENTY = 200_000  # label values, past which dropout costs more precision than it saves
_RECENCY = 3.0  # sensors drift, so on a long record the finishing steps favour its end


def fit_estimator(
    schema: Schema, targets: Targets, config: EstimatorConfig, readings: Readings, labels: np.ndarray, **run: Any
) -> ModelFile:
    """`labels` is `[slot, target]` in the order of `targets.names`; `run` goes to the training loop."""
    periods = _calendar_periods(schema, readings.clock[readings.slot_of_row])
    if config.dropout is None:
        config = replace(config, dropout=0.3 if np.isfinite(labels).sum() / schema.patch < _PLENTY else 0.0)
    network = built(lambda: EstimationNetwork(schema, targets, config, periods), run["seed"])
    network.intake.learn(readings.values)
    _learn_health(network, schema, readings)
    _learn_target_units(network, schema, targets, labels)
    objective = _objective(network, readings, labels, targets, config, run["seed"])

    schedule = _schedule(config, objective)
    outcome = train(objective, replace(schedule, steps=max(1, schedule.steps * 3 // 4)), label="learning", **run)
    validation = _calibrate(objective, targets)
    spread = _usual_spread(objective)
    # The held-out labels have done their job, and a short record needs every episode it has.
    objective.learn_from(objective.labelled, _RECENCY if periods else 0.0)
    finish = replace(schedule, steps=max(1, outcome.step // 3), learning_rate=0.6 * schedule.learning_rate, checks=1)
    train(objective, finish, label="finishing", **{**run, "seed": run["seed"] + 1})
    network.widening *= spread / _usual_spread(objective)  # fitting those labels is no evidence for narrower intervals
    facts = {"targets": asdict(targets), "config": asdict(config), "periods": periods, "validation": validation}
    return _packaged(network, ModelFile("estimate", schema, facts))


def tune_estimator(model: ModelFile, readings: Readings, labels: np.ndarray, **run: Any) -> ModelFile | None:
    """The model fine-tuned on new rows, or None where that does not lower the error on a held-out part of them."""
    targets, config = restore(Targets, model.facts["targets"]), restore(EstimatorConfig, model.facts["config"])
    network = built(lambda: EstimationNetwork(model.schema, targets, config, model.facts["periods"]), run["seed"])
    set_weights(network, model.under("network"))
    objective = _objective(network, readings, labels, targets, config, run["seed"])
    if train(objective, _schedule(config, objective).for_tuning(), label="updating", **run).step == 0:
        return None
    return _packaged(network, replace(model, facts={**model.facts, "validation": _calibrate(objective, targets)}))


def _calendar_periods(schema: Schema, clock: np.ndarray) -> list[float]:
    """Harmonics of the day and the week, once there are enough of each that a phase cannot single out an episode."""
    if schema.time_kind != "date":
        return []
    days = len(np.unique(clock // DAY))
    daily = [DAY / harmonic for harmonic in (1, 2, 3)] if days >= 14 else []
    weekly = [7 * DAY / harmonic for harmonic in (1, 2, 3)] if days >= 56 else []
    return [period / SECOND for period in (*daily, *weekly) if period >= 2 * schema.step]


def _learn_health(network: EstimationNetwork, schema: Schema, readings: Readings) -> None:
    steps = min(len(readings.values) // schema.patch, max(2000, 2_000_000 // (schema.patch * len(schema.columns))))
    latest = torch.from_numpy(readings.values[-steps * schema.patch :]).unflatten(0, (1, steps, -1))
    seen = [per_step(*network.intake(network.intake.scale(part))).observed[0] for part in latest.chunk(8, dim=1)]
    counted = [name not in schema.hold for name, places in features_of(schema).items() for _ in places]
    network.health.learn(torch.cat(seen).numpy(), np.array(counted))


def _learn_target_units(network: EstimationNetwork, schema: Schema, targets: Targets, labels: np.ndarray) -> None:
    if targets.numbers:
        scaling = Scaling.fit(labels[:, : len(targets.numbers)])
        low, high = np.array([schema.limits(name) for name in targets.numbers]).T
        span = scaling.high - scaling.low
        network.center.copy_(torch.tensor(scaling.center))
        # A target that is mostly quiet must still reach its peaks, and a constant one comes back exactly.
        network.unit.copy_(torch.tensor(np.maximum(scaling.scale, span / 30) * (span > 0)))
        network.limits.copy_(torch.tensor(np.array([np.where(np.isinf(low), scaling.floor, low), high])))


def _objective(
    network: EstimationNetwork,
    readings: Readings,
    labels: np.ndarray,
    targets: Targets,
    config: EstimatorConfig,
    seed: int,
) -> EstimationObjective:
    held = held_out(readings.series_of_segment[readings.segment_of_slot], labels, len(targets.classes))
    return EstimationObjective(network, readings, labels, held, targets, config, seed)


def _schedule(config: EstimatorConfig, objective: EstimationObjective) -> Schedule:
    labelled_steps = objective.labelled.sum() / objective.patch
    steps = config.steps or int(np.clip(12 * labelled_steps**0.5, 150, 2000))
    return Schedule(steps, config.learning_rate, weight_decay=0.05, muon=True, checks=6)


@torch.no_grad()
def _calibrate(objective: EstimationObjective, targets: Targets) -> dict[str, dict[str, float]]:
    """Set the intervals' widths and the classes' temperatures. Returns each target's held-out error."""
    network, numbers = objective.network, len(targets.numbers)
    runs = {"recorded": objective.held_out(damaged=False), "damaged": objective.held_out(damaged=True)}
    errors: dict[str, dict[str, float]] = {name: {} for name in targets.names}
    misses = []
    for kind, (beliefs, labels) in runs.items():
        miss = (beliefs.value - labels[..., :numbers]).abs().flatten(0, 1)
        misses.append(miss / (beliefs.spread.flatten(0, 1) + 1e-6))
        wrong = [
            torch.where(codes.isnan(), torch.nan, (logits.argmax(dim=-1) != codes).float()).nanmean()
            for logits, codes in zip(beliefs.logits, labels[..., numbers:].unbind(-1), strict=True)
        ]
        for name, error in zip(targets.names, [*(miss.nanmean(dim=0) * network.unit), *wrong], strict=True):
            if not error.isnan():
                errors[name][kind] = float(error)
    network.widening.copy_(torch.maximum(*map(conformal_widening, misses)))
    for index in range(len(targets.classes)):
        logits = torch.cat([beliefs.logits[index] for beliefs, _ in runs.values()])
        codes = torch.cat([labels[..., numbers + index] for _, labels in runs.values()])
        network.sharpness[index] = best_sharpness(logits[~codes.isnan()], codes[~codes.isnan()].long())
    return errors


@torch.no_grad()
def _usual_spread(objective: EstimationObjective) -> torch.Tensor:
    beliefs, labels = objective.held_out(damaged=False)
    return (beliefs.spread[~labels.isnan().all(dim=-1)] + 1e-6).log().mean(dim=0).exp().nan_to_num(1.0)


def _packaged(network: EstimationNetwork, model: ModelFile) -> ModelFile:
    example = torch.zeros(2, 3, network.patch * len(model.schema.columns), dtype=torch.float64)
    seconds = example[..., 0]
    packed, axes = PackedState(network.eval(), example, seconds), {0: "batch", 1: "step"}
    inputs = {"values": (example, axes), "state": (torch.zeros(2, sum(packed.sizes)), {0: "batch"})}
    if network.periods:
        inputs["time"] = (seconds, axes)
    graph = to_onnx(packed, inputs, {"estimates": axes, "next_state": {0: "batch"}})
    return replace(model, arrays=prefixed("network", weights_of(network)), graphs={"estimator": graph})
