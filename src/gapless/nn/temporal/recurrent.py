"""Recurrent blocks for one branch, with the batch axis first in their state."""

from torch import Tensor, nn


class LSTM(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.LSTM(width, width, batch_first=True)

    def forward(self, x: Tensor, state: list[Tensor] | None = None) -> tuple[Tensor, list[Tensor]]:
        before = None if state is None else tuple(part.unsqueeze(0).contiguous() for part in state)
        y, after = self.cell(x, before)
        return y, [part.squeeze(0) for part in after]


class GRU(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.GRU(width, width, batch_first=True)

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y, after = self.cell(x, None if state is None else state.unsqueeze(0).contiguous())
        return y, after.squeeze(0)
