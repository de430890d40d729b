"""Damage for training batches, applied where the data lives."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from gapless.damage import Damage
from gapless.nn.intake import Intake

_CELLS = 2_000_000
_DRAWS = 12  # each draw has one burst width


class Spoiler(nn.Module):
    """Tapes of simulated damage. Each batch pairs its windows with new random stretches of them.

    Simulating for every batch would take as long as the network does, and would have to be copied to a GPU.
    """

    factor: Tensor  # NaN where lost
    added: Tensor
    lag: Tensor  # ticks back to the reading that a stuck sensor repeats

    def __init__(self, intake: Intake, damage: Damage, ticks: int, seed: int) -> None:
        super().__init__()
        schema, length = intake.schema, ticks + ticks // 2
        columns, sensors = len(schema.columns), len(schema.sensors)
        shape = (max(1, _CELLS // (_DRAWS * length * columns)), length, columns)
        damage = replace(damage, widths=tuple(max(1, round(width * schema.patch**0.5)) for width in damage.widths))
        calm = replace(damage, missing=0, corruption=0, noise=0, offset=0, drift=0, spikes=0, stuck=0, dead=0)

        def tape(base: np.ndarray, *kinds: str) -> Tensor:
            part = replace(calm, **{kind: getattr(damage, kind) for kind in kinds})
            drawn = [part.apply(base, [seed, draw], 1.0, schema.channel_of()) for draw in range(_DRAWS)]
            return torch.tensor(np.concatenate(drawn, dtype=np.float32))

        zeros = np.zeros(shape, np.float32)
        tick = zeros + np.arange(length, dtype=np.float32)[:, None]
        factor, added = (
            tape(zeros + 1, "missing", "corruption", "dead"),
            tape(zeros, "noise", "offset", "drift", "spikes"),
        )
        factor[..., sensors:], added[..., sensors:] = factor[..., sensors:] * 0 + 1, 0  # categories are only ever lost
        # Corruption multiplies the raw reading; on a scaled one, that also moves the centre.
        added += (factor - 1) * (intake.center / intake.unit).float()
        self.register_buffer("factor", factor, persistent=False)
        self.register_buffer("added", added, persistent=False)
        self.register_buffer("lag", (torch.tensor(tick[0]) - tape(tick, "stuck")).short(), persistent=False)

    def forward(self, scaled: Tensor, rng: np.random.Generator) -> Tensor:
        """A damaged copy of `[batch, tick, column]`. Longer input than the tapes is damaged piece by piece."""
        tapes, length, _ = self.factor.shape
        if scaled.shape[1] > length:
            return torch.cat([self(piece, rng) for piece in scaled.split(length, dim=1)], dim=1)
        batch, ticks, _ = scaled.shape
        chosen, first = torch.tensor(rng.integers(tapes, size=batch)), int(rng.integers(length - ticks + 1))
        factor, added, lag = (tape[:, first : first + ticks][chosen] for tape in (self.factor, self.added, self.lag))
        source = (torch.arange(ticks, device=lag.device)[:, None] - lag).clamp(min=0)
        return torch.addcmul(added, scaled.gather(1, source), factor)
