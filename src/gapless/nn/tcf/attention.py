"""TCF's kinds of attention. Each costs time and memory linear in the number of tokens.

Each mixes `values` with weights that do not depend on them, so mixing an identity matrix reads out its map.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Scaled dot-product attention (equation 13)."""
    return torch.softmax(queries @ keys.transpose(-1, -2) * int(keys.shape[-1]) ** -0.5, -1) @ values


def pick(tokens: Tensor, index: Tensor) -> Tensor:
    """The rows of `[batch, token, n]` that `[batch, k]` names."""
    return tokens.gather(1, index[..., None].expand(-1, -1, int(tokens.shape[-1])))


class BandedAttention(nn.Module):
    """Each token attends to those at fixed `offsets` from it: a window (equation 14) or a dilation (23 and 24)."""

    def __init__(self, width: int, offsets: Sequence[int]) -> None:
        super().__init__()
        self.offsets = list(offsets)
        self.query, self.key = (nn.Linear(width, max(width // 4, 1), bias=False) for _ in range(2))
        self.bias = nn.Parameter(torch.zeros(len(self.offsets)))

    def forward(self, tokens: Tensor, values: Tensor) -> Tensor:
        count = int(tokens.shape[1])
        usable = [place for place, offset in enumerate(self.offsets) if abs(offset) < count]
        offsets = torch.tensor([self.offsets[place] for place in usable], device=tokens.device)
        index = torch.arange(count, device=tokens.device)[:, None] + offsets
        inside = index.clamp(0, count - 1)

        def bands(rows: Tensor) -> Tensor:
            return rows.index_select(1, inside.flatten()).reshape(-1, count, len(usable), int(rows.shape[-1]))

        scores = (self.query(tokens)[:, :, None] * bands(self.key(tokens))).sum(-1) * self.key.out_features**-0.5
        weights = torch.softmax(scores + self.bias[usable] - 1e9 * (inside != index), -1)
        return (weights[..., None] * bands(values)).sum(2)


class GlobalSparseAttention(nn.Module):
    """All tokens attend to the few keys with the strongest response (equation 15).

    ProbSparse measures responses on a random sample. Evenly spaced queries do so here, to keep inference repeatable.
    """

    def __init__(self, width: int, keys: int) -> None:
        super().__init__()
        self.keys = keys
        self.query, self.key = (nn.Linear(width, width, bias=False) for _ in range(2))

    def forward(self, tokens: Tensor, values: Tensor) -> Tensor:
        count = int(tokens.shape[1])
        queries, keys = self.query(tokens), self.key(tokens)
        probes = queries[:, :: -(-count // self.keys)]
        chosen = (probes @ keys.transpose(1, 2)).amax(1).topk(min(self.keys, count)).indices
        return attend(queries, pick(keys, chosen), pick(values, chosen))


class ProximityAttention(nn.Module):
    """Tokens attend to those with a like time gap, by `exp(-delta * |gap - gap'|)` (equations 16 to 18).

    Among sorted gaps the kernel splits into a factor for each side, so two running sums give the exact result.
    """

    SHARPEST = 4.0  # with gaps on a log scale, this keeps the factors within float32

    def __init__(self) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.zeros(()))

    def forward(self, gaps: Tensor, values: Tensor) -> Tensor:
        """`gaps` is `[batch, token]`, between 0 and 16."""
        ordered, order = gaps.sort(dim=1, descending=True)
        factor = torch.exp(self.SHARPEST * torch.sigmoid(self.sharpness) * (ordered - ordered.mean(1, keepdim=True)))
        factor = factor[..., None]
        rows = pick(torch.cat([values, torch.ones_like(values[..., :1])], -1), order)
        total = (rows / factor).cumsum(1) * factor + (rows * factor).flip(1).cumsum(1).flip(1) / factor - rows
        return pick(total[..., :-1] / total[..., -1:], order.argsort(dim=1))


class ContextAttention(nn.Module):
    """Tokens attend to the projected context (equations 19 and 20), averaged into at most `keys` stretches."""

    def __init__(self, width: int, keys: int) -> None:
        super().__init__()
        self.keys = keys
        self.query = nn.Linear(width, width, bias=False)

    def forward(self, tokens: Tensor, context: Tensor, values: Tensor) -> Tensor:
        count = int(tokens.shape[1])
        slots = min(self.keys, count)
        stretch = torch.arange(count, device=tokens.device) * slots // count
        member = (stretch == torch.arange(slots, device=tokens.device)[:, None]).float()
        pool = member / member.sum(1, keepdim=True)
        return attend(self.query(tokens), pool @ context, pool @ values)
