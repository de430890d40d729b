"""Transformer-based context fusion (Warkar et al.): long forecasts from sparse look-backs."""

from gapless.nn.tcf.loss import tcf_loss
from gapless.nn.tcf.model import TCF
from gapless.runtime.forecast_config import TCFConfig

__all__ = ["TCF", "TCFConfig", "tcf_loss"]
