"""MBT (Nagrani et al. 2021) and CroSSL (Deldari et al. 2024), which have no package. Both label a whole series.

Both take a list of `[batch, time, feature]` tensors, one for each modality.
"""

import torch
from torch import nn
from torch.nn import functional


class MBT(nn.Module):
    """A Transformer for each modality. From layer `fusion` on they share a few bottleneck tokens, and nothing else."""

    def __init__(self, features, length, patch, classes, width=64, layers=4, fusion=2, bottlenecks=4):
        super().__init__()
        self.patch, self.fusion, self.layers = patch, fusion, layers
        self.embed = nn.ModuleList(nn.Linear(patch * count, width) for count in features)
        self.position = nn.Parameter(0.02 * torch.randn(len(features), length // patch, width))
        self.bottleneck = nn.Parameter(0.02 * torch.randn(1, bottlenecks, width))

        def block():
            return nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0.0, batch_first=True, norm_first=True)

        self.stacks = nn.ModuleList(nn.ModuleList(block() for _ in range(layers)) for _ in features)
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, classes)

    def encode(self, modalities):
        """Each modality's final tokens."""
        count = self.position.shape[1]
        tokens = [
            embed(x[:, : count * self.patch].reshape(len(x), count, -1)) + position
            for x, embed, position in zip(modalities, self.embed, self.position, strict=True)
        ]
        shared = self.bottleneck.expand(len(tokens[0]), -1, -1)
        for layer in range(self.layers):
            fused = layer >= self.fusion
            given = [torch.cat([x, shared], dim=1) for x in tokens] if fused else tokens
            outputs = [stack[layer](x) for stack, x in zip(self.stacks, given, strict=True)]
            tokens = [x[:, :count] for x in outputs]
            if fused:
                shared = torch.stack([x[:, count:] for x in outputs]).mean(dim=0)
        return tokens

    def forward(self, modalities):
        return self.head(self.norm(torch.cat(self.encode(modalities), dim=1)).mean(dim=1))


class _Convolution(nn.Module):
    def __init__(self, inputs, outputs, kernel, stride):
        super().__init__()
        self.convolve = nn.Conv1d(inputs, outputs, kernel, stride, padding=kernel // 2)
        self.norm, self.bend = nn.LayerNorm(outputs), nn.PReLU()

    def forward(self, x):
        return self.bend(self.norm(self.convolve(x.transpose(1, 2)).transpose(1, 2)))


class CroSSL(nn.Module):
    """A convolutional encoder for each modality, and one aggregator that learns to do without some of them.

    The published convolutions have `stride` 1; a larger one makes long series affordable on a CPU.
    """

    def __init__(self, features, classes, stride=1, kept=0.9):
        super().__init__()
        self.kept = kept
        self.encoders = nn.ModuleList(
            nn.Sequential(
                _Convolution(count, 24, 24, stride), _Convolution(24, 48, 16, stride), _Convolution(48, 96, 8, stride)
            )
            for count in features
        )
        dense = [nn.Linear(96 * len(features), 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32)]
        self.aggregate = nn.Sequential(nn.Flatten(), *dense, nn.LayerNorm(32))
        self.head = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, classes))

    def _encode(self, modalities):
        return torch.stack([encode(x).mean(dim=1) for encode, x in zip(self.encoders, modalities, strict=True)], dim=1)

    def pretext_loss(self, modalities):
        encoded = self._encode(modalities)
        return vicreg(*(self.aggregate(encoded * (torch.rand_like(encoded[..., :1]) < self.kept)) for _ in range(2)))

    def forward(self, modalities):
        return self.head(self.aggregate(self._encode(modalities)))


def vicreg(first, second, invariance=10, variance=10, covariance=100):
    """Two `[batch, width]` views should agree, vary across the batch, and have uncorrelated dimensions."""
    loss = invariance * functional.mse_loss(first, second)
    for view in (first, second):
        moments = torch.cov(view.T)
        loss = loss + variance * functional.relu(1 - (moments.diagonal() + 1e-4).sqrt()).mean() / 2
        loss = loss + covariance * (moments - moments.diagonal().diag()).square().sum() / view.shape[1]
    return loss
