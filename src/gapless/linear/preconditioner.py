"""A cheap stand-in for the inverse precision of the missing cells, to speed conjugate gradients."""

import numpy as np

from gapless.linear.segments import Array

MEMORY = 0.75
DOUBLINGS = 4


def _pivots() -> Array:
    """Cholesky pivots of a first-order autoregression's precision, by depth into a gap."""
    pivots = [1 + MEMORY**2]
    while len(pivots) < 1 << DOUBLINGS:
        pivots.append(1 + MEMORY**2 - MEMORY**2 / pivots[-1])
    return np.array(pivots, np.float32)


class Preconditioner:
    """Solves each gap as if its channel were a first-order autoregression on its own.

    Plain scaling moves information one slot into a gap per iteration, and needs several times more.
    """

    def __init__(self, missing: Array, starts: Array, diagonal: Array) -> None:
        joined = missing.copy()
        joined[1:] &= missing[:-1]
        joined[starts[:-1]] = False
        index = np.arange(len(missing), dtype=np.int32)[:, None]
        pivot = _pivots().take(index - np.maximum.accumulate(index * ~joined, axis=0), mode="clip")
        self.scaling = missing / (pivot * diagonal)
        # The recursion along a gap is unrolled by doubling: each carry reaches twice as far back.
        self.carries: dict[int, Array] = {}
        carry = joined[1:] * np.float32(MEMORY) / pivot[:-1]
        for shift in (1 << k for k in range(DOUBLINGS)):
            if not carry.any():
                break
            self.carries[shift] = carry
            carry = carry[shift:] * carry[:-shift]

    def __call__(self, residual: Array) -> Array:
        result = residual.copy()
        for shift, carry in self.carries.items():
            result[shift:] += carry * result[:-shift]
        result *= self.scaling
        for shift, carry in self.carries.items():
            result[:-shift] += carry * result[shift:]
        return result
