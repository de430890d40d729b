"""Causal self-attention over a bounded window, with rotary positions and grouped queries."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gapless.nn.stacked import StackedLinear


def rotate(x: Tensor, positions: Tensor, frequencies: Tensor) -> Tensor:
    """RoPE on `[..., time, size]`: feature `i` and feature `i + size / 2` turn together by position x frequency."""
    angles = positions[:, None] * frequencies
    first, second = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1).to(x.dtype)


class WindowedAttention(nn.Module):
    """Each step sees itself and the `window - 1` before it. Two query heads share each key and value head."""

    frequencies: Tensor

    def __init__(self, branches: int, width: int, heads: int, window: int) -> None:
        super().__init__()
        if width % (2 * heads) or window < 2:
            raise ValueError(f"width {width} must be a multiple of twice the {heads} heads, and the window at least 2")
        self.branches, self.heads, self.size, self.window = branches, heads, width // heads, window
        self.shared_heads = heads // 2 if heads % 2 == 0 else heads
        self.query = StackedLinear(branches, width, width)
        self.key_value = StackedLinear(branches, width, 2 * self.shared_heads * self.size)
        self.output = StackedLinear(branches, width, width)
        self.register_buffer("frequencies", 1e4 ** -(torch.arange(0, self.size, 2) / self.size), persistent=False)

    def forward(self, x: Tensor, state: list[Tensor] | None = None) -> tuple[Tensor, list[Tensor]]:
        """The state is the last keys and values, `[batch, branch, window - 1, ...]`, and which of them exist."""
        batch, steps, past = x.shape[1], x.shape[2], self.window - 1
        fresh = self.key_value(x).transpose(0, 1)
        if state is None:
            state = [fresh.new_zeros(batch, self.branches, past, fresh.shape[-1]), fresh.new_zeros(batch, past)]
        memory = torch.cat([state[0], fresh], dim=2)
        exists = torch.cat([state[1], torch.ones_like(fresh[:, 0, :, 0])], dim=1)

        # Keys are stored unrotated and positions count from the window's start, so they never grow with the stream.
        positions = torch.arange(past + steps, device=x.device).float()
        distance = positions[past:, None] - positions
        visible = (distance >= 0) & (distance <= past) & (exists[:, None, None, :] > 0)
        keys, values = (self._by_head(part, self.shared_heads) for part in memory.chunk(2, dim=-1))
        copies = self.heads // self.shared_heads
        attended = functional.scaled_dot_product_attention(
            rotate(self._by_head(self.query(x).transpose(0, 1), self.heads), positions[past:], self.frequencies),
            rotate(keys, positions, self.frequencies).repeat_interleave(copies, dim=1),
            values.repeat_interleave(copies, dim=1),
            attn_mask=visible,
        )
        merged = attended.reshape(batch, self.branches, self.heads, steps, self.size).permute(1, 0, 3, 2, 4).flatten(3)
        return self.output(merged), [memory[:, :, -past:], exists[:, -past:]]

    def _by_head(self, x: Tensor, heads: int) -> Tensor:
        """`[batch, branch, time, head * size] -> [batch, branch * head, time, size]`."""
        batch = x.shape[0]
        split = x.reshape(batch, self.branches, -1, heads, self.size).transpose(2, 3)
        return split.reshape(batch, self.branches * heads, -1, self.size)
