"""Running a series classifier's graph."""

import numpy as np

from gapless.errors import GaplessError
from gapless.records import restore
from gapless.runtime.modelfile import ModelFile
from gapless.runtime.session import open_session
from gapless.runtime.targets import Targets
from gapless.threads import side_by_side

LONGEST_ATTENDED = 8192  # steps; a Transformer holds a step x step mask
_CELLS = 100_000


class ClassificationEngine:
    """The graph maps `values [batch, step, patch * channel]` to `probabilities [batch, class]`."""

    def __init__(self, model: ModelFile) -> None:
        self.schema = model.schema
        self.targets = restore(Targets, model.facts["targets"])
        [self.labels] = self.targets.classes.values()
        self._attends = model.facts["config"]["backbone"] == "transformer"
        self._session = open_session(model.graphs["classifier"])

    def classify(self, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """`[series, class]` probabilities for series laid end to end. Those of equal length run together."""
        patch, channels = self.schema.patch, values.shape[1]
        steps = -(-np.diff(starts) // patch)
        if self._attends and steps.max() > LONGEST_ATTENDED:
            raise GaplessError(
                f"a series has {steps.max():,} steps, over the limit of {LONGEST_ATTENDED:,}; fit with a coarser step"
            )
        probabilities = np.empty((len(steps), len(self.labels)))
        order = np.argsort(steps, kind="stable")
        batches = []
        for alike in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
            calls = -(-len(alike) * int(steps[alike[0]]) * (patch * channels + 32) // _CELLS)
            batches += np.array_split(alike, min(calls, len(alike)))

        def run(batch: np.ndarray) -> None:
            count = steps[batch[0]]
            slots, stops = starts[batch, None] + np.arange(count * patch), starts[batch + 1, None]
            chunk = np.where((slots < stops)[..., None], values[np.minimum(slots, stops - 1)], np.nan)
            [probabilities[batch]] = self._session.run(None, {"values": chunk.reshape(len(batch), count, -1)})

        list(side_by_side(run, batches))
        return probabilities
