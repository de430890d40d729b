"""Train and run CINR-CA on its own, over windows of a table."""

from typing import Any

import numpy as np

from gapless.linear import segments
from gapless.linear.prior import Prior
from gapless.linear.segments import Array
from gapless.tasks.filling.columns import Columns
from gapless.tasks.filling.config import ImputerConfig
from gapless.tasks.filling.grid import Grid, Network, Run, Split
from gapless.tasks.filling.practice import practice_gaps

BATCH = 16
MASKS = 8
WINDOWS_AT_ONCE = 64


def fit(prior: Prior, split: Split, config: ImputerConfig, run: Run, earlier: Network | None) -> Network:
    """Learn from a table in standard units. The prior only scales the readings."""
    from gapless.training.fill import Batch, train_windows

    grid, (trial, held) = split.shown(), split.trial()
    channels, length = grid.values.shape[1], min(config.window, max(int(np.diff(grid.starts).max()), 2))
    rng = np.random.default_rng([run["seed"], 1])
    masked = np.isnan(grid.sample(20_000).values)
    masks = np.concatenate([practice_gaps(masked, config.hide, rng, everywhere=True) for _ in range(MASKS)])
    first, last = segments.limits(grid.starts)

    def draw(rng: np.random.Generator) -> Batch:
        middles = rng.integers(len(first), size=BATCH)
        begins = np.maximum(np.minimum(middles - length // 2, last[middles] + 1 - length), first[middles])
        _, truth, times = _cut(grid, begins, last[middles], length, prior.tick)
        rows = rng.integers(len(masks), size=(BATCH, 1)) + np.arange(length)
        return truth, masks.take(rows, axis=0, mode="wrap"), times

    begins, ends = _cover(trial.starts, length, length)
    step = len(begins) // 256 + 1
    slots, truth, times = _cut(trial, begins[::step], ends[::step], length, prior.tick)
    width = earlier.width if earlier else config.width or 2 * config.heads * int(np.clip(channels, 4, 16))
    steps = config.steps or int(np.clip(len(first) / 5, 200, 3000))
    batch, balance = (truth, held[slots], times), (config.alpha, config.beta)
    start = earlier.weights if earlier else None
    weights, graph = train_windows(_sizes(channels, width, config), draw, batch, balance, steps, start, run)
    return Network("cinr-ca", width, weights, {"network": graph}, {"window": np.array([length])})


def standalone(network: Network, prior: Prior, columns: Columns, config: ImputerConfig) -> bytes:
    """A graph from raw `readings[batch, time, column]` with NaN to `filled`, in the user's units."""
    from gapless.training.fill_graphs import standalone_graph

    sizes, length = _sizes(len(prior.scale), network.width, config), int(network.extras["window"][0])
    return standalone_graph(sizes, network.weights, length, prior, columns.kinds, np.array(columns.bounds, float))


def _sizes(channels: int, width: int, config: ImputerConfig) -> dict[str, Any]:
    chosen = {name: getattr(config, name) for name in ("heads", "layers", "local")}
    return {"channels": channels, "width": width, "hidden": 2 * width, **chosen}


def _cover(starts: Array, length: int, stride: int) -> tuple[Array, Array]:
    """Windows over every segment: each one's first slot, and the last slot of its segment."""
    spare = np.maximum(np.diff(starts) - length, 0)
    counts = -(-spare // stride) + 1
    offsets = segments.slots_in(np.zeros_like(counts), counts) * stride
    return np.repeat(starts[:-1], counts) + np.minimum(offsets, np.repeat(spare, counts)), np.repeat(
        starts[1:] - 1, counts
    )


def _cut(grid: Grid, begins: Array, last: Array, length: int, tick: int | None) -> tuple[Array, Array, Array]:
    """The slots, values and real times, in steps, of some windows. Rows past a segment's end are missing."""
    wanted = begins[:, None] + np.arange(length)
    slots = np.minimum(wanted, last[:, None])
    elapsed = (grid.clock[slots] - grid.clock[begins, None]) / tick if tick else slots - begins[:, None]
    values = np.where((wanted > slots)[..., None], np.nan, grid.values[slots])
    return slots, values, (elapsed + (wanted - slots)).astype(np.float32)


def predict(prior: Prior, network: Network, session: Any, grid: Grid) -> Array:
    """Windows overlap by half and fade into each other, so that the result has no seams."""
    length = int(network.extras["window"][0])
    begins, last = _cover(grid.starts, length, max(length // 2, 1))
    incomplete = np.append(0, np.cumsum(np.isnan(grid.values).any(1)))
    needed = incomplete[np.minimum(begins + length, last + 1)] > incomplete[begins]
    begins, last = begins[needed], last[needed]
    total, weight = np.zeros_like(grid.values), np.zeros(len(grid.values), np.float32)
    taper = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1)).astype(np.float32)
    for start in range(0, len(begins), WINDOWS_AT_ONCE):
        batch = slice(start, start + WINDOWS_AT_ONCE)
        slots, values, times = _cut(grid, begins[batch], last[batch], length, prior.tick)
        [filled] = session.run(None, {"values": values, "times": times})
        share = taper * (begins[batch, None] + np.arange(length) == slots)
        np.add.at(total, slots, filled * share[..., None])
        np.add.at(weight, slots, share)
    return np.where(np.isnan(grid.values), total / np.maximum(weight, 1)[:, None], grid.values)
