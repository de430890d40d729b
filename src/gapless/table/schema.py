"""What a model knows about the layout of its table."""

from dataclasses import dataclass, field
from typing import Literal

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR

TimeKind = Literal["date", "number", "none"]


@dataclass(frozen=True)
class Schema:
    """Column roles and the time grid. Durations are in nanoseconds."""

    sensors: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)  # text inputs, with their levels
    time: str | None = None
    time_kind: TimeKind = "none"
    series: str | None = None
    tick: int = SECOND  # between neighbouring rows; nominal where there is no time column
    patch: int = 1  # ticks in one model step
    utc_offset: int | None = None  # of local standard time, where the times have a zone
    groups: dict[str, list[list[str]]] = field(default_factory=dict)  # modality -> channels -> subchannels
    hold: list[str] = field(default_factory=list)
    bounds: dict[str, list[float | None]] = field(default_factory=dict)
    markers: dict[str, list[str]] = field(default_factory=dict)  # how the training file spelt "no data"
    date_order: str | None = None  # of that file; with `markers`, this lets a stream read the same logger's lines

    @property
    def columns(self) -> list[str]:
        """The array's channels, in order: sensors, then categories as codes."""
        return [*self.sensors, *self.categories]

    @property
    def step(self) -> int:
        return self.tick * self.patch

    def limits(self, name: str) -> tuple[float, float]:
        """The physical limits given for a column, infinite where there is none."""
        low, high = self.bounds.get(name, (None, None))
        return (float("-inf") if low is None else low, float("inf") if high is None else high)

    def channel_of(self) -> list[int]:
        """For each column, the index of its channel. Subchannels (x, y, z) share one, and fail together."""
        channels = (channel for group in self.groups.values() for channel in group)
        index = {name: number for number, channel in enumerate(channels) for name in channel}
        return [index[name] for name in self.columns]


def level_name(value: object) -> str:
    """One spelling for a category, whether it arrives as 1, 1.0 or "1"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
