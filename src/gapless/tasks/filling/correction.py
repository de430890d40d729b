"""Train and run the corrector network on the linear prior's residual."""

import math
from typing import Any

import numpy as np

from gapless.linear import segments
from gapless.linear.prior import Prior, Solution, one_blas_thread
from gapless.linear.segments import Array
from gapless.tasks.filling.config import ImputerConfig
from gapless.tasks.filling.context import Context, Layout
from gapless.tasks.filling.grid import Grid, Network, Run, Split
from gapless.tasks.filling.practice import practice_gaps
from gapless.threads import side_by_side

MOST_STEPS = 2000
TRAINING_CELLS = 600_000
MOST_DRAWS = 64
DRAW_CELLS = 600_000
HELD_CELLS = 20_000
BLOCK = 2048  # cells described at once


def fit(prior: Prior, split: Split, config: ImputerConfig, run: Run, earlier: Network | None) -> Network:
    """Learn from a table in standard units. Its held-out readings are context in training, but never targets."""
    trial, held = split.trial()
    shown = trial.hiding(held)
    solution = prior.solve(shown.values, shown.starts, shown.clock)
    layout = Layout(**earlier.extras) if earlier else Layout.fit(prior, solution, ~np.isnan(shown.values))
    readings = int(np.sum(~np.isnan(split.grid.values)))
    steps = config.steps or min(readings // 40, 1000 + readings // 200, MOST_STEPS)
    wanted = min(TRAINING_CELLS, 450 * steps)

    def draw(number: int) -> list[Array]:
        """Examples under fresh gaps. The prior is solved again for each set, so that it never sees the answers."""
        rng = np.random.default_rng([run["seed"], 1, number])
        most = int(np.clip(DRAW_CELLS // len(layout.noise), 2000, 20_000))
        slots, starts = segments.sample(split.grid.starts, most, rng.random())
        part = Grid(split.grid.values[slots], starts, split.grid.clock[slots])
        hidden = practice_gaps(np.isnan(part.values), config.hide, rng) & ~split.held[slots]
        solved = prior.solve(part.hiding(hidden).values, starts, part.clock, iterations=20)
        return _examples(prior, layout, part, hidden, solved, wanted // 2, rng)

    with one_blas_thread():
        parts = list(side_by_side(draw, range(2)))
        count = math.ceil(2 * wanted / max(sum(len(part[0]) for part in parts), 1))
        later = side_by_side(draw, range(2, min(count, MOST_DRAWS)))
        from gapless.training.fill import train_corrector  # torch loads while the draws run

        parts += later
    parts.append(_examples(prior, layout, trial, held, solution, HELD_CELLS, np.random.default_rng(run["seed"])))
    cells, validating = tuple(np.concatenate(column) for column in zip(*parts, strict=True)), len(parts[-1][0])
    del parts
    width = earlier.width if earlier else config.width or (64 if readings < 50_000 else 96)
    sizes = cells[0].shape[1], layout.evidence, len(layout.noise), width
    weights, graph = train_corrector(sizes, cells, validating, steps, earlier.weights if earlier else None, run)
    return Network("corrector", width, weights, {"network": graph}, vars(layout))


def _examples(
    prior: Prior, layout: Layout, grid: Grid, hidden: Array, solution: Solution, most: int, rng: np.random.Generator
) -> list[Array]:
    """Features, channel, target and weight of at most about `most` hidden cells."""
    observed = ~np.isnan(grid.values) & ~hidden
    slot, channel = np.nonzero(hidden)
    # Many gaps teach more than many cells of one gap, so a long gap is thinned and its cells count for more.
    chance = np.minimum(np.sqrt(6 / segments.gap_lengths(observed, grid.starts)[slot, channel]), 1).clip(0.3)
    chosen = rng.random(len(slot)) < chance * min(most / max(chance.sum(), 1), 1)
    slot, channel = slot[chosen], channel[chosen]
    context = Context(prior, layout, solution, observed, grid.starts, grid.clock)
    features = [context.describe(slot[block], channel[block]) for block in _blocks(len(slot))]
    guess, scale = solution.standard[slot, channel], context.scale[slot, channel]
    # The loss counts errors as the user will, in the readings' own units.
    weight = (scale * prior.slope(guess, channel) / chance[chosen]).astype(np.float32)
    return [np.concatenate(features, dtype=np.float16), channel, (grid.values[slot, channel] - guess) / scale, weight]


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, max(count, 1), BLOCK)]


def predict(prior: Prior, network: Network, session: Any, grid: Grid, solution: Solution) -> tuple[Array, Array]:
    """The corrected table, and each missing cell's expected error, in standard units."""
    missing = np.isnan(grid.values)
    context = Context(prior, Layout(**network.extras), solution, ~missing, grid.starts, grid.clock)
    corrected, spread = solution.standard.copy(), np.ones_like(solution.standard)
    slots, channels = np.nonzero(missing)

    def correct(block: slice) -> None:
        cells = slots[block], channels[block]
        correction, log_spread = session.run(None, {"features": context.describe(*cells), "channel": cells[1]})
        corrected[cells] += correction * context.scale[cells]
        spread[cells] = np.exp(np.clip(log_spread, -4, 8)) * context.scale[cells]

    list(side_by_side(correct, _blocks(len(slots))))
    return corrected, spread
