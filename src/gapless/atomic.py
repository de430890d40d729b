"""Writes that either finish or leave the earlier file whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gapless.errors import GaplessError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot take a file, before any long work is spent on its contents."""
    target = Path(path)
    if target.is_dir():
        raise GaplessError(f"cannot write {target}: it is a folder; name a file")
    if not target.parent.is_dir():
        raise GaplessError(f"cannot write {target}: there is no folder {target.parent}; create it first")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same ending, and move it over `path` if the block succeeds."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():  # a device or pipe cannot be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
