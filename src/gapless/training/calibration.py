"""Making intervals and probabilities mean what they say, from held-out errors."""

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
    weights, bias = torch.zeros(len(logits), requires_grad=True), torch.zeros(logits.shape[-1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weights, bias], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        blended = (weights.exp()[:, None, None] * logits).sum(dim=0) / len(logits) + bias
        # The pull towards an even blend matters only where held-out series are few.
        total = functional.cross_entropy(blended, classes) + (weights.square().sum() + bias.square().sum()) / len(
            classes
        )
        total.backward()
        return total

    with torch.enable_grad():
        optimizer.step(loss)
    return weights.detach().exp() / len(logits), bias.detach()


def best_sharpness(logits: Tensor, classes: Tensor) -> float:
    """The inverse temperature with the least log loss. It sharpens little: a lucky stretch proves no certainty."""
    if not len(classes):
        return 1.0
    tried = torch.logspace(-1.5, 0.15, 60).tolist()
    return min(tried, key=lambda sharpness: float(functional.cross_entropy(logits * sharpness, classes)))
