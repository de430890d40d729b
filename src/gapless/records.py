"""Dataclasses to and from plain JSON values."""

from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

Record = TypeVar("Record")


def plain(value: Any) -> Any:
    """A `default=` for `json.dumps` that takes dataclasses, arrays and sets, and spells the rest as text."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def restore(kind: type[Record], fields: Mapping[str, Any]) -> Record:
    """Rebuild a dataclass, with its nested dataclasses and tuples, from what JSON gave back."""
    hints = get_type_hints(kind)

    def convert(hint: Any, value: Any) -> Any:
        for option in (hint, *get_args(hint)):
            if isinstance(value, dict) and isinstance(option, type) and is_dataclass(option):
                return restore(option, value)
            if isinstance(value, list) and get_origin(option) is tuple:
                return tuple(value)
        return value

    return kind(**{name: convert(hints[name], value) for name, value in fields.items()})
