"""Train and run the corrector network on the linear prior's residual."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gapless.linear.prior import Prior, Solution
from gapless.linear.segments import Array
from gapless.tasks.filling.config import ImputerConfig
from gapless.tasks.filling.context import Context, Layout, evidence_width
from gapless.tasks.filling.grid import Grid, Network, Run
from gapless.tasks.filling.practice import practice_gaps

TRAINING_CELLS = 300_000
MOST_DRAWS = 16
DRAW_CELLS = 600_000
HELD_CELLS = 20_000
BLOCK = 8192  # cells described at once


def fit(
    prior: Prior, grid: Grid, trial: Grid, held: Array, config: ImputerConfig, run: Run, earlier: Network | None
) -> Network:
    """Learn from `grid`, and validate on the `held` cells of `trial`, which `grid` lacks. All in standard units."""
    import torch

    from gapless.nn.corrector import Corrector
    from gapless.training import devices, export, loop
    from gapless.training.fill import CorrectorObjective

    rng = np.random.default_rng([run["seed"], 1])
    shown = trial.hiding(held)
    solution = prior.solve(shown.values, shown.starts, shown.clock)
    layout = Layout(**earlier.extras) if earlier else Layout.fit(prior, solution, ~np.isnan(shown.values))
    parts = list(_draws(prior, layout, grid, config.hide, rng))
    parts.append(_examples(prior, layout, trial, held, solution, HELD_CELLS, rng))
    cells, validating = tuple(np.concatenate(column) for column in zip(*parts, strict=True)), len(parts[-1][0])
    del parts
    cells[3][:] /= cells[3].mean()

    width = earlier.width if earlier else config.width or 96
    with devices.seeded(run["seed"]):
        network = Corrector(cells[0].shape[1], evidence_width(layout), grid.values.shape[1], width)
    steps = config.steps or int(np.clip(np.sum(~np.isnan(grid.values)) / 80, 200, 1000))
    schedule = loop.Schedule(steps, 5e-3, 0.1, muon=True, checks=5, averaging=0.1, keep_start=True)
    if earlier:
        export.set_weights(network, earlier.weights)
        schedule = loop.Schedule(steps // 2 + 1, 2e-3, 0.1, muon=True, checks=5, averaging=0.1, keep_start=True)
    loop.train(CorrectorObjective(network, cells, validating, 1024), schedule, **run, label="learning to fill")
    axes = {0: "cell"}
    inputs = {"features": (torch.from_numpy(cells[0][:2]), axes), "channel": (torch.from_numpy(cells[1][:2]), axes)}
    graph = export.to_onnx(network, inputs, {"correction": axes, "spread": axes})
    return Network("corrector", width, export.weights_of(network), {"network": graph}, vars(layout))


def _draws(prior: Prior, layout: Layout, grid: Grid, rate: float, rng: np.random.Generator) -> Iterator[list[Array]]:
    """Examples under fresh gaps. The prior is solved again for each set, so that it never sees the answers."""
    wanted = TRAINING_CELLS
    for _ in range(MOST_DRAWS):
        part = grid.sample(int(np.clip(DRAW_CELLS // grid.values.shape[1], 2000, 40_000)), rng.random())
        hidden = practice_gaps(np.isnan(part.values), rate, rng)
        solution = prior.solve(part.hiding(hidden).values, part.starts, part.clock, iterations=24)
        examples = _examples(prior, layout, part, hidden, solution, wanted, rng)
        yield examples
        wanted -= len(examples[0])
        if wanted < TRAINING_CELLS // 20:
            return


def _examples(
    prior: Prior, layout: Layout, grid: Grid, hidden: Array, solution: Solution, most: int, rng: np.random.Generator
) -> list[Array]:
    """Features, channel, target and weight of at most `most` hidden cells."""
    slot, channel = np.nonzero(hidden & (rng.random(hidden.shape, np.float32) < most / max(hidden.sum(), 1)))
    context = Context(prior, layout, solution, ~np.isnan(grid.values) & ~hidden, grid.starts, grid.clock)
    features = [context.describe(slot[block], channel[block]) for block in _blocks(len(slot))]
    guess, scale = solution.standard[slot, channel], context.scale[slot, channel]
    # The loss counts errors as the user will, in the readings' own units.
    weight = scale * prior.slope(guess, channel)
    return [np.concatenate(features), channel, (grid.values[slot, channel] - guess) / scale, weight]


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, max(count, 1), BLOCK)]


def predict(prior: Prior, network: Network, session: Any, grid: Grid, solution: Solution) -> tuple[Array, Array]:
    """The corrected table, and each missing cell's expected error, in standard units."""
    missing = np.isnan(grid.values)
    context = Context(prior, Layout(**network.extras), solution, ~missing, grid.starts, grid.clock)
    corrected, spread = solution.standard.copy(), np.ones_like(solution.standard)
    slots, channels = np.nonzero(missing)
    for block in _blocks(len(slots)):
        cells = slots[block], channels[block]
        correction, log_spread = session.run(None, {"features": context.describe(*cells), "channel": cells[1]})
        corrected[cells] += correction * context.scale[cells]
        spread[cells] = np.exp(np.clip(log_spread, -4, 8)) * context.scale[cells]
    return corrected, spread
