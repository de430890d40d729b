"""Layers with separate weights for each branch, applied to `[branch, batch, time, width]` in one batched product."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class StackedLinear(nn.Module):
    def __init__(self, branches: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        # A lone branch gets a plain matrix, which torch and ONNX Runtime both multiply faster.
        stack = (branches, 1) if branches > 1 else ()
        self.weight = nn.Parameter(torch.empty(*stack, inputs, outputs).uniform_(-1, 1) * gain * inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(*stack, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class StackedNorm(nn.Module):
    def __init__(self, branches: int, width: int) -> None:
        super().__init__()
        shape = (branches, 1, 1, width) if branches > 1 else (width,)
        self.width = width
        self.gain = nn.Parameter(torch.zeros(shape))  # an offset from 1, so that weight decay pulls towards 1
        self.bias = nn.Parameter(torch.zeros(shape))

    def forward(self, x: Tensor) -> Tensor:
        if self.gain.ndim == 1:
            return functional.layer_norm(x, (self.width,), 1 + self.gain, self.bias)
        return functional.layer_norm(x, (self.width,)) * (1 + self.gain) + self.bias
