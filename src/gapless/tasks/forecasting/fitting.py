"""Fitting a forecaster, and fine-tuning one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gapless.linear.forecast import prepare_linear
from gapless.linear.forecast_drivers import YEAR
from gapless.linear.forecast_history import HELD, Folds
from gapless.linear.forecast_intervals import Intervals, fit_intervals
from gapless.linear.periods import find_periods
from gapless.linear.segments import Array
from gapless.runtime.forecast import ForecastEngine
from gapless.runtime.forecast_config import ForecasterConfig
from gapless.runtime.forecast_scene import Record, Scene
from gapless.runtime.modelfile import ModelFile, prefixed
from gapless.table.schema import Schema
from gapless.tasks.forecasting.practice import Practice, Trial
from gapless.tasks.forecasting.weighing import weigh

if TYPE_CHECKING:
    from gapless.training.forecast import Member

FEWEST_FOR_NETWORKS = 1000  # steps; on fewer, "auto" is the linear forecast alone
_UPDATE_PENALTY = 1.0
_HINDSIGHT_PENALTY = 0.6


def fit_model(record: Record, schema: Schema, config: ForecasterConfig, run: dict[str, Any]) -> ModelFile:
    layout, track, seed = record.layout, record.track, run["seed"]
    folds, signals = Folds.spread(track, layout.horizon), layout.signals(record.values)
    facts: dict[str, Any] = {"layout": layout, "config": config, "missing": float(np.isnan(signals).mean())}
    model = ModelFile("forecast", schema, facts)
    Practice(record, folds, config, seed, dated=False).origins(held=True)  # refuses before the long work
    if config.linear:
        known = layout.encode(record.values[:, layout.known], layout.known)
        shape = np.array(layout.outputs), layout.lookback, layout.horizon
        linear, split = prepare_linear(signals, known, track, *shape, schema.time_kind, seed)
        evidence = linear.gather(split, folds, seed)
        # Gaps filled with hindsight hold traces of what came next, which a free fit would learn to extract.
        least = _HINDSIGHT_PENALTY * np.isnan(signals[:, layout.outputs]).mean(0)
        penalties = evidence.choose_penalties(np.diff(linear.bands.edges), least)
        record = replace(record, linear=replace(linear, weights=evidence.solve(penalties, HELD)), split=split)
        facts["linear"], arrays = replace(linear, weights=evidence.solve(penalties)).state()
        model.arrays |= prefixed("linear", arrays)
        facts["periods"] = list(linear.prior.profiles)
        del evidence
    else:
        facts["periods"] = _periods(signals, record, schema)

    practice = Practice(record, folds, config, seed, schema.time is not None)
    trials = practice.trials()
    members = [_member(name, model, config, trials[0].scene, seed) for name in _networks(config)]
    checks = practice.checks(trials) if members else []
    for member in members:
        steps = max(practice.steps // 2, 1) if member.name == "tcf" and config.gate else practice.steps
        member.fit(practice.draw, checks, steps, tuning=False, **run)
    corrections = [_corrections(trial, members) for trial in trials]
    facts["shares"] = shares = weigh(trials, corrections) if config.linear else {"tcf": 1.0}
    errors = [_errors(trial, made, shares) for trial, made in zip(trials, corrections, strict=True)]
    facts["validation"] = scores = {"last_value_mse": _score(trials, map(_last_value, trials))}
    if config.linear and members:
        plain = [_errors(trial, {}, {}) for trial in trials]
        scores["linear_mse"] = _score(trials, plain)
        if scores["linear_mse"] < _score(trials, errors):
            facts["shares"], errors = dict.fromkeys(shares, 0.0), plain
    scores["mse"] = _score(trials, errors)
    lookbacks = layout.standard(np.concatenate([trial.lookbacks for trial in trials]), layout.targets)
    intervals = fit_intervals(lookbacks, np.concatenate(errors))
    model.arrays |= prefixed("intervals", vars(intervals))
    _store(model, members, trials[0], intervals)
    return model


def tune_model(old: ModelFile, record: Record, everything: bool, run: dict[str, Any]) -> tuple[ModelFile, float, float]:
    """A model moved toward `record`, with the old one's error on the record's last fifth, and its own."""
    engine, layout, track = ForecastEngine(old), record.layout, record.track
    model = replace(old, facts=dict(old.facts), arrays=dict(old.arrays), graphs=dict(old.graphs))
    folds, config, shares = Folds.spread(track, layout.horizon, rounds=1), engine.config, engine.shares
    if engine.linear is not None:
        known = layout.encode(record.values[:, layout.known], layout.known)
        split = engine.linear.decompose_record(layout.signals(record.values), known, track)
        record = replace(record, linear=engine.linear, split=split)
    practice = Practice(record, folds, config, run["seed"], old.schema.time is not None)
    trials = practice.trials(damage=False)
    members = [restore_member(name, old, config, trials[0].scene) for name in _networks(config) if shares[name]]

    def score(trials: list[Trial]) -> float:
        return _score(trials, (_errors(trial, _corrections(trial, members), shares) for trial in trials))

    before = score(trials)
    if engine.linear is not None:
        evidence = engine.linear.gather(split, folds, run["seed"])
        linear = replace(engine.linear, weights=evidence.adjust(engine.linear.weights, _UPDATE_PENALTY, HELD))
        moved = replace(practice, record=replace(record, linear=linear))
        if score(retried := moved.trials(damage=False)) < before:
            practice, trials = moved, retried
            model.arrays |= prefixed("linear", {"weights": linear.weights})
    checks = practice.checks(trials) if members else []
    for member in members:
        if not everything:
            member.train_embedding_only()
        member.fit(practice.draw, checks, max(practice.steps // 3, 1), tuning=True, **run)
    _store(model, members, trials[0], engine.intervals)
    return model, before, score(trials)


def summary(model: ModelFile) -> str:
    layout, scores = model.facts["layout"], model.facts["validation"]
    kept = ", ".join(f"{share:.0%} of {name}" for name, share in model.facts["shares"].items() if name != "unfilled")
    linear = f"the linear forecast {scores['linear_mse']:.3g}, " if "linear_mse" in scores else ""
    return (
        f"{layout.horizon} steps from the last {layout.lookback}; held-out squared error in standard deviations: "
        f"{scores['mse']:.3g} ({linear}the last value {scores['last_value_mse']:.3g})" + (linear and f"; kept {kept}")
    )


def _networks(config: ForecasterConfig) -> list[str]:
    return ["gate"] * config.gate + ["tcf"] * (config.tcf is not None)


def _member(name: str, model: ModelFile, config: ForecasterConfig, scene: Scene, seed: int) -> "Member":
    from gapless.training.forecast import Member

    return Member(name, config, scene, model.facts["periods"], seed)


def restore_member(name: str, model: ModelFile, config: ForecasterConfig, scene: Scene) -> "Member":
    return _member(name, model, config, scene, 0).load(model.under(name))


def _store(model: ModelFile, members: list["Member"], trial: Trial, intervals: Intervals) -> None:
    for member in members:
        model.arrays |= prefixed(member.name, member.weights())
        if not member.config.linear:
            model.graphs["forecast"] = member.whole_graph(model.schema, trial.scene.record.layout, intervals)
        elif model.facts["shares"][member.name]:
            model.graphs[member.name] = member.graph(trial.scene)


def _periods(signals: Array, record: Record, schema: Schema) -> list[float]:
    """For TCF's periodic terms: the cycles found, the first one's overtone, and the year if it comes round."""
    track = record.track
    found = find_periods(np.clip(signals, -12, 12), track.starts, (schema.time and track.step) or None)
    yearly = schema.time_kind == "date" and np.ptp(track.clock) >= 2 * YEAR
    return [*found, *(period / 2 for period in found[:1]), *([YEAR / track.step] if yearly else [])]


def _corrections(trial: Trial, members: list["Member"]) -> dict[str, Array]:
    scene = trial.scene
    made = {member.name: member.predict(scene) for member in members}
    return made if scene.record.linear is None else {"unfilled": scene.unfilled_rest - scene.rest, **made}


def _errors(trial: Trial, corrections: dict[str, Array], shares: dict[str, float]) -> Array:
    layout = trial.scene.record.layout
    alone = trial.scene.record.linear is None
    outputs = corrections["tcf"].transpose(0, 2, 1) if alone else trial.scene.corrected(corrections, shares)
    return layout.errors(trial.truth[..., layout.targets], layout.readings(outputs))


def _last_value(trial: Trial) -> Array:
    layout = trial.scene.record.layout
    return layout.errors(trial.truth[..., layout.targets], layout.last_values(trial.lookbacks))


def _score(trials: list[Trial], errors: Any) -> float:
    """The mean squared error of the undamaged trials, in standard deviations."""
    kept = [error for trial, error in zip(trials, errors, strict=True) if not trial.damaged]
    return float(np.nanmean(np.square(np.concatenate(kept))))
