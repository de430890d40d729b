"""The network that `method="auto"` puts on the linear prior's residual."""

import torch
from torch import Tensor, nn


class Corrector(nn.Module):
    """Answers one query per missing cell, with weights shared by all channels.

    Its first `evidence` features are signed distances, such as from the prior to a nearby reading. The query
    decides how much of each to take, as attention would, so a correction grows with the signal around it.
    """

    def __init__(self, features: int, evidence: int, channels: int, width: int) -> None:
        super().__init__()
        self.evidence = evidence
        self.entry = nn.Linear(features, width)
        self.identity = nn.Embedding(channels, 2 * width)
        self.inner = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.exit = nn.Linear(width, evidence + 2)
        for weight in (self.identity.weight, self.exit.weight, self.exit.bias):
            nn.init.zeros_(weight)

    def forward(self, features: Tensor, channel: Tensor) -> tuple[Tensor, Tensor]:
        """`[cell, feature]` and `[cell]` to each cell's correction, and the log of its expected error."""
        features = features.clamp(-100, 100)
        gain, offset = self.identity(channel).chunk(2, dim=-1)
        hidden = torch.relu(self.entry(features * torch.rsqrt(1 + features.abs())) * (1 + gain) + offset)
        for layer in self.inner:
            hidden = hidden + torch.relu(layer(hidden))
        out = self.exit(hidden)
        mix = (out[:, 2:] * features[:, : self.evidence]).sum(-1)
        return out[:, 0] + 0.1 * mix, out[:, 1]
