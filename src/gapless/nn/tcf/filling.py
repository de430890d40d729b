"""Hybrid interpolation and attention filling (TCF, section 3.4)."""

import torch
from torch import Tensor, nn

from gapless.nn.tcf.attention import GlobalSparseAttention
from gapless.nn.tcf.embedding import patched


class HybridFilling(nn.Module):
    """Missing cells become a learned blend of a small convolutional interpolator and attention (equations 26 to 28)."""

    def __init__(self, channels: int, width: int, patch: int, keys: int) -> None:
        super().__init__()
        self.patch = patch
        cells = patch * channels
        self.read = nn.Linear(3 * cells, width)
        self.spread = nn.Conv1d(width, width, 5, padding=2)
        self.interpolated = nn.Linear(width, cells)
        self.attention = GlobalSparseAttention(width, keys)
        self.attended = nn.Linear(width, cells)
        self.blend = nn.Parameter(torch.zeros(()))

    def forward(self, values: Tensor, observed: Tensor, gaps: Tensor, tokens: Tensor) -> Tensor:
        """`values` with its missing cells estimated and its readings untouched."""
        cues = patched(torch.cat([values, observed, torch.log(1 + gaps) / 4], -1), self.patch)
        coarse = self.interpolated(self.spread(self.read(cues).transpose(1, 2)).transpose(1, 2).relu())
        refined = self.attended(self.attention(tokens, tokens))
        share = torch.sigmoid(self.blend)
        return values + (1 - observed) * (share * coarse + (1 - share) * refined).reshape_as(values)
