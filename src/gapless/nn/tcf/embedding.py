"""The sparse-aware embedding (TCF, section 3.1)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def time_gaps(observed: Tensor, times: Tensor) -> Tensor:
    """For each cell of `[batch, time, channel]`, the time since its channel's last reading (equation 5).

    Before the first reading, the gap runs from one step before the first of `times`, `[batch, time]`.
    """
    elapsed = (times - times[:, :1] + 1).float()[..., None]
    latest = elapsed * observed
    steps, shift = int(observed.shape[1]), 1
    while shift < steps:  # a running maximum by doubling, since ONNX has no `cummax`
        latest = torch.maximum(latest, functional.pad(latest[:, :-shift], (0, 0, shift, 0)))
        shift *= 2
    return elapsed - latest


def periodic_terms(times: Tensor, periods: Sequence[float]) -> Tensor:
    """`[batch, time, 1 + 2 * periods]`: a constant, then the sine and cosine of each phase (equation 7)."""
    terms = [torch.ones_like(times, dtype=torch.float32)]
    for period in periods:
        turns = times / period
        angle = (turns - turns.floor()).float() * (2 * math.pi)  # reduced first, while `times` has all its digits
        terms += [angle.sin(), angle.cos()]
    return torch.stack(terms, -1)


def patched(steps: Tensor, patch: int) -> Tensor:
    """`[batch, time, n]` as `[batch, time / patch, patch * n]`."""
    return steps.reshape(-1, int(steps.shape[1]) // patch, patch * int(steps.shape[2]))


class SparseAwareEmbedding(nn.Module):
    """Value, mask, time gap, confidence and periodic terms, each projected, then fused (equations 2 to 12)."""

    def __init__(self, channels: int, terms: int, width: int, patch: int = 1, sparse: bool = True) -> None:
        super().__init__()
        self.patch, self.sparse = patch, sparse
        side = max(width // 4, 1)
        self.value = nn.Linear(patch * channels, width)
        if sparse:
            self.mask, self.gap, self.confidence = (nn.Linear(patch * channels, side, bias=False) for _ in range(3))
            self.periodic = nn.Linear(terms, side, bias=False)
            self.log_decay = nn.Parameter(torch.full((channels,), -2.0))
        self.fuse = nn.Linear(width + 4 * side * sparse, width)

    def forward(self, values: Tensor, observed: Tensor, gaps: Tensor, periodic: Tensor) -> Tensor:
        """`[batch, time, channel]` cells and `[batch, time, terms]` to `[batch, time / patch, width]` tokens."""
        parts = [self.value(patched(values, self.patch))]
        if self.sparse:
            confidence = torch.exp((-self.log_decay.exp() * gaps).clamp(min=-20))
            parts += [
                self.mask(patched(observed, self.patch)),
                self.gap(patched(torch.log(1 + gaps) / 4, self.patch)),
                self.confidence(patched(confidence, self.patch)),
                self.periodic(periodic[:, self.patch - 1 :: self.patch]),
            ]
        return functional.gelu(self.fuse(torch.cat(parts, -1)))
