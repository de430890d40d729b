"""Fit a filler and judge it, on readings held out of the user's own table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gapless.errors import GaplessError
from gapless.linear import segments
from gapless.linear.prior import Prior, fit_prior, fit_slots, refine_prior
from gapless.linear.segments import Array
from gapless.table.scaling import Scaling
from gapless.table.schema import Schema
from gapless.tasks.filling import correction, windows
from gapless.tasks.filling.calibration import FEWEST, Calibration, Cells
from gapless.tasks.filling.columns import Columns
from gapless.tasks.filling.config import ImputerConfig
from gapless.tasks.filling.filler import Filler, Guesses
from gapless.tasks.filling.grid import Grid, Network, Run, Split
from gapless.tasks.filling.practice import practice_gaps

HELD_SHARE = 0.1
NETWORK_ROWS = 1000  # below either of these a network learns nothing that the prior has not
NETWORK_READINGS = 4000
WINDOW_READINGS = 200
PLENTY = 500_000  # readings; with fewer, the prior gains from taking the held-out ones back
SMALL = 20_000  # readings; a smaller table is validated several times over, then fitted whole


@dataclass(frozen=True)
class Trial:
    """A filler's guesses at held-out readings."""

    filler: Filler
    guesses: Guesses
    truth: Array  # in channels
    held: Array

    @classmethod
    def run(cls, filler: Filler, split: Split) -> "Trial":
        grid, held = split.trial()
        return cls(filler, filler.guess(grid.hiding(held)), grid.values, held)


