"""The prediction decoder (TCF, section 3.4.3)."""

import torch
from torch import Tensor, nn

from gapless.nn.tcf.attention import attend
from gapless.nn.tcf.encoder import feed_forward


def distance_terms(steps: Tensor) -> Tensor:
    """A distance from the forecast's origin as six decays, from one step to a thousand."""
    return torch.exp((-steps[..., None] / 4.0 ** torch.arange(6, device=steps.device)).clamp(min=-20)) * 2 - 1


class CrossAttentionDecoder(nn.Module):
    """One query for each future time reads the encoded look-back (equations 29 and 30)."""

    def __init__(self, width: int, terms: int, targets: int, cross_attention: bool = True) -> None:
        super().__init__()
        self.ask = nn.Linear(terms + 6, width)
        self.latest = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.heads = 4 if width % 4 == 0 else 1
        self.project = nn.ModuleList(nn.Linear(width, width) for _ in range(3 * cross_attention))
        self.feed_forward = feed_forward(width)
        self.output = nn.Linear(width, targets)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, tokens: Tensor, leads: Tensor, known: Tensor) -> Tensor:
        """`leads` is `[batch, lead]`, in steps; `known` holds the periodic terms and context at those times."""
        queries = self.ask(torch.cat([distance_terms(leads), known], -1)) + self.latest(tokens[:, -1:])
        memory = self.norm(tokens)
        if len(self.project):
            split = (
                project(rows).unflatten(-1, (self.heads, -1)).transpose(1, 2)
                for project, rows in zip(self.project, (queries, memory, memory), strict=True)
            )
            state = queries + attend(*split).transpose(1, 2).flatten(2)
        else:
            state = queries + memory.mean(1, keepdim=True)
        return self.output(state + self.feed_forward(state))
