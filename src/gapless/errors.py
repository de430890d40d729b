"""What gapless raises and warns with."""

from collections.abc import Iterable


class GaplessError(ValueError):
    """Input that cannot be used. The message is one line that names the cause and the remedy."""


class GaplessWarning(UserWarning):
    """Input that was used, but that the caller should know about."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
