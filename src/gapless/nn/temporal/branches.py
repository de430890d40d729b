"""Wrappers that make a block for all branches, or for both directions of time, out of a simpler one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class PerBranch(nn.Module):
    """A copy of `block(width)` for each branch. A block maps `([batch, time, width], state)` to the same.

    For five LSTMs of width 32, five fused kernels train twice as fast as one over block-diagonal weights.
    """

    def __init__(self, block: Callable[[int], nn.Module], branches: int, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(block(width) for _ in range(branches))

    def forward(self, x: Tensor, state: list[Any] | None = None) -> tuple[Tensor, list[Any]]:
        states = state or [None] * len(self.blocks)
        results = [block(x[index], states[index]) for index, block in enumerate(self.blocks)]
        return torch.stack([y for y, _ in results]), [after for _, after in results]


class BothWays(nn.Module):
    """The sum of one block run forward and another backward. It reads the future, so it has no state to carry."""

    def __init__(self, onward: nn.Module, backward: nn.Module) -> None:
        super().__init__()
        self.onward, self.backward = onward, backward

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, list[Any]]:
        return self.onward(x, None)[0] + self.backward(x.flip(2), None)[0].flip(2), []
