"""CINR-CA (Shin, Hyeon and Jeon): a Transformer encoder, read by queries at the missing timestamps alone."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


def positional_encoding(times: Tensor, width: int) -> Tensor:
    """Sines and cosines of any real `times`, in steps: `[...]` to `[..., width]`."""
    rates = torch.exp(torch.arange(0, width, 2, device=times.device) * (-math.log(10_000) / width))
    angles = times[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


class _Block(nn.Module):
    """Attention (equations 4 to 7), then an MLP, each with a skip path.

    With `local`, each head's scores fall with the distance in time from an offset of its own.
    """

    def __init__(self, width: int, heads: int, hidden: int, local: bool) -> None:
        super().__init__()
        self.heads, self.local = heads, local
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        if local:
            self.offset = nn.Parameter(torch.tensor([0.0, -1, 1, 0]).repeat(heads)[:heads])
            self.sharpness = nn.Parameter(torch.tensor([1.5, 0.7, 0.7, -1]).repeat(heads)[:heads])

    def forward(self, queries: Tensor, context: Tensor, apart: Tensor) -> Tensor:
        def split(x: Tensor) -> Tensor:
            return x.reshape(x.shape[0], x.shape[1], self.heads, x.shape[2] // self.heads).transpose(1, 2)

        query, key, value = split(self.query(queries)), split(self.key(context)), split(self.value(context))
        bias = None
        if self.local:
            distance = (apart[:, None] - self.offset[:, None, None]).abs()
            bias = (-distance * self.sharpness.exp()[:, None, None]).clamp(min=-30)
        attended = functional.scaled_dot_product_attention(query, key, value, bias)
        queries = queries + self.merge(attended.transpose(1, 2).flatten(2))
        return queries + self.mlp(queries)


class CINRCA(nn.Module):
    """Fill windows of `[batch, time, channel]` values. `observed` is True where a value was read.

    `times`, `[batch or 1, time]`, are in steps and may be any real numbers; by default 0, 1, 2 and so on.
    """

    def __init__(
        self, channels: int, width: int = 32, heads: int = 4, layers: int = 1, hidden: int = 64, local: bool = True
    ) -> None:
        super().__init__()
        if width % 2 or width % heads:
            raise ValueError(f"width {width} must be even and a multiple of the {heads} heads")
        self.width = width
        self.embed = nn.Linear(2 * channels, width)
        self.encoder = nn.ModuleList(_Block(width, heads, hidden, local) for _ in range(layers))
        self.decoder = _Block(width, heads, hidden, local)
        self.head = nn.Linear(width, channels)
        self.position_gain = nn.Parameter(torch.tensor(0.1 if local else 1.0))

    def forward(
        self, values: Tensor, observed: Tensor, times: Tensor | None = None, queries: Tensor | None = None
    ) -> Tensor:
        """The signal at the times `queries`, `[batch, query, channel]`; by default at every row, as training needs."""
        times = _steps(values) if times is None else times
        queries = times if queries is None else queries
        values = torch.where(observed, values, 0)
        inputs = torch.cat([values, (~observed).to(values.dtype)], dim=-1)
        context = self.embed(inputs) + self.position_gain * positional_encoding(times, self.width)  # equation 1
        for block in self.encoder:
            context = block(context, context, times[:, None, :] - times[:, :, None])  # equation 2
        asked = self.position_gain * positional_encoding(queries, self.width).expand(
            values.shape[0], -1, -1
        )  # equation 3
        return self.head(self.decoder(asked, context, times[:, None, :] - queries[:, :, None]))

    def impute(self, values: Tensor, observed: Tensor, times: Tensor | None = None) -> Tensor:
        """`values` with its missing cells filled. Complete windows are not encoded, nor complete rows queried."""
        times = (_steps(values) if times is None else times).expand(values.shape[0], -1)
        wanting = (~observed).any(-1)
        needed = wanting.any(-1)
        if torch.jit.is_tracing():  # an exported graph cannot branch, and must not meet an empty batch
            needed = needed | (torch.arange(values.shape[0]) == 0)
        elif not needed.any():
            return values
        windows = needed.nonzero()[:, 0]
        wanting = wanting[windows].long()
        rows = wanting.argsort(dim=1, descending=True)[:, : wanting.sum(1).max().clamp(min=1)]
        answers = self(values[windows], observed[windows], times[windows], times[windows].gather(1, rows))
        filled = values.clone()
        filled[windows[:, None], rows] = answers
        return torch.where(observed, values, filled)

    @staticmethod
    def loss(
        estimate: Tensor, truth: Tensor, shown: Tensor, hidden: Tensor, alpha: float = 1, beta: float = 1
    ) -> Tensor:
        """Equation 10: mean squared error on the cells that the network was shown, and on those hidden from it."""
        error = (estimate - torch.where(shown | hidden, truth, 0)).square()
        terms = [(error * cells).sum() / cells.sum().clamp(min=1) for cells in (shown, hidden)]
        return alpha * terms[0] + beta * terms[1]


def _steps(values: Tensor) -> Tensor:
    return torch.arange(values.shape[1], device=values.device, dtype=values.dtype)[None]
