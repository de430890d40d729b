"""A small network that reweighs the linear forecast's inputs, case by case."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


def _soften(values: Tensor) -> Tensor:
    return values * torch.rsqrt(1 + values * values / 4)


class Gate(nn.Module):
    """The correction is a weighted sum of the look-back's levels and shapes, so it scales with them.

    One set of weights serves all targets. `sizes` gives the last axis of each input of `forward`.
    """

    def __init__(self, targets: int, sizes: Mapping[str, int], width: int = 48, noise: float = 0.2) -> None:
        super().__init__()
        self.noise = noise
        self.embedding = nn.Linear(sizes["levels"] + sizes["state"], width)
        self.identity = nn.Parameter(torch.zeros(targets, 1, width))
        self.listen = nn.Parameter(torch.randn(targets, sizes["partners"], width) * 0.05)
        self.situation = nn.Linear(width, width)
        self.lead = nn.Linear(sizes["shapes"] + sizes["state_ahead"], width, bias=False)
        self.calendar = nn.Linear(sizes["calendar"], width, bias=False)
        self.hidden = nn.Linear(width, width)
        self.level_weights = nn.Parameter(torch.zeros(sizes["levels"] + 1, width))
        self.shape_weights = nn.Parameter(torch.zeros(width, sizes["shapes"]))

    def _jitter(self, clues: Tensor) -> Tensor:
        """Noise keeps the network from recognising particular dates."""
        return clues + self.noise * torch.randn_like(clues) if self.training else clues

    def forward(
        self,
        levels: Tensor,
        shapes: Tensor,
        swing: Tensor,
        state: Tensor,
        state_ahead: Tensor,
        partners: Tensor,
        calendar: Tensor,
    ) -> Tensor:
        """`[batch, target, lead]`. Inputs are as `Scene.gate_inputs` makes them."""
        own = self.embedding(self._jitter(_soften(torch.cat([levels / swing, state], -1))))
        heard = (self._jitter(_soften(partners)).transpose(0, 1) @ self.listen).transpose(0, 1)
        situation = self.situation((own + heard + self.identity[:, 0]).relu())[:, :, None] + self.identity
        ahead = self.lead(self._jitter(_soften(torch.cat([shapes / swing[..., None], state_ahead], -1))))
        hidden = (situation + ahead + self.calendar(calendar)[:, None]).relu()
        hidden = hidden + self.hidden(hidden).relu()
        steady = torch.cat([0.3 * levels, swing], -1) @ self.level_weights
        return 0.3 * ((hidden @ steady[..., None])[..., 0] + (hidden @ self.shape_weights * shapes).sum(-1))
