"""Checkpoints, so that a killed fit resumes where it stood."""

import hashlib
import logging
import math
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from gapless.atomic import replacing
from gapless.errors import GaplessError, GaplessWarning
from gapless.training.devices import from_first

log = logging.getLogger("gapless")

_LONGEST_UNSAVED = 30  # seconds


@dataclass
class Standing:
    """How far a run has come."""

    averaged: list[Tensor]
    best: list[Tensor]
    step: int = 0
    best_step: int = 0
    best_score: float = math.inf


class Checkpoint:
    """One file in `folder`, named after the run's `identity`, so that no other run resumes it.

    It outlives its run: a fit has several, and one that is resumed passes straight through those that finished.
    """

    def __init__(self, folder: str | None, identity: Iterable[bytes]) -> None:
        self.path, self._written = None, time.monotonic()
        if folder is not None:
            if Path(folder).is_file():
                raise GaplessError(f"checkpoints go in a folder, and {folder} is a file; name a folder")
            digest = hashlib.sha256()
            for part in identity:
                digest.update(part)
            Path(folder).mkdir(parents=True, exist_ok=True)
            self.path = Path(folder) / f"{digest.hexdigest()[:24]}.checkpoint"

    def is_due(self) -> bool:
        return self.path is not None and time.monotonic() - self._written > _LONGEST_UNSAVED

    def write(self, standing: Standing, weights: list[nn.Parameter], moments: list[Tensor]) -> None:
        if self.path is None:
            return
        tensors = {
            "standing": torch.tensor([standing.step, standing.best_step, standing.best_score], dtype=torch.float64)
        }
        tensors |= _named(standing, weights, moments)
        content = safetensors.torch.save({name: value.detach().cpu().contiguous() for name, value in tensors.items()})
        with replacing(self.path) as temporary:
            temporary.write_bytes(hashlib.sha256(content).digest() + content)
        self._written = time.monotonic()

    def _read(self) -> bytes | None:
        if self.path is None or not self.path.exists():
            return None
        stored = self.path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
        warnings.warn(
            f"the checkpoint {self.path} is damaged, so this stage starts again", GaplessWarning, stacklevel=2
        )
        return None

    @torch.no_grad()
    def resume(self, standing: Standing, weights: list[nn.Parameter], moments: list[Tensor]) -> bool:
        """Only the first process of a job has a folder, so machines need share none."""
        if (content := from_first(self._read())) is None:
            return False
        tensors = safetensors.torch.load(content)
        step, best_step, standing.best_score = tensors["standing"].tolist()
        standing.step, standing.best_step = int(step), int(best_step)
        for name, value in _named(standing, weights, moments).items():
            value.copy_(tensors[name])
        log.info("resuming from step %d", standing.step)
        return True


def _named(standing: Standing, weights: list[nn.Parameter], moments: list[Tensor]) -> dict[str, Tensor]:
    return {str(index): value for index, value in enumerate([*weights, *standing.averaged, *standing.best, *moments])}
