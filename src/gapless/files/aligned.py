"""Turn text that is aligned with spaces into tab-separated text, line for line."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from gapless.errors import GaplessError
from gapless.files.cells import Kind, kind_of

Splitter = Callable[[str], list[str]]

_TOKEN = re.compile(r'"[^"]*"|\S+')
_TOKEN_OR_STAMP = re.compile(r'"[^"]*"|\d+[-/.]\w+[-/.]\d+ \d+:\S+(?: [AP]M)?|\S+')
_PHRASE = re.compile(r"\S+(?: \S+)*")


def to_tabs(lines: list[str], name: str) -> list[str]:
    # A comment mark that stands apart from the first name is not a column.
    lines = [re.sub(r"^([#%]) +", r"\1", line) if line[:1] in "#%" else line for line in lines]
    is_data = [_is_data(line) for line in lines]
    data = [line for line, wanted in zip(lines, is_data, strict=True) if wanted]
    if data:
        above = [line for line in lines[: is_data.index(True)] if line.strip()][-4:]
        split = _splitter(data, above, name)
        return ["\t".join(split(line)) + "\n" for line in lines]
    return lines


def _is_data(line: str) -> bool:
    tokens = line.split(None, 6)[:6]
    if not tokens or line.startswith(("#", "%")):
        return False
    kinds = [kind_of(token.strip('"')) for token in tokens]
    if kinds[0] in (Kind.STAMP, Kind.CLOCK):
        return True
    return Kind.NUMBER in kinds and 2 * kinds.count(Kind.WORD) < len(kinds) + (kinds[0] is Kind.NUMBER)


def _splitter(data: list[str], above: list[str], name: str) -> Splitter:
    """The simplest way to split that gives every row, and a line above them, the same width."""
    whole = data[:-1] or data  # a logger may be half-way through the last line
    even: list[Splitter] = []
    for pattern in (_TOKEN, _TOKEN_OR_STAMP, _PHRASE):
        widths = {len(pattern.findall(line)) for line in whole}
        if len(widths) == 1:
            even.append(pattern.findall)
            if not above or widths & {len(pattern.findall(line)) for line in above}:
                return pattern.findall
    header = max(above, key=lambda line: len(line.split()), default="")
    spans = _spans([header, *data])
    if len(spans) >= max(len(_PHRASE.findall(line)) for line in data) and len(spans) > 1:
        return lambda line: [line[start:end].strip() for start, end in spans]
    if even:
        return even[0]
    usual = len(data[len(data) // 2].split())
    odd = next(line for line in data if len(line.split()) != usual)
    raise GaplessError(
        f"{name} is separated by spaces, but the row {odd.strip()[:60]!r} does not have {usual} "
        "cells, so its columns cannot be told apart; mend that row, or set --separator"
    )


def _spans(lines: list[str]) -> list[tuple[int, int]]:
    """The stretches of character positions between gutters that are blank on every line."""
    inked = np.zeros(max(map(len, lines)) + 2, dtype=np.int8)
    for start in range(0, len(lines), 10_000):
        block = np.array([line.rstrip() for line in lines[start : start + 10_000]])
        codes = block.view(np.uint32).reshape(len(block), -1)
        inked[1 : codes.shape[1] + 1] |= (codes > ord(" ")).any(axis=0)
    edges = np.flatnonzero(np.diff(inked)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
