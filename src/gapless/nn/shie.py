"""Subchannel Hierarchical Input Embedding (SHIE-RCFT, equation 3), and the output network that mirrors it."""

import torch
from torch import Tensor, nn


def _feed_forward(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.GELU(), nn.LayerNorm(outputs))


def masked_with_flag(x: Tensor, observed: Tensor | None) -> Tensor:
    """`[..., channel, subchannel]` with missing channels zeroed and a last subchannel that is 1 where observed."""
    usable = ~x.isnan()
    if observed is not None:
        usable = usable & (observed if observed.ndim == x.ndim else observed.unsqueeze(-1))
    whole = usable.all(dim=-1, keepdim=True)
    # Selecting, not multiplying: NaN times zero is NaN, in the gradient too.
    return torch.cat([torch.where(whole, x, 0.0), whole.to(x.dtype)], dim=-1)


class SHIE(nn.Module):
    """Embeds one modality, each step on its own: `[..., channel, subchannel] -> [..., width]`.

    Each channel is expanded to `sub_width` before any mixing, so a bad one disturbs only its own slice.
    """

    def __init__(self, channels: int, subchannels: int = 1, width: int = 32, sub_width: int = 8) -> None:
        super().__init__()
        self.expand = _feed_forward(subchannels + 1, sub_width)
        self.aggregate = _feed_forward(channels, width)
        self.project = nn.Linear(sub_width * width, width)

    def forward(self, x: Tensor, observed: Tensor | None = None) -> Tensor:
        """`observed` is boolean, by channel or by subchannel; NaN also means missing. Subchannels share one mask."""
        expanded = self.expand(masked_with_flag(x, observed))
        return self.project(self.aggregate(expanded.transpose(-1, -2)).flatten(-2))


class FlatEmbedding(nn.Module):
    """The paper's baseline: the same inputs as SHIE, through one linear map."""

    def __init__(self, channels: int, subchannels: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels * (subchannels + 1), width)

    def forward(self, x: Tensor, observed: Tensor | None = None) -> Tensor:
        return self.project(masked_with_flag(x, observed).flatten(-2))


class MirroredOutput(nn.Module):
    """SHIE in reverse: `[..., width] -> [..., channel, subchannel]`."""

    def __init__(self, width: int, channels: int, subchannels: int = 1, sub_width: int = 8) -> None:
        super().__init__()
        self.sub_width = sub_width
        self.project = nn.Sequential(nn.Linear(width, sub_width * width), nn.GELU())
        self.distribute = nn.Sequential(nn.Linear(width, channels), nn.GELU())
        self.reduce = nn.Linear(sub_width, subchannels)

    def forward(self, x: Tensor) -> Tensor:
        slices = torch.stack(self.project(x).chunk(self.sub_width, dim=-1), dim=-2)
        return self.reduce(self.distribute(slices).transpose(-1, -2))
