"""The largest inputs that are read. Past these comes a refusal, not an exhausted memory."""

from gapless.errors import GaplessError

MAX_BYTES = 16 * 2**30
MAX_ROWS = 500_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 1_000_000_000


def check_size(rows: int, columns: int, what: str, remedy: str = "split it into parts") -> None:
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise GaplessError(f"{what} has {count:,} {unit}; the limit is {limit:,}; {remedy}")


def check_bytes(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise GaplessError(f"{what} holds over {MAX_BYTES / 2**30:g} GiB, which is the limit; split it into parts")
