"""Checkpoints, so that a killed fit resumes where it stood."""

import hashlib
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from gapless.atomic import replacing

log = logging.getLogger("gapless")


@dataclass
class Standing:
    """How far a run has come."""

    averaged: list[Tensor]
    best: list[Tensor]
    step: int = 0
    best_step: int = 0
    best_score: float = math.inf


class Checkpoint:
    """One file in `folder`, named after the starting weights, data and settings, so that no other fit resumes it."""

    def __init__(self, folder: str | None, objective: nn.Module, settings: object) -> None:
        self.path = None
        if folder is not None:
            digest = hashlib.sha256(repr((settings, objective)).encode())
            for tensor in (*objective.parameters(), *objective.buffers()):
                digest.update(tensor.detach().cpu().contiguous().numpy().tobytes())
            Path(folder).mkdir(parents=True, exist_ok=True)
            self.path = Path(folder) / f"{digest.hexdigest()[:24]}.safetensors"

    def write(self, standing: Standing, weights: list[nn.Parameter], optimizers: list[Optimizer]) -> None:
        if self.path is None:
            return
        tensors = {
            "standing": torch.tensor([standing.step, standing.best_step, standing.best_score], dtype=torch.float64)
        }
        for kind, values in (("live", weights), ("averaged", standing.averaged), ("best", standing.best)):
            tensors |= {f"{kind}/{index}": value for index, value in enumerate(values)}
        for optimizer in optimizers:
            for index, moments in optimizer.state_dict()["state"].items():
                tensors |= {f"{type(optimizer).__name__}/{index}/{name}": value for name, value in moments.items()}
        with replacing(self.path) as temporary:
            temporary.write_bytes(
                safetensors.torch.save({name: t.detach().contiguous() for name, t in tensors.items()})
            )

    @torch.no_grad()
    def resume(self, standing: Standing, weights: list[nn.Parameter], optimizers: list[Optimizer]) -> bool:
        if self.path is None or not self.path.exists():
            return False
        tensors = safetensors.torch.load(self.path.read_bytes())
        step, best_step, standing.best_score = tensors["standing"].tolist()
        standing.step, standing.best_step = int(step), int(best_step)
        for kind, values in (("live", weights), ("averaged", standing.averaged), ("best", standing.best)):
            for index, value in enumerate(values):
                value.copy_(tensors[f"{kind}/{index}"])
        for optimizer in optimizers:
            state = optimizer.state_dict()
            for key in (key for key in tensors if key.startswith(f"{type(optimizer).__name__}/")):
                _, number, name = key.split("/")
                state["state"].setdefault(int(number), {})[name] = tensors[key].clone()
            optimizer.load_state_dict(state)
        log.info("resuming from step %d", standing.step)
        return True

    def remove(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)
