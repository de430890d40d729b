"""Examples to train the networks on, and held-out trials to judge by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapless.damage import sparsity
from gapless.errors import GaplessError
from gapless.linear.forecast_history import Folds, thinned
from gapless.linear.segments import Array
from gapless.runtime.forecast import batches
from gapless.runtime.forecast_config import ForecasterConfig
from gapless.runtime.forecast_scene import Record, Scene

_TRIAL_CELLS = 1_500_000  # in the look-backs of the undamaged trials
_BATCH_ROWS = 640  # origins times targets
_LEADS = 6  # of each origin, in training on the linear forecast's errors


@dataclass(frozen=True)
class Trial:
    """Held-out origins, seen exactly as prediction will see them."""

    scene: Scene
    lookbacks: Array  # [batch, time, target] readings
    truth: Array  # [batch, lead, column], NaN outside the held fold
    damaged: bool

    def example(self, leads: Array) -> tuple[Scene, Array, Array]:
        scene = self.scene if leads is self.scene.leads else Scene(self.scene.record, self.scene.origins, leads)
        layout = scene.record.layout
        return _example(scene, layout.signals(self.truth[:, leads - 1])[..., layout.outputs])


def _example(scene: Scene, truth: Array) -> tuple[Scene, Array, Array]:
    """What a network should output, given the `[batch, lead, target]` signals that came, and each error's weight."""
    linear = scene.record.linear
    if linear is None:
        return scene, truth.transpose(0, 2, 1), np.ones(1, np.float32)
    errors = (truth - linear.restore(scene.filled, scene.rest)) / linear.prior.scale[linear.targets]
    return scene, errors.transpose(0, 2, 1).astype(np.float32) / scene.filled.unit, scene.filled.unit


def _losses(shape: tuple[int, int, int], most: float, rng: np.random.Generator) -> Array:
    """Cells to hide: points and outages at rates up to `most`, and now and then a dead sensor or a short history."""
    batch, steps, channels = shape
    hidden = sparsity(shape, rng.uniform(0, most, (batch, 1, 1)), rng)
    hidden |= rng.random((batch, 1, channels)) < 0.03
    return hidden | (np.arange(steps)[:, None] < steps - steps ** rng.uniform(0.3, 8, (batch, 1, 1)))


@dataclass(frozen=True)
class Practice:
    record: Record
    folds: Folds
    config: ForecasterConfig
    seed: int
    dated: bool  # whether the times mean anything

    @cached_property
    def _readable(self) -> Array:
        return ~np.isnan(self.record.values[:, self.record.layout.targets]).all(1)

    def origins(self, held: bool) -> Array:
        origins = self.folds.origins(self._readable, held)
        if not len(origins):
            raise GaplessError("the targets have too few readings to learn from and to check against; add history")
        return origins

    def trials(self, damage: bool = True) -> list[Trial]:
        """Look-backs as they are, then half as many with more readings hidden."""
        layout, track, rng = self.record.layout, self.record.track, np.random.default_rng([self.seed, 1])
        count = int(np.clip(_TRIAL_CELLS // (layout.lookback * len(layout.sensors)), 32, 1200))
        past, leads = np.arange(1 - layout.lookback, 1), np.arange(1, layout.horizon + 1)
        truth, held, trials = self.folds.only(self.record.values, held=True), self.origins(held=True), []
        for damaged, origins in ((False, thinned(held, count)), (True, np.sort(rng.choice(held, count // 2 * damage)))):
            for rows in batches(len(origins), layout):
                values = track.cut(self.record.values, origins[rows], past)
                if damaged:
                    shape = (len(values), layout.lookback, len(layout.sensors))
                    values[..., layout.sensors] += np.where(_losses(shape, 0.9, rng), np.nan, 0)
                future = track.cut(self.record.values, origins[rows], leads)[..., layout.known]
                clock = track.times(origins[rows], np.append(past, leads))
                clock -= 0 if self.dated else clock[:, layout.lookback - 1, None].copy()
                record, places = Record.of_windows(layout, self.record.linear, values, future, clock, track.step)
                if record.split is not None and self.record.split is not None:  # the almanac has seen these dates
                    hints = track.cut(self.record.split.hints, origins[rows], np.append(past, leads), outside=0)
                    record.split.hints[:] = hints.reshape(record.split.hints.shape)
                outcome = track.cut(truth, origins[rows], leads)
                trials.append(Trial(Scene(record, places, leads), values[..., layout.targets], outcome, damaged))
        return trials

    def checks(self, trials: list[Trial]) -> list[tuple[Scene, Array, Array]]:
        """A few leads of each undamaged trial: cheap enough to score many times in a fit."""
        rng = np.random.default_rng([self.seed, 2])
        return [trial.example(self._leads(rng, 12)) for trial in trials if not trial.damaged]

    def _leads(self, rng: np.random.Generator, count: int) -> Array:
        horizon = self.record.layout.horizon
        count = min(count, horizon)
        return 1 + ((np.arange(count) + rng.random(count)) * horizon / count).astype(np.int64)

    @cached_property
    def _lessons(self) -> tuple[Array, Array, Array]:
        """Training origins, the signals that may be learned from, and a stock of damage."""
        layout = self.record.layout
        signals = layout.signals(self.record.values)
        shape = (min(256, 4_000_000 // (layout.lookback * signals.shape[1]) + 8), layout.lookback, len(layout.sensors))
        losses = _losses(shape, self.config.most_damage, np.random.default_rng([self.seed, 3]))
        losses = losses[..., [*range(len(layout.sensors)), *map(layout.sensors.index, layout.circular)]]
        return self.origins(held=False), self.folds.only(signals[:, layout.outputs], held=False), losses

    @cached_property
    def _batch(self) -> int:
        fitting = max(_BATCH_ROWS // len(self.record.layout.outputs), 4)
        return min(self.config.batch, fitting) if self.config.linear else self.config.batch

    @cached_property
    def steps(self) -> int:
        """Of training. On a very wide table even a small batch holds many more examples, so fewer steps do."""
        rows = self._batch * len(self.record.layout.outputs) if self.config.linear else 1
        return max(round(self.config.steps * float(np.clip(_BATCH_ROWS / rows, 0.2, 1))), 1)

    def draw(self, rng: np.random.Generator) -> tuple[Scene, Array, Array]:
        origins, truth, losses = self._lessons
        batch = self._batch
        origins, leads = rng.choice(origins, batch), self._leads(rng, _LEADS if self.config.linear else 96)
        hidden = losses[rng.integers(len(losses), size=batch)] & (rng.random((batch, 1, 1)) < self.config.damaged)
        scene = Scene(self.record, origins, leads, hidden, self.dated)
        return _example(scene, self.record.track.cut(truth, origins, leads))
