"""Package attributes that import their module on first use, so that a stream never pays for pandas or torch."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def attributes(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module `__getattr__`. `homes` maps each name to the submodule that defines it, or that it is."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        found = getattr(module, name, module)
        setattr(sys.modules[package], name, found)
        return found

    return find
