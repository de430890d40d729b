"""The networks behind `Estimator` and `SeriesClassifier`, as a value for `method=`."""

from dataclasses import dataclass, field
from typing import Any

from gapless.damage import Damage

# Bursts of all lengths at all rates, sensors that lie or die, and some rows left clean.
BROAD_DAMAGE = Damage(
    missing=(0.0, 0.85), spikes=0.002, stuck=0.005, dead=0.02, spared=0.1, widths=(1, 3, 11, 11, 11, 31)
)


@dataclass(frozen=True)
class EstimatorConfig:
    """The defaults are `method="auto"`; `EstimatorConfig.paper()` is `method="shie-rcft"`."""

    memory: bool = True  # give the network each sensor's last good values, weighed by how far it trusts them
    shie: bool = False  # embed with SHIE and decode with its mirror, instead of plain layers
    rcft: bool = False  # a branch for each group, fused at every layer, instead of one branch for all
    backbone: str = "lstm"  # or "gru", "transformer"
    width: int = 64  # of each branch
    layers: int = 1
    heads: int = 2
    sub_width: int = 8  # of SHIE's expansion
    window: int = 32  # steps in a training window, and steps that a Transformer looks back over
    causal: bool = True  # False lets a SeriesClassifier read both ways
    dropout: float | None = None  # before the output; by default 0.3, or none where labels are plentiful
    damage: Damage = field(default=BROAD_DAMAGE)  # burst widths are in steps
    steps: int | None = None  # of training; by default from the size of the table
    batch: int = 32
    learning_rate: float = 6e-3

    @classmethod
    def paper(cls, **changes: Any) -> "EstimatorConfig":
        """SHIE and RCFT over a causal Transformer. The paper trains it with `damage=Damage()`."""
        paper = {"memory": False, "shie": True, "rcft": True, "backbone": "transformer", "width": 24, "layers": 2}
        return cls(**{**paper, "batch": 16, **changes})

    @classmethod
    def of(cls, method: "str | EstimatorConfig") -> "EstimatorConfig":
        return method if isinstance(method, EstimatorConfig) else cls.paper() if method == "shie-rcft" else cls()
