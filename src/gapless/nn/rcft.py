"""The Repetitive Cross-Modal Fusion Transformer (SHIE-RCFT, equation 4), and the layers that follow it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gapless.nn.stacked import StackedLinear, StackedNorm
from gapless.nn.temporal import BACKBONES
from gapless.nn.temporal.branches import BothWays, PerBranch

DEEP = 6  # stacks of more layers use DeepNorm


class Fusion(nn.Module):
    """Equations 4b to 4f: each branch attends over all branches at the same step, and never across time."""

    def __init__(self, branches: int, width: int, heads: int, gain: float = 1.0) -> None:
        super().__init__()
        self.branches, self.heads, self.size = branches, heads, width // heads
        self.query_key_value = StackedLinear(branches, width, 3 * width)
        self.output = StackedLinear(branches, width, width, gain)

    def forward(self, x: Tensor) -> Tensor:
        by_head = self.query_key_value(x).reshape(self.branches, -1, 3, self.heads, self.size).permute(2, 1, 3, 0, 4)
        query, key, value = by_head.unbind(0)  # each [step, head, branch, size]
        weights = (query @ key.transpose(-1, -2) * self.size**-0.5).softmax(dim=-1)
        return self.output((weights @ value).permute(2, 0, 1, 3).reshape(x.shape))


class Layer(nn.Module):
    """Along time, across branches, then a feed-forward step; each with a residual and a norm after it."""

    def __init__(self, temporal: nn.Module, branches: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.deep_weight: float | None = (2 * depth) ** 0.25 if depth > DEEP else None
        gain = (8 * depth) ** -0.25 if depth > DEEP else 1.0
        self.temporal = temporal
        self.fusion = Fusion(branches, width, heads, gain) if branches > 1 else None
        self.feed_forward = nn.Sequential(
            StackedLinear(branches, width, 2 * width, gain), nn.GELU(), StackedLinear(branches, 2 * width, width, gain)
        )
        self.norms = nn.ModuleList(StackedNorm(branches, width) for _ in range(2 + (branches > 1)))

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        over_time, state = self.temporal(x, state)
        x = self.norms[0](self._carried(x) + over_time)
        if self.fusion is not None:
            x = self.norms[1](self._carried(x) + self.fusion(x))
        return self.norms[-1](self._carried(x) + self.feed_forward(x)), state

    def _carried(self, x: Tensor) -> Tensor:
        return x if self.deep_weight is None else self.deep_weight * x


class RCFT(nn.Module):
    """`([batch, time, modality, width], state) -> (the same shape, state)`, for a chunk of any length.

    `backbone` is "lstm", "gru", "transformer", or your own `width -> module`, whose
    `forward([batch, time, width], state)` returns `(y, state)` and starts from a state of None.
    With one modality there is nothing to fuse, and this is the plain backbone.
    `causal=False` also runs each block backward in time, for labelling whole series.
    """

    def __init__(
        self,
        modalities: int,
        width: int = 32,
        layers: int = 2,
        backbone: str | Callable[[int], nn.Module] = "lstm",
        heads: int = 2,
        window: int = 64,
        causal: bool = True,
    ) -> None:
        super().__init__()
        if isinstance(backbone, str) and backbone not in BACKBONES:
            raise ValueError(f"no backbone {backbone!r}; choose from {', '.join(BACKBONES)}")
        if width % heads:
            raise ValueError(f"width {width} must be a multiple of the {heads} heads")

        def block() -> nn.Module:
            if isinstance(backbone, str):
                return BACKBONES[backbone](modalities, width, heads, window)
            return PerBranch(backbone, modalities, width)

        self.layers = nn.ModuleList(
            Layer(block() if causal else BothWays(block(), block()), modalities, width, heads, layers)
            for _ in range(layers)
        )

    def forward(self, x: Tensor, state: list[Any] | None = None) -> tuple[Tensor, list[Any]]:
        x, after = x.permute(2, 0, 1, 3), []
        for layer, before in zip(self.layers, state or [None] * len(self.layers), strict=True):
            x, layer_state = layer(x, before)
            after.append(layer_state)
        return x.permute(1, 2, 0, 3), after


class Coupling(nn.Module):
    """Joins the branches for the output network (section 3.3): `[..., modality, width] -> [..., outputs]`."""

    def __init__(self, modalities: int, width: int, outputs: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.Linear(modalities * width, outputs), nn.GELU())

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x.flatten(-2))


class AttentionPool(nn.Module):
    """A learned weighted mean over time: `[batch, time, width] -> [batch, width]`. Steps not `valid` are left out."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, x: Tensor, valid: Tensor | None = None) -> Tensor:
        if valid is None:
            return (self.score(x).softmax(dim=1) * x).sum(dim=1)
        x = torch.where(valid[..., None], x, 0.0)
        return (self.score(x).masked_fill(~valid[..., None], -1e9).softmax(dim=1) * x).sum(dim=1)
