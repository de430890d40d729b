"""The network that `method="auto"` puts on the linear prior's residual."""

import torch
from torch import Tensor, nn


class Corrector(nn.Module):
    """Answers one query per missing cell, with weights shared by all channels.

    Its first `evidence` features are signed distances, such as from the prior to a nearby reading, and the next two
    say how close the nearest readings are. The query decides how much of each distance to take, as attention would,
    so a correction grows with the signal around it.
    """

    def __init__(self, features: int, evidence: int, channels: int, width: int) -> None:
        super().__init__()
        self.evidence = evidence
        self.entry = nn.Linear(features, width)
        self.gain, self.offset, self.head = (nn.Embedding(channels, width) for _ in range(3))
        self.inner = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.exit = nn.Linear(width, evidence + 2)
        for weight in (self.gain.weight, self.offset.weight, self.head.weight, self.exit.weight, self.exit.bias):
            nn.init.zeros_(weight)

    def forward(self, features: Tensor, channel: Tensor) -> tuple[Tensor, Tensor]:
        """`[cell, feature]` and `[cell]` to each cell's correction, and the log of its expected error."""
        hidden = torch.addcmul(self.offset(channel), self.entry(features), 1 + self.gain(channel)).relu_()
        for layer in self.inner:
            hidden = hidden + layer(hidden).relu_()
        constant, spread, mix = self.exit(hidden).split([1, 1, self.evidence], dim=-1)
        # Beside readings the distances count at about full size; deep in a gap, that would only fit noise.
        evidence, close = features[:, : self.evidence], features[:, self.evidence : self.evidence + 2]
        evidence = evidence * (1 + 0.5 * evidence.abs() * close.prod(-1, keepdim=True))
        correction = constant[:, 0] + 0.02 * (mix * evidence).sum(-1) + 0.5 * (hidden * self.head(channel)).sum(-1)
        return correction, spread[:, 0]
