"""What the linear forecast and the networks read, for a batch of origins. Training and prediction share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapless.linear.forecast import Decomposed, LinearForecast, Outlook
from gapless.linear.forecast_drivers import waves
from gapless.linear.forecast_history import Track
from gapless.linear.segments import Array
from gapless.runtime.forecast_layout import Layout

_WIDEST_BASELINE = 32  # with more channels than this, TCF's context leaves out their baselines


@dataclass(frozen=True)
class Record:
    """Readings at the model's step and, for a model with a linear forecast, their decomposition by it."""

    layout: Layout
    values: Array  # [slot, column]
    track: Track
    linear: LinearForecast | None = None
    split: Decomposed | None = None

    @classmethod
    def of_windows(
        cls, layout: Layout, linear: LinearForecast | None, values: Array, future: Array, clock: Array, step: int
    ) -> tuple["Record", Array]:
        """Look-backs that know nothing of each other or of what came next, and their origins."""
        batch, length = clock.shape
        table = np.full((batch, length, values.shape[-1]), np.nan)
        table[:, : layout.lookback], table[:, layout.lookback :, layout.known] = values, future
        track = Track(clock.ravel(), np.arange(batch + 1) * length, step)
        split = None
        if linear is not None:
            split = linear.decompose_windows(layout.signals(values), layout.known_terms(values, future), track)
        record = cls(layout, table.reshape(batch * length, -1), track, linear, split)
        return record, track.starts[:-1] + layout.lookback - 1


@dataclass(frozen=True)
class Scene:
    """`hidden` marks further `[batch, time, signal]` cells that the networks may not see."""

    record: Record
    origins: Array
    leads: Array
    hidden: Array | None = None
    dated: bool = True  # if not, time counts from each origin

    def _cut(self, table: Array, offsets: Array) -> Array:
        return self.record.track.cut(table, self.origins, offsets)

    def _past(self, span: int | None = None) -> Array:
        return np.arange(1 - min(span or self.record.layout.lookback, self.record.layout.lookback), 1)

    @property
    def _linear(self) -> tuple[LinearForecast, Decomposed]:
        assert self.record.linear is not None and self.record.split is not None
        return self.record.linear, self.record.split

    def _hide(self, lookbacks: Array) -> Array:
        return lookbacks if self.hidden is None else np.where(self.hidden, np.float32(np.nan), lookbacks)

    @cached_property
    def _filled_lookbacks(self) -> Array:
        return self._cut(self._linear[1].filled, self._past())

    @cached_property
    def _sparse_lookbacks(self) -> Array:
        return self._hide(self._cut(self._linear[1].rest, self._past()))

    @cached_property
    def filled(self) -> Outlook:
        linear, split = self._linear
        return linear.outlook(split, self.origins, self.leads, self._filled_lookbacks)

    @cached_property
    def sparse(self) -> Outlook:
        if np.array_equal(np.isnan(self._sparse_lookbacks), np.isnan(self._filled_lookbacks)):
            return self.filled
        linear, split = self._linear
        return linear.outlook(split, self.origins, self.leads, self._sparse_lookbacks)

    @cached_property
    def rest(self) -> Array:
        """The linear forecast, `[batch, target, lead]`, to which the corrections add."""
        return self._linear[0].rest_ahead(self.filled)

    @cached_property
    def unfilled_rest(self) -> Array:
        """The same map on the readings alone: a second opinion that owes nothing to the prior's filling."""
        return self.rest if self.sparse is self.filled else self._linear[0].rest_ahead(self.sparse)

    def corrected(self, corrections: Mapping[str, Array], shares: Mapping[str, float]) -> Array:
        """The `[batch, lead, target]` forecast of the signals."""
        rest = self.rest + sum(shares[name] * correction for name, correction in corrections.items())
        return self._linear[0].restore(self.filled, rest)

    @cached_property
    def _context(self) -> Array | None:
        layout, values = self.record.layout, self.record.values
        if not layout.known and not any(layout.levels):
            return None
        future = self._cut(values, self.leads)[..., layout.known]
        return layout.context(self._cut(values, self._past()), future, len(self.leads))

    def tcf_inputs(self, span: int | None) -> dict[str, Array]:
        """The networks read only real readings, never the prior's values, which in training know what came next."""
        past, track = self._past(span), self.record.track
        offsets = np.append(past, self.leads)
        context = [] if self._context is None else [self._context[:, -len(offsets) :]]
        if self.record.split is None:
            values = self._hide(self.record.layout.signals(self._cut(self.record.values, self._past())))
        else:
            values = np.clip(self._sparse_lookbacks[:, -len(past) :] - self.sparse.level[:, None], -5, 5)
            if values.shape[-1] <= _WIDEST_BASELINE:
                baseline = self.record.split.baseline[track.locate(self.origins, offsets)[0]]
                context.append(np.clip(baseline, -5, 5))
        clock = track.times(self.origins, offsets) - (0 if self.dated else track.clock[self.origins, None])
        inputs = {"values": values[:, -len(past) :], "times": clock / track.step}
        return inputs | ({"context": np.concatenate(context, -1)} if context else {})

    def gate_inputs(self) -> dict[str, Array]:
        view, track, horizon = self.sparse, self.record.track, self.record.layout.horizon
        summary, rest = view.summary, self.unfilled_rest
        now = view.baseline[..., :1] + view.unit * (summary.base + summary.levels[..., :1])
        then = view.baseline[..., 1:] + view.unit * rest
        rise = 0.1 * (view.baseline[..., 1:] - view.baseline[..., :1]) / view.unit
        clock = track.times(self.origins, self.leads)
        leads = self.leads.astype(np.float32)
        distance = np.stack(
            [leads / horizon, np.log(leads) / np.log(horizon + 1), 3 / (2 + leads), 12 / (11 + leads)], -1
        )
        calendar = [np.broadcast_to(2 * distance.astype(np.float32) - 1, (*clock.shape, 4))]
        calendar += [waves(clock, period * track.step, 1) for period in self._linear[0].prior.profiles]
        calendar += [] if self._context is None else [self._context[:, -len(leads) :]]
        return {
            "levels": summary.levels,
            "shapes": np.concatenate([view.ahead, (rest - summary.base)[..., None], rise[..., None]], -1),
            "swing": summary.swing[..., 1:] + 0.05,
            "state": np.concatenate([summary.seen, np.log(summary.swing[..., :1] / summary.swing[..., 1:]), now], -1),
            "state_ahead": np.concatenate([summary.shapes_seen, then[..., None]], -1),
            "partners": np.concatenate([view.partners, now], -1),
            "calendar": np.concatenate(calendar, -1),
        }
