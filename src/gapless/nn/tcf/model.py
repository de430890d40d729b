"""The whole TCF network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from gapless.nn.tcf.decoder import CrossAttentionDecoder, distance_terms
from gapless.nn.tcf.embedding import SparseAwareEmbedding, patched, periodic_terms, time_gaps
from gapless.nn.tcf.encoder import DilatedLayer
from gapless.nn.tcf.filling import HybridFilling
from gapless.nn.tcf.fusion import FusionAttention
from gapless.runtime.forecast_config import TCFConfig


class TCF(nn.Module):
    """Forecasts `targets` (indices; by default all `channels`) at any future times from a look-back with holes.

    Times and `periods` are in steps, and need not be whole or evenly spaced. `context` counts the external inputs,
    which are given for the look-back and for the future alike.
    """

    def __init__(
        self,
        channels: int,
        *,
        targets: Sequence[int] | None = None,
        periods: Sequence[float] = (),
        context: int = 0,
        config: TCFConfig | None = None,
    ) -> None:
        super().__init__()
        self.config = config = config or TCFConfig()
        self.targets = list(range(channels) if targets is None else targets)
        self.periods = list(periods)
        width, terms = config.width, 1 + 2 * len(periods)
        self.embedding = SparseAwareEmbedding(channels, terms, width, config.patch, config.sparse_embedding)
        self.position = nn.Linear(6, width, bias=False)
        self.filling = HybridFilling(channels, width, config.patch, config.keys) if config.filling else None
        self.context = nn.Linear(terms + context, width)
        self.fusion = FusionAttention(width, config.branches, config.radius, config.keys) if config.branches else None
        layers = config.layers if config.dilations else 0
        self.encoder = nn.Sequential(*(DilatedLayer(width, config.dilations, config.reach) for _ in range(layers)))
        self.decoder = CrossAttentionDecoder(width, terms + context, len(self.targets), config.cross_attention)

    def forward(self, values: Tensor, observed: Tensor, times: Tensor, context: Tensor | None = None) -> Tensor:
        """`[batch, lead, target]` from `values` and the boolean `observed`, both `[batch, time, channel]`.

        `times` is `[batch, time + lead]` (float64 if they are large), and `context` is `[batch, time + lead, n]`.
        """
        steps = int(values.shape[1])
        tokens, gaps, external, known, level = self._embed(values, observed, times, context)
        if self.fusion is not None:
            tokens = tokens + self.fusion(tokens, gaps, external)
        leads = (times[:, steps:] - times[:, steps - 1 : steps]).float()
        return self.decoder(self.encoder(tokens), leads, known[:, steps:]) + level[..., self.targets]

    def attention(
        self, values: Tensor, observed: Tensor, times: Tensor, context: Tensor | None = None
    ) -> tuple[dict[str, Tensor], dict[str, float]]:
        """By branch: the `[batch, token, token]` map, whose rows sum to 1, and the branch's weight."""
        if self.fusion is None:
            return {}, {}
        maps = self.fusion.maps(*self._embed(values, observed, times, context)[:3])
        return maps, dict(zip(maps, self.fusion.weights.tolist(), strict=True))

    def _embed(self, values: Tensor, observed: Tensor, times: Tensor, context: Tensor | None) -> tuple[Tensor, ...]:
        """Embed, fill, and embed again: the tokens, their gaps and context, all that is known, and the level."""
        steps, patch = int(values.shape[1]), self.config.patch
        periodic = periodic_terms(times, self.periods)
        known = periodic if context is None else torch.cat([periodic, context], -1)
        values, mask = torch.where(observed, values, 0), observed.float()
        level = values.sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1) * float(self.config.centre)
        ages = (times[:, steps - 1 : steps] - times[:, :steps]).float()[..., None]
        parts = [values - level * mask, mask, time_gaps(mask, times[:, :steps]), periodic[:, :steps], known[:, :steps]]
        values, mask, gaps, periodic, past, ages = (
            functional.pad(part, (0, 0, -steps % patch, 0)) if steps % patch else part for part in (*parts, ages)
        )
        position = self.position(distance_terms(ages[:, patch - 1 :: patch, 0]))
        tokens = self.embedding(values, mask, gaps, periodic) + position
        if self.filling is not None:
            tokens = self.embedding(self.filling(values, mask, gaps, tokens), mask, gaps, periodic) + position
        external = self.context(patched(past, patch).unflatten(-1, (patch, -1)).mean(2))
        return tokens, torch.log(1 + patched(gaps, patch).mean(-1)).clamp(max=16), external, known, level
