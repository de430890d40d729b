"""AdamW, and Muon for weight matrices."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1, by Jordan et al.'s quintic Newton-Schulz iteration."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return _orthogonalised(matrix.mT).mT
    x = matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


class Optimizer:
    """Vectors (biases and gains) are never decayed. With `muon`, it takes the matrices of at least 8 by 8.

    This is no `torch.optim.Optimizer`, whose first use spends over a second importing torch's compiler. And torch's
    own Muon takes no stacked matrices and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, weights: list[nn.Parameter], weight_decay: float, muon: bool) -> None:
        self._weights, self._decay = weights, weight_decay
        self._means, self._squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        self._counts = [torch.zeros((), device=weight.device) for weight in weights]
        self._kinds = [
            "vector" if weight.squeeze().ndim <= 1 else "muon" if muon and min(weight.shape[-2:]) >= 8 else "matrix"
            for weight in weights
        ]
        self.state = [*self._means, *self._squares, *self._counts]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for kind in dict.fromkeys(self._kinds):
            entries = zip(self._kinds, self._weights, self._means, self._squares, self._counts, strict=True)
            chosen = [(w, w.grad, *rest) for own, w, *rest in entries if own == kind and w.grad is not None]
            if kind == "muon":
                for weight, gradient, mean, *_ in chosen:
                    update = _orthogonalised(gradient.lerp(mean.lerp_(gradient, 0.1), 0.9))
                    weight.mul_(1 - rate * self._decay)
                    weight.sub_(update, alpha=rate * 0.2 * max(weight.shape[-2:]) ** 0.5)  # takes AdamW's rates
            elif chosen:
                weights, gradients, means, squares, counts = map(list, zip(*chosen, strict=True))
                adamw(
                    weights, gradients, means, squares, [], counts, fused=True, amsgrad=False, maximize=False,
                    beta1=0.9, beta2=0.98, eps=1e-8, lr=rate, weight_decay=self._decay if kind == "matrix" else 0.0,
                )  # fmt: skip
