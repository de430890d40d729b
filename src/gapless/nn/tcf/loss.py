"""TCF's loss (section 3.4.4)."""

import torch
from torch import Tensor


def tcf_loss(forecast: Tensor, truth: Tensor, horizon_weight: float = 0.5, smoothness: float = 0.01) -> Tensor:
    """Squared error, a penalty that grows along the horizon, and one on jumps (equations 31 to 35, kappa = 1).

    Both tensors are `[batch, lead, target]`. NaN in `truth` is left out, and with no truth the error is 0.
    """
    known = ~truth.isnan()
    squares = torch.where(known, forecast - truth.nan_to_num(), 0).square()
    leads = truth.shape[1]
    later = 1 + torch.arange(1, leads + 1, device=truth.device)[:, None] / leads
    error = (squares * (1 + horizon_weight * later)).sum() / known.sum().clamp(min=1)
    if leads == 1 or not smoothness:
        return error
    return error + smoothness * forecast.diff(dim=1).square().mean()
