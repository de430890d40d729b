"""Fit a filler and judge it, on readings held out of the user's own table."""

from dataclasses import replace
from typing import Any

import numpy as np

from gapless.errors import GaplessError
from gapless.linear import segments
from gapless.linear.prior import Prior, fit_prior, fit_slots
from gapless.linear.segments import Array
from gapless.table.scaling import Scaling
from gapless.table.schema import Schema
from gapless.tasks.filling import correction, windows
from gapless.tasks.filling.calibration import FEWEST, Calibration, Cells
from gapless.tasks.filling.columns import Columns
from gapless.tasks.filling.config import ImputerConfig
from gapless.tasks.filling.filler import Filler, Guesses
from gapless.tasks.filling.grid import Grid, Run
from gapless.tasks.filling.practice import practice_gaps

HELD_SHARE = 0.1
NETWORK_ROWS = 1000  # below either of these a network learns nothing that the prior has not
NETWORK_READINGS = 4000
WINDOW_READINGS = 200
SMALL = 20_000  # readings; a smaller table is validated several times over, then fitted whole

Trial = tuple[Guesses, Array]  # guesses for a table with some readings hidden, and which those are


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
        shown, trial, held = _hold_out(columns, table, rng)
        filler = Filler(columns, fit(shown))
        if kind:
            _train(filler, kind, shown, trial, held, config, run)
        trials.append((filler, (filler.guess(trial.hiding(held)), held)))
    if folds > 1:
        filler = Filler(columns, fit(columns.encode(table)))
    return filler, _calibrate(filler, trials, trial, schema, table, config)


def update_filler(
    old: Filler, schema: Schema, table: Grid, config: ImputerConfig, run: Run
) -> tuple[Filler, dict[str, Any]] | None:
    """Fine-tune the network on new rows or, without one, refit the prior. None if validation gets no better."""
    shown, trial, held = _hold_out(old.columns, table, np.random.default_rng(run["seed"]))
    if held.sum() < FEWEST:
        needed, found = round(2 * FEWEST / HELD_SHARE), int(np.sum(~np.isnan(table.values)))
        raise GaplessError(f"an update cannot be validated on {found} readings; give about {needed} or more")
    kinds = [kind.admitting(column) for kind, column in zip(old.columns.kinds, table.values.T, strict=True)]
    new = Filler(replace(old.columns, kinds=kinds), old.prior, old.network)
    if old.network:
        _train(new, old.network.kind, shown, trial, held, config, run)
        if all(np.array_equal(new.network.weights[name], x) for name, x in old.network.weights.items()):  # type: ignore[union-attr]
            return None
    else:
        new.prior = fit_prior(shown.values, shown.starts, shown.clock, old.prior.tick, run["seed"])
    before = _scores(old, [(old, (old.guess(trial.hiding(held)), held))], schema, table)
    after = _calibrate(new, [(new, (new.guess(trial.hiding(held)), held))], trial, schema, table, config)
    return (new, after) if after["error"] < before["error"] else None


def _sample(table: Grid) -> Grid:
    return table.sample(fit_slots(table.values.shape[1]))


def _hold_out(columns: Columns, table: Grid, rng: np.random.Generator) -> tuple[Grid, Grid, Array]:
    """In channels: the table without the held-out readings, the sample that they come from, and their places in it."""
    trial = _sample(table)
    missing = np.isnan(trial.values)
    held = practice_gaps(missing, HELD_SHARE, rng)
    held[:, (~missing & ~held).sum(0) < 2] = False
    held = np.concatenate([held, held[:, columns.circular]], axis=1)
    everywhere = np.zeros((len(table.values), held.shape[1]), bool)
    everywhere[segments.sample(table.starts, fit_slots(table.values.shape[1]))[0]] = held
    return columns.encode(table).hiding(everywhere), columns.encode(trial), held


def _train(filler: Filler, kind: str, shown: Grid, trial: Grid, held: Array, config: ImputerConfig, run: Run) -> None:
    shown, trial = (replace(grid, values=filler.prior.standardise(grid.values)) for grid in (shown, trial))
    fit = correction.fit if kind == "corrector" else windows.fit
    filler.network = fit(filler.prior, shown, trial, held, config, run, filler.network)
    if kind == "cinr-ca":
        filler.network.graphs["fill"] = windows.standalone(filler.network, filler.prior, filler.columns, config)


def _calibrate(
    filler: Filler, trials: list[tuple[Filler, Trial]], trial: Grid, schema: Schema, table: Grid, config: ImputerConfig
) -> dict[str, Any]:
    parts, truths = [], []
    for judged, (guesses, held) in trials:
        for channel in range(held.shape[1]):
            slots = np.flatnonzero(held[:, channel])
            parts.append(vars(judged.cells(guesses, slots, channel)[0]))
            truths.append(judged.prior.standardise(trial.values[slots, channel], parts[-1]["channel"]))
    cells = Cells(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    stages = "prior" if not filler.network else "network" if filler.network.kind == "cinr-ca" else "any"
    filler.calibration = Calibration.fit(cells, np.concatenate(truths), held.shape[1], config.coverage, stages)
    for judged, _ in trials:
        judged.calibration = filler.calibration
    kept = filler.calibration.stages[cells.channel, cells.octave]
    shares = {"prior_kept": np.minimum(kept, 1), "network_kept": np.maximum(kept - 1, 0)}
    scores = _scores(filler, trials, schema, table)
    return scores | {name: round(float(share.mean()), 3) if len(kept) else 0.0 for name, share in shares.items()}


def _scores(filler: Filler, trials: list[tuple[Filler, Trial]], schema: Schema, table: Grid) -> dict[str, Any]:
    """Mean absolute errors next to a straight line's: by column in its own units, and overall in deviations."""
    truth, by_column, scaled, inside = _sample(table).values, {}, [], []
    for column, name in enumerate(schema.sensors):
        errors = []
        for judged, (guesses, held) in trials:
            slots = np.flatnonzero(held[:, column])
            readings, true = np.where(held[:, column], np.nan, truth[:, column]), truth[slots, column]
            estimate, lower, upper = judged.answer(guesses, readings, slots, column)
            line = Grid(readings[:, None], guesses.grid.starts, guesses.grid.clock).line(0)[slots]
            error = (
                np.array([estimate, np.where(np.isnan(line), np.nanmean(readings) if len(slots) else 0, line)]) - true
            )
            if filler.columns.kinds[column].circular:
                error = (error + 180) % 360 - 180
            errors.append(np.abs(error))
            inside.append((lower - estimate <= -error[0]) & (-error[0] <= upper - estimate))
        error = np.concatenate(errors, axis=1)
        if error.size:
            by_column[name] = dict(zip(("error", "interpolation"), error.mean(1).tolist(), strict=True))
            scaled.append(error / (np.nanstd(truth[:, column]) or 1))
    if not scaled:
        return {"cells": 0, "columns": {}}
    error = np.concatenate(scaled, axis=1)
    overall = dict(zip(("error", "interpolation"), error.mean(1).tolist(), strict=True))
    return {"cells": error.shape[1], **overall, "covered": float(np.concatenate(inside).mean()), "columns": by_column}
