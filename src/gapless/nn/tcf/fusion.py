"""Multi-context fusion attention (TCF, section 3.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gapless.nn.tcf.attention import BandedAttention, ContextAttention, GlobalSparseAttention, ProximityAttention


class FusionAttention(nn.Module):
    """A learned convex mix of local, global, proximity and context attention (equations 21 and 22)."""

    def __init__(self, width: int, branches: Sequence[str], radius: int, keys: int) -> None:
        super().__init__()
        built = {
            "local": BandedAttention(width, range(-radius, radius + 1)),
            "global": GlobalSparseAttention(width, keys),
            "proximity": ProximityAttention(),
            "context": ContextAttention(width, keys),
        }
        self.branches = nn.ModuleDict({name: built[name] for name in branches})
        self.logits = nn.Parameter(torch.zeros(len(self.branches)))

    @property
    def weights(self) -> Tensor:
        return torch.softmax(self.logits, 0)

    def forward(self, tokens: Tensor, gaps: Tensor, context: Tensor) -> Tensor:
        """`tokens` and `context` are `[batch, token, width]`, and `gaps` is `[batch, token]`."""
        mixed = self._run(tokens, gaps, context, None).values()
        return torch.stack([weight * branch for weight, branch in zip(self.weights, mixed, strict=True)]).sum(0)

    def maps(self, tokens: Tensor, gaps: Tensor, context: Tensor) -> dict[str, Tensor]:
        """Each branch's `[batch, query, key]` weights. Only this read-out is quadratic."""
        identity = torch.eye(tokens.shape[1], device=tokens.device).expand(len(tokens), -1, -1)
        return self._run(tokens, gaps, context, identity)

    def _run(self, tokens: Tensor, gaps: Tensor, context: Tensor, values: Tensor | None) -> dict[str, Tensor]:
        own, external = (tokens, context) if values is None else (values, values)
        inputs = {
            "local": (tokens, own),
            "global": (tokens, own),
            "proximity": (gaps, own),
            "context": (tokens, context, external),
        }
        return {name: branch(*inputs[name]) for name, branch in self.branches.items()}
