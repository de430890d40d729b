"""AdamW, and Muon for weight matrices."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1, by Jordan et al.'s quintic Newton-Schulz iteration."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return _orthogonalised(matrix.mT).mT
    x = matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


class Muon(Optimizer):
    """Momentum with orthogonalised updates, scaled to take AdamW's learning rates.

    torch's own Muon takes no stacked matrices and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, weights: list[nn.Parameter], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
            update = _orthogonalised(weight.grad.lerp(momentum, 0.9))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update, alpha=group["lr"] * 0.2 * max(weight.shape[-2:]) ** 0.5)


def make_optimizers(weights: list[nn.Parameter], weight_decay: float, muon: bool) -> list[Optimizer]:
    """Vectors (biases and gains) are never decayed. Muon takes the matrices whose last two axes are both 8 or more."""
    vectors: list[nn.Parameter] = []
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for weight in weights:
        is_vector = weight.squeeze().ndim <= 1
        (vectors if is_vector else matrices if muon and min(weight.shape[-2:]) >= 8 else others).append(weight)
    groups: list[dict[str, Any]] = [{"params": others}, {"params": vectors, "weight_decay": 0.0}]
    adam = AdamW(groups, weight_decay=weight_decay, betas=(0.9, 0.98), fused=True)
    return [adam, Muon(matrices, weight_decay)] if matrices else [adam]