def fit_filler(schema: Schema, table: Grid, config: ImputerConfig, run: Run) -> tuple[Filler, dict[str, Any]]:
    """The filler, and its scores on held-out readings."""
    columns, tick = Columns.fit(schema, table), schema.tick if schema.time else None
    rng, observed = np.random.default_rng(run["seed"]), ~np.isnan(table.values)
    readings, kind = int(observed.sum()), config.network
    if kind == "corrector" and (observed.any(1).sum() < NETWORK_ROWS or readings < NETWORK_READINGS):
        kind = None
    if kind == "cinr-ca" and readings < WINDOW_READINGS:
        raise GaplessError(f'CINR-CA needs {WINDOW_READINGS} readings and the table has {readings}; use method="auto"')

    def fit(grid: Grid) -> Prior:
        if kind == "cinr-ca":
            scaling = Scaling.fit(grid.values)
            return Prior(np.zeros_like(scaling.scale), scaling.center, scaling.scale, tick, per_segment=False)
        return fit_prior(grid.values, grid.starts, grid.clock, tick, run["seed"])

    folds = int(np.clip(SMALL // readings, 1, 4)) if kind is None else 1
    trials = []
    for _ in range(folds):
        split = _hold_out(columns, table, rng)
        filler = Filler(columns, fit(split.shown()))
        if kind:
            filler.network = _train(filler, kind, split, config, run)
        trials.append(Trial.run(filler, split))
    if folds > 1:
        filler = Filler(columns, fit(columns.encode(table)))
    elif kind == "corrector" and readings < PLENTY:
        whole = columns.encode(table)
        filler = Filler(
            columns, refine_prior(filler.prior, whole.values, whole.starts, whole.clock, run["seed"]), filler.network
        )
    return filler, _calibrate(filler, trials, schema, table, config)


def update_filler(
    old: Filler, schema: Schema, table: Grid, config: ImputerConfig, run: Run
) -> tuple[Filler, dict[str, Any]] | None:
    """Fine-tune the network on new rows or, without one, refit the prior. None if validation gets no better."""
    split = _hold_out(old.columns, table, np.random.default_rng(run["seed"]))
    if split.held.sum() < FEWEST:
        needed, found = round(2 * FEWEST / HELD_SHARE), int(np.sum(~np.isnan(table.values)))
        raise GaplessError(f"an update cannot be validated on {found} readings; give about {needed} or more")
    kinds = [kind.admitting(column) for kind, column in zip(old.columns.kinds, table.values.T, strict=True)]
    new = Filler(replace(old.columns, kinds=kinds), old.prior, old.network)
    if old.network:
        new.network = _train(new, old.network.kind, split, config, run)
        if all(np.array_equal(new.network.weights[name], weight) for name, weight in old.network.weights.items()):
            return None
    else:
        shown = split.shown()
        new.prior = fit_prior(shown.values, shown.starts, shown.clock, old.prior.tick, run["seed"])
    before = _scores([Trial.run(old, split)], schema, table)
    after = _calibrate(new, [Trial.run(new, split)], schema, table, config)
    return (new, after) if after["error"] < before["error"] else None


def _hold_out(columns: Columns, table: Grid, rng: np.random.Generator) -> Split:
    most = fit_slots(table.values.shape[1])
    slots = segments.sample(table.starts, most)[0]
    missing = np.isnan(table.values[slots])
    chosen = practice_gaps(missing, HELD_SHARE, rng)
    chosen[:, (~missing & ~chosen).sum(0) < 2] = False
    held = np.zeros((len(table.values), len(columns.kinds) + len(columns.circular)), bool)
    held[slots] = np.concatenate([chosen, chosen[:, columns.circular]], axis=1)
    return Split(columns.encode(table), held, most)


def _train(filler: Filler, kind: str, split: Split, config: ImputerConfig, run: Run) -> Network:
    split = replace(split, grid=replace(split.grid, values=filler.prior.standardise(split.grid.values)))
    if kind == "corrector":
        return correction.fit(filler.prior, split, config, run, filler.network)
    network = windows.fit(filler.prior, split, config, run, filler.network)
    network.graphs["fill"] = windows.standalone(network, filler.prior, filler.columns, config)
    return network


def _calibrate(
    filler: Filler, trials: list[Trial], schema: Schema, table: Grid, config: ImputerConfig
) -> dict[str, Any]:
    parts, truths, channels = [], [], len(filler.prior.scale)
    for trial in trials:
        for channel in range(channels):
            slots = np.flatnonzero(trial.held[:, channel])
            parts.append(vars(trial.filler.cells(trial.guesses, slots, channel)[0]))
            truths.append(trial.filler.prior.standardise(trial.truth[slots, channel], parts[-1]["channel"]))
    cells = Cells(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    stages = "prior" if not filler.network else "network" if filler.network.kind == "cinr-ca" else "any"
    largest = np.fmax.reduce(np.abs(trials[0].truth), initial=0)
    filler.calibration = Calibration.fit(cells, np.concatenate(truths), largest, config.coverage, stages)
    for trial in trials:
        trial.filler.calibration = filler.calibration
    kept = filler.calibration.stages[cells.channel, cells.octave]
    shares = {"prior_kept": np.minimum(kept, 1), "network_kept": np.maximum(kept - 1, 0)}
    scores = _scores(trials, schema, table)
    return scores | {name: round(float(share.mean()), 3) if len(kept) else 0.0 for name, share in shares.items()}


def _errors(trial: Trial, truth: Array, column: int) -> Array:
    """For one column's held-out readings: our error, a straight line's, and whether the interval holds the truth."""
    held, grid = trial.held[:, column], trial.guesses.grid
    slots, readings = np.flatnonzero(held), np.where(held, np.nan, truth)
    estimate, lower, upper = trial.filler.answer(trial.guesses, readings, slots, column)
    line = Grid(readings[:, None], grid.starts, grid.clock).line(0)[slots]
    error = truth[slots] - np.array([estimate, np.where(np.isnan(line), np.nanmean(readings), line)])
    if trial.filler.columns.kinds[column].circular:
        error = (error + 180) % 360 - 180
    return np.vstack([np.abs(error), (lower - estimate <= error[0]) & (error[0] <= upper - estimate)])


def _scores(trials: list[Trial], schema: Schema, table: Grid) -> dict[str, Any]:
    """Mean absolute errors next to a straight line's: by column in its own units, and overall in deviations."""
    truth, by_column, scaled = table.sample(fit_slots(table.values.shape[1])).values, {}, []
    for column, name in enumerate(schema.sensors):
        if found := [_errors(trial, truth[:, column], column) for trial in trials if trial.held[:, column].any()]:
            errors = np.concatenate(found, axis=1)
            by_column[name] = _named(errors)
            errors[:2] /= np.nanstd(truth[:, column]) or 1
            scaled.append(errors)
    if not scaled:
        return {"cells": 0, "columns": {}}
    errors = np.concatenate(scaled, axis=1)
    return {"cells": errors.shape[1], **_named(errors), "columns": by_column}


def _named(errors: Array) -> dict[str, float]:
    names = ("error", "interpolation", "covered")
    return {name: float(f"{mean:.4g}") for name, mean in zip(names, errors.mean(1), strict=True)}
