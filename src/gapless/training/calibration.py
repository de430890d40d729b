"""Making intervals and probabilities mean what they say, from held-out errors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

COVERAGE = 0.9


def conformal_widening(errors: Tensor) -> Tensor:
    """For `[case, target]` errors in units of the predicted spread (NaN if unknown), the factor that covers 90%."""
    count = (~errors.isnan()).sum(dim=0)
    rank = ((count + 1) * COVERAGE).ceil().long().minimum(count).clamp(min=1) - 1
    return errors.sort(dim=0).values.gather(0, rank[None])[0].nan_to_num(1.0)


def best_blend(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """For `[member, case, class]` logits, the members' weights (none negative) and the bias with the least log loss."""
    from scipy.optimize import minimize

    members = len(logits)

    def unpacked(point: Tensor) -> tuple[Tensor, Tensor]:
        return point[:members].exp() / members, point[members:]

    @torch.enable_grad()
    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = unpacked(point := torch.tensor(numbers, requires_grad=True))
        blended = (weights[:, None, None] * logits).sum(dim=0) + bias
        # The pull towards an even blend matters only where held-out series are few.
        total = functional.cross_entropy(blended, classes) + point.square().sum() / len(classes)
        return total.item(), torch.autograd.grad(total, point)[0].numpy()

    return unpacked(torch.tensor(minimize(loss, np.zeros(members + logits.shape[-1]), jac=True, method="L-BFGS-B").x))


def best_sharpness(logits: Tensor, classes: Tensor) -> float:
    """The inverse temperature with the least log loss. It sharpens little: a lucky stretch proves no certainty."""
    if not len(classes):
        return 1.0
    tried = torch.logspace(-1.5, 0.15, 60).tolist()
    return min(tried, key=lambda sharpness: float(functional.cross_entropy(logits * sharpness, classes)))
