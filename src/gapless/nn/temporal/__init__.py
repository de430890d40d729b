"""Causal blocks that run along time in each branch: `forward([branch, batch, time, width], state) -> (y, state)`.

A built-in block's state is a tensor with the batch axis first and a fixed shape, and None or zeros mean a fresh start.
"""

from collections.abc import Callable

from torch import nn

from gapless.nn.temporal.attention import WindowedAttention
from gapless.nn.temporal.branches import PerBranch
from gapless.nn.temporal.recurrent import GRU, LSTM

# name -> factory(branches, width, heads, window)
BACKBONES: dict[str, Callable[[int, int, int, int], nn.Module]] = {
    "gru": lambda branches, width, heads, window: PerBranch(GRU, branches, width),
    "lstm": lambda branches, width, heads, window: PerBranch(LSTM, branches, width),
    "transformer": WindowedAttention,
}
