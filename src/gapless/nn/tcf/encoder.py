"""The multi-scale dilated encoder (TCF, section 3.3)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gapless.nn.tcf.attention import BandedAttention


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))


class DilatedLayer(nn.Module):
    """Attention at each dilation, over the latest `reach` positions, joined and projected (equations 23 to 25)."""

    def __init__(self, width: int, dilations: Sequence[int], reach: int) -> None:
        super().__init__()
        share = max(width // len(dilations), 1)
        self.norm = nn.LayerNorm(width)
        self.scales = nn.ModuleList(BandedAttention(width, range(0, -reach * rate, -rate)) for rate in dilations)
        self.values = nn.ModuleList(nn.Linear(width, share, bias=False) for _ in dilations)
        self.join = nn.Linear(share * len(dilations), width)
        self.feed_forward = feed_forward(width)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm(tokens)
        scales = [scale(normed, value(normed)) for scale, value in zip(self.scales, self.values, strict=True)]
        tokens = tokens + self.join(torch.cat(scales, -1))
        return tokens + self.feed_forward(tokens)
