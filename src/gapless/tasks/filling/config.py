"""How an `Imputer` fills."""

from dataclasses import dataclass

from gapless.errors import GaplessError, listed

NETWORKS = ("corrector", "cinr-ca", None)


@dataclass(frozen=True)
class ImputerConfig:
    """The defaults are `method="auto"`. Where `steps` or `width` is None, it is chosen for the table."""

    network: str | None = "corrector"  # on the linear prior's residual; "cinr-ca" stands alone; None is the prior
    coverage: float = 0.9  # of the intervals
    hide: float = 0.2  # the share of readings hidden in training
    steps: int | None = None
    width: int | None = None
    # The rest are CINR-CA's.
    window: int = 100
    layers: int = 1
    heads: int = 4
    local: bool = True  # attention that falls with distance in time; False is the paper's equation 7 as printed
    alpha: float = 1.0  # weight of the loss on the cells shown
    beta: float = 1.0  # and on the cells hidden

    def __post_init__(self) -> None:
        if self.network not in NETWORKS:
            raise GaplessError(f"there is no network {self.network!r}; choose {listed(NETWORKS)}")
        for name in ("coverage", "hide"):
            if not 0 < getattr(self, name) < 1:
                raise GaplessError(f"{name} is {getattr(self, name)}; give a share between 0 and 1")
        for name in ("steps", "width", "window", "heads"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise GaplessError(f"{name} is {getattr(self, name)}; give at least 1")
        if self.network == "cinr-ca" and self.width and self.width % (2 * self.heads // (2 - self.heads % 2)):
            raise GaplessError(f"width {self.width} does not suit {self.heads} heads; give an even multiple of them")


PRESETS = {"auto": ImputerConfig(), "linear": ImputerConfig(None), "cinr-ca": ImputerConfig("cinr-ca")}
