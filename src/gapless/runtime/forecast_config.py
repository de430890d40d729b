"""Settings of the forecasting networks. They need no torch, so that a saved model opens without it."""

from dataclasses import dataclass, field

from gapless.errors import GaplessError

BRANCHES = ("local", "global", "proximity", "context")


@dataclass(frozen=True)
class TCFConfig:
    """The size of a TCF, and a switch for each of its parts."""

    width: int = 32
    patch: int = 16  # steps in one token; 1 is the paper's model
    layers: int = 1  # of the dilated encoder
    radius: int = 3  # tokens on each side that local attention reads
    keys: int = 12  # tokens that global, context and filling attention read
    reach: int = 8  # tokens that each dilation reads
    centre: bool = True  # work on departures from each look-back's own mean

    sparse_embedding: bool = True  # off: values alone, with zeros in the gaps
    filling: bool = True
    branches: tuple[str, ...] = BRANCHES  # (): no fusion attention
    dilations: tuple[int, ...] = (1, 2, 4, 8)  # (1,): a single scale; (): no encoder
    cross_attention: bool = True  # off: every lead reads the mean token
    horizon_weight: float = 0.5  # beta in equation 35, with kappa = 1
    smoothness: float = 0.01  # gamma in equation 35

    def __post_init__(self) -> None:
        if unknown := set(self.branches) - set(BRANCHES):
            raise GaplessError(f"TCF has no branch {min(unknown)!r}; choose from {', '.join(BRANCHES)}")
        if min(self.width, self.patch, self.layers, self.radius, self.keys, self.reach, *self.dilations) < 1:
            raise GaplessError("TCF's width, patch, layers, radius, keys, reach and dilations must be at least 1")


@dataclass(frozen=True)
class ForecasterConfig:
    """What a `Forecaster` is made of. As it stands, this is `method="tcf"`."""

    tcf: TCFConfig | None = field(default_factory=TCFConfig)
    linear: bool = False  # with it, the networks learn what the linear forecast leaves
    gate: bool = False  # a small network that reweighs the linear forecast's inputs
    span: int | None = None  # the latest steps of the look-back that TCF reads; None for all
    steps: int = 800  # of training; beside a gate, TCF takes half as many
    batch: int = 48
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    damaged: float = 0.3  # the share of training look-backs that lose more readings
    most_damage: float = 0.9  # each loses up to this share

    def __post_init__(self) -> None:
        if not self.linear and (self.gate or self.tcf is None):
            raise GaplessError("a ForecasterConfig with gate=True or tcf=None needs linear=True")
        if min(self.steps, self.batch, 1 if self.span is None else self.span) < 1:
            raise GaplessError("a ForecasterConfig's steps, batch and span must be at least 1")


METHODS = {
    "auto": ForecasterConfig(
        TCFConfig(patch=4, filling=False, centre=False, horizon_weight=0, smoothness=0),
        linear=True,
        gate=True,
        span=48,
        steps=500,
        damaged=0.15,
        learning_rate=3e-3,
        weight_decay=0.3,
    ),
    "linear": ForecasterConfig(None, linear=True),
    "tcf": ForecasterConfig(),
}
