"""An estimator's batches, loss and validation."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gapless.config import EstimatorConfig
from gapless.nn.estimation import Beliefs, EstimationNetwork
from gapless.nn.intake import per_step
from gapless.runtime.targets import Targets
from gapless.table.readings import Readings
from gapless.table.schema import SECOND
from gapless.training.calibration import COVERAGE
from gapless.training.loop import Objective
from gapless.training.spoiling import Spoiler

_COUNT_WEIGHT = 0.05  # of the expected count's squared error (SHIE-RCFT, equation 13)
_FAULT_SIZE = 0.25  # scales from the truth at which a reading counts as faulty
_BATCH_CELLS = 400_000
_CHECK_CELLS = 1_500_000


class EstimationObjective(Objective):
    """Windows drawn round labelled slots. A window never crosses a segment's ends: beyond them it is empty."""

    network: EstimationNetwork
    scaled: Tensor  # [slot + 1, column]; the last row of these three is the empty one
    labels: Tensor  # scaled numbers, then class codes
    seconds: Tensor

    def __init__(
        self,
        network: EstimationNetwork,
        readings: Readings,
        labels: np.ndarray,
        held: np.ndarray,
        targets: Targets,
        config: EstimatorConfig,
        seed: int,
    ) -> None:
        super().__init__()
        self.network, self.patch, self.numbers = network, network.patch, len(targets.numbers)
        width = self.patch * readings.values.shape[1]
        longest = int(np.diff(readings.starts).max()) // self.patch
        # Wide tables get short windows, so that a batch still holds many different ones.
        self.length = min(config.window if width <= 160 or not config.memory else config.window // 2, max(longest, 1))
        self.lead = min(16, longest) if config.memory and self.patch == 1 else 0
        self.batch = int(
            np.clip(_BATCH_CELLS // ((self.lead + self.length) * width), min(4, config.batch), config.batch)
        )
        self.spoil = Spoiler(network.intake, config.damage, (self.lead + self.length) * self.patch, seed)
        self.counts = [_count_values(labels) for labels in targets.classes.values()]
        self.starts, self.held = readings.starts, np.append(held, False)

        scaled_labels = torch.tensor(labels)
        scaled_labels[:, : self.numbers] -= network.center
        scaled_labels[:, : self.numbers] /= torch.where(network.unit > 0, network.unit, 1)
        scaled = torch.cat(
            [network.intake.scale(torch.from_numpy(part)) for part in np.array_split(readings.values, 16)]
        )
        for name, data in (
            ("scaled", scaled),
            ("labels", scaled_labels.float()),
            ("seconds", torch.tensor(readings.clock / SECOND)),
        ):
            self.register_buffer(name, torch.cat([data, data[:1] * torch.nan]), persistent=False)
        self.labelled = ~np.isnan(labels).all(axis=1)
        self.learn_from(self.labelled & ~held)
        self.checked = self._checked_windows(width + labels.shape[1])

    def learn_from(self, slots: np.ndarray, recency: float = 0.0) -> None:
        """Train on these slots' labels, drawing the latest `exp(recency)` times as often as the earliest."""
        self.learnable, self.anchors = np.append(slots, False), np.flatnonzero(slots)
        seconds = self.seconds.cpu().numpy()[self.anchors]
        weights = np.exp(recency * (seconds - seconds.min()) / max(np.ptp(seconds), 1e-9))
        self.cumulative = np.cumsum(weights) / weights.sum()

    def _window(self, anchors: np.ndarray, before: np.ndarray, steps: int) -> np.ndarray:
        """Slots `[window, tick]` such that each anchor ends the window's step number `before`."""
        segment = np.searchsorted(self.starts, anchors, side="right")[:, None]
        slots = (anchors + 1 - (before + 1) * self.patch)[:, None] + np.arange(steps * self.patch)
        return np.where((slots >= self.starts[segment - 1]) & (slots < self.starts[segment]), slots, len(self.held) - 1)

    def _believe(self, slots: np.ndarray, given: Tensor, wanted: np.ndarray, lead: int) -> tuple[Beliefs, Tensor]:
        """The beliefs for windows of readings, and their labels where the slot is `wanted`."""
        ends = slots[:, self.patch - 1 :: self.patch]
        seconds = self.seconds[torch.tensor(ends)]
        if self.training:
            seconds[::8] = torch.nan  # a stream need not be told the time
        beliefs, _ = self.network.believe(given.unflatten(1, (-1, self.patch)), seconds, lead=lead)
        return beliefs, self.labels[torch.tensor(np.where(wanted[ends], ends, -1)[:, lead:])]

    def forward(self, rng: np.random.Generator) -> Tensor:
        anchors = self.anchors[np.searchsorted(self.cumulative[:-1], rng.random(self.batch))]
        slots = self._window(anchors, self.lead + rng.integers(self.length, size=self.batch), self.lead + self.length)
        clean = self.scaled[torch.tensor(slots)]
        given = self.spoil(clean, rng)
        beliefs, labels = self._believe(slots, given, self.learnable, self.lead)
        loss = self._target_loss(beliefs, labels)
        if self.numbers:
            miss = (beliefs.value.detach() - labels[..., : self.numbers]).abs() - beliefs.spread
            loss = loss + _mean_of_known(miss, lambda miss: torch.maximum(COVERAGE * miss, (COVERAGE - 1) * miss))
        if self.network.trunk.trust is not None or self.network.repair is not None:
            loss = loss + self._input_loss(
                beliefs, clean[:, self.lead * self.patch :], given[:, self.lead * self.patch :]
            )
        return loss

    def _target_loss(self, beliefs: Beliefs, labels: Tensor) -> Tensor:
        losses = []
        if self.numbers:
            losses.append(_mean_of_known(beliefs.value - labels[..., : self.numbers], torch.abs) * min(self.numbers, 4))
        for logits, codes, counts in zip(
            beliefs.logits, labels[..., self.numbers :].unbind(-1), self.counts, strict=True
        ):
            known, codes = ~codes.isnan(), codes.nan_to_num().long()
            loss = functional.cross_entropy(logits.transpose(1, 2), codes, reduction="none")
            if counts:
                count = logits.new_tensor(counts)
                loss = loss + _COUNT_WEIGHT * (logits.softmax(dim=-1) @ count - count[codes]).square()
            losses.append((loss * known).sum() / known.sum().clamp(min=1))
        return torch.stack(losses).sum() / (min(self.numbers, 4) + len(self.counts))

    def _input_loss(self, beliefs: Beliefs, clean: Tensor, given: Tensor) -> Tensor:
        """Recovering the undamaged readings teaches the network which ones to trust."""
        truth, known = per_step(*self.network.intake(clean.unflatten(1, (-1, self.patch))))
        loss = ((beliefs.blended - truth).abs() * known).sum() / known.sum().clamp(min=1)
        if self.network.repair is None:
            return loss
        reading, present = self.network.intake(given)
        faulty = ((reading - truth).abs() > _FAULT_SIZE).float()
        verdicts = functional.binary_cross_entropy_with_logits(beliefs.fault.float(), faulty, reduction="none")
        return 4 * (loss + (verdicts * (known & present)).mean())

    def _checked_windows(self, width: int) -> np.ndarray:
        """Long windows whose last parts tile the held-out slots, or a spread of them where those are many."""
        held = np.flatnonzero(self.held)
        scored = min(2 * self.length, max(1, len(held) // self.patch))
        segment = np.searchsorted(self.starts, held, side="right")
        tile = (held - self.starts[segment - 1]) // (scored * self.patch)
        lasts = held[np.append((np.diff(segment) != 0) | (np.diff(tile) != 0), True)]
        steps = self.lead + self.length + scored
        most = int(np.clip(_CHECK_CELLS // (steps * width), 4, 96))
        lasts = lasts[np.unique(np.linspace(0, len(lasts) - 1, most).astype(int))]
        return self._window(lasts, np.full(len(lasts), steps - 1), steps)

    def held_out(self, damaged: bool) -> tuple[Beliefs, Tensor]:
        """Beliefs and labels for the held-out slots, as recorded or under the same damage each time."""
        given = self.scaled[torch.tensor(self.checked)]
        if damaged:
            given = self.spoil(given, np.random.default_rng(0))
        beliefs, labels = self._believe(self.checked, given, self.held, 0)
        labels[:, : self.lead + self.length] = torch.nan
        return beliefs, labels

    def validate(self) -> float:
        return float(self._target_loss(*self.held_out(damaged=True)))


def _count_values(labels: list[object]) -> list[float]:
    """The labels as numbers where they count something (0, 1, 2, ...); otherwise nothing."""
    return (
        [float(count) for count in range(len(labels))] if len(labels) > 2 and labels == list(range(len(labels))) else []
    )


def _mean_of_known(difference: Tensor, penalty: Callable[[Tensor], Tensor]) -> Tensor:
    known = ~difference.isnan()
    return penalty(torch.where(known, difference, 0.0)).sum() / known.sum().clamp(min=1)
