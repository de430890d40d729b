"""The linear forecast: drivers and the prior's profiles, plus a ridge map on the look-back that the prior filled."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gapless.linear import segments
from gapless.linear.forecast_dates import blank_almanac, fit_almanac, recall
from gapless.linear.forecast_drivers import Drivers, fit_drivers
from gapless.linear.forecast_history import Folds, Track, thinned
from gapless.linear.forecast_ridge import Bands, Evidence
from gapless.linear.forecast_summary import Summariser, Summary
from gapless.linear.prior import Prior, fit_prior
from gapless.linear.segments import Array
from gapless.table.scaling import Scaling

ITERATIONS = 12  # of the prior's solver, for one look-back
MOST_PARTNERS = 7
_FIT_ROWS = 100_000  # origins times targets
_BATCH_CELLS = 1 << 19
_ARRAYS = ("targets", "almanac", "partners", "wander", "weights")


@dataclass(frozen=True)
class Decomposed:
    """A record as `baseline + unit * rest`. Arrays are float32 `[slot, channel]`, in the prior's standard units."""

    track: Track
    rest: Array  # NaN where nothing was read
    filled: Array  # `rest` with the prior's values in the gaps
    baseline: Array  # drivers and profiles
    unit: Array  # the scale of each segment
    parts: Array  # [slot, channel, kind] of the drivers
    hints: Array  # [slot, target, n] from the almanac


@dataclass(frozen=True)
class Outlook:
    """One batch of origins and leads, with all that a forecast is made from. Arrays start with `[batch, target]`."""

    summary: Summary
    steady: Array  # [n] features that are the same at every lead
    ahead: Array  # [lead, n] features that are not
    partners: Array  # [n] features of other channels
    unit: Array  # [1]
    baseline: Array  # [1 + lead], the origin first
    level: Array  # [batch, channel]: the slowest level of every channel, target or not
    leads: Array


@dataclass(frozen=True)
class LinearForecast:
    prior: Prior
    drivers: Drivers
    lookback: int
    horizon: int
    targets: Array  # channels
    almanac: Array  # [date and hour, target, n]
    partners: Array  # [target, n] the channels that each one listens to
    wander: Array = field(default_factory=lambda: np.empty(0))  # [target, 1] how far the slowest level usually strays
    weights: Array = field(default_factory=lambda: np.empty(0))  # [target, band, feature]

    @cached_property
    def summarise(self) -> Summariser:
        return Summariser(self.lookback, self.prior.periods)

    @cached_property
    def bands(self) -> Bands:
        return Bands(self.horizon)

    @cached_property
    def _read(self) -> tuple[Array, Array, Array]:
        """The channels that any forecast reads, and the targets' and partners' places among them."""
        used = np.union1d(self.targets, self.partners)
        return used, np.searchsorted(used, self.targets), np.searchsorted(used, self.partners)

    def decompose(self, signals: Array, parts: Array, track: Track, live: Array, iterations: int) -> Decomposed:
        """Split a record. The prior fills only the `live` slots, of which each segment must have one."""
        prior, starts = self.prior, track.starts
        standard = prior.standardise(signals - parts.sum(-1))
        live_starts = np.append(0, np.cumsum(live))[starts]
        filled, unit = standard.copy(), np.ones_like(standard)
        if prior.per_segment or np.isnan(standard[live]).any():
            solution = prior.solve(standard[live], live_starts, track.clock[live], iterations)
            filled[live], unit = solution.standard, segments.spread(solution.unit[live_starts[:-1]], starts)
        profile, parts = prior.seasonal(track.clock), parts / prior.scale[:, None].astype(np.float32)
        baseline = profile * unit + parts.sum(-1)
        hints = recall(self.almanac, track.clock)
        return Decomposed(track, standard / unit - profile, filled / unit - profile, baseline, unit, parts, hints)

    def decompose_record(self, signals: Array, known: Array, track: Track) -> Decomposed:
        """A whole record, filled with hindsight."""
        parts = self.drivers.parts(track.clock, segments.interpolate(known, track.starts), signals.shape[1])
        return self.decompose(signals, parts, track, np.ones(len(signals), bool), ITERATIONS)

    def decompose_windows(self, signals: Array, known: Array, track: Track) -> Decomposed:
        """Look-backs `[batch, lookback, channel]`, each filled from itself alone.

        `known` and each segment of `track` run on through the horizon.
        """
        batch, _, channels = signals.shape
        padded = np.full((batch, self.lookback + self.horizon, channels), np.nan, np.float32)
        padded[:, : self.lookback] = signals
        live = np.logical_or.accumulate(~np.isnan(padded).all(-1), 1)  # the time before a history is not invented
        live[:, self.lookback - 1], live[:, self.lookback :] = True, False
        known = known.reshape(len(track.clock), -1)
        known = segments.interpolate(known, track.starts) if known.size else known
        parts = self.drivers.parts(track.clock, known, channels)
        return self.decompose(padded.reshape(-1, channels), parts, track, live.ravel(), ITERATIONS)

    def outlook(self, record: Decomposed, origins: Array, leads: Array, lookbacks: Array) -> Outlook:
        used, targets, partners = self._read
        whole = self.summarise(np.ascontiguousarray(lookbacks.transpose(0, 2, 1)[:, used]), leads)
        summary = Summary(*(part[:, targets] for part in vars(whole).values()))
        slots = record.track.locate(origins, np.append(0, leads))[0]
        unit = record.unit[origins][:, self.targets, None]
        baseline = record.baseline[slots][:, :, self.targets].transpose(0, 2, 1)
        parts = record.parts[slots][:, :, self.targets].transpose(0, 2, 1, 3) / unit[..., None]
        hints = record.hints[slots].transpose(0, 2, 1, 3)
        # A level far outside those of training is a new regime, which nothing will pull back.
        astray = summary.base * unit / (1 + np.square(np.square(np.clip(summary.base * unit / self.wander, -99, 99))))
        steady = [np.ones_like(unit), np.clip(astray, -4, 4), summary.levels, parts[:, :, 0] * 0.3, hints[:, :, 0]]
        ahead = [summary.shapes, parts[:, :, 1:] - parts[:, :, :1], hints[:, :, 1:]]
        scales = [scale for scale in (0, 2, 4, 6) if scale < self.summarise.scales - 1]
        others = np.clip(whole.levels[..., scales], -5, 5)[:, partners].reshape(*unit.shape[:2], -1)
        level = np.zeros((len(origins), record.rest.shape[1]), np.float32)
        level[:, used] = whole.base[..., 0]
        return Outlook(
            summary, np.concatenate(steady, -1), np.concatenate(ahead, -1), others, unit, baseline, level, leads
        )

    def rest_ahead(self, outlook: Outlook) -> Array:
        """The forecast of `rest`, as `[batch, target, lead]`."""
        steady, varying = outlook.steady.shape[-1], outlook.ahead.shape[-1]
        weights = self.bands.blend(outlook.leads) @ self.weights
        fixed = np.concatenate([outlook.steady, outlook.partners], -1).transpose(1, 0, 2)
        by_lead = fixed @ np.delete(weights, slice(steady, steady + varying), -1).transpose(0, 2, 1)
        # Not einsum: where `varying` is 0, it reads past the empty array (NumPy 2.4).
        moving = np.vecdot(outlook.ahead, weights[..., steady : steady + varying])
        return outlook.summary.base + by_lead.transpose(1, 0, 2) + moving

    def restore(self, outlook: Outlook, rest: Array) -> Array:
        """`[batch, target, lead]` of `rest` as `[batch, lead, target]` signals."""
        standard = (outlook.baseline[..., 1:] + outlook.unit * rest).transpose(0, 2, 1)
        return standard * self.prior.scale[self.targets] + self.prior.centre[self.targets]

    def gather(self, record: Decomposed, folds: Folds, seed: int) -> Evidence:
        """What a record filled with hindsight says about the weights. Only real readings count as truth."""
        rng, truth = np.random.default_rng(seed), record.rest[:, self.targets]
        origins = folds.origins(~np.isnan(truth).all(1))
        most = max(_FIT_ROWS // len(self.targets), 1500)
        origins = np.repeat(thinned(origins, most), np.clip(4000 // len(origins), 1, 16))
        batches = max(len(origins) * self.lookback * len(self._read[0]) // _BATCH_CELLS, min(len(origins), 48))
        evidence = None
        # Batches overlap in time, so that each stretch of the record meets many leads.
        for stretch in np.array_split(origins, -(-batches // 8)):
            for first, leads in enumerate(self.bands.draw(rng, 8)[: len(stretch)]):
                batch = stretch[first::8]
                lookbacks = record.track.cut(record.filled, batch, np.arange(1 - self.lookback, 1))
                view = self.outlook(record, batch, leads, lookbacks)
                steady, partners = (np.repeat(x[:, :, None], len(leads), 2) for x in (view.steady, view.partners))
                features = np.concatenate([steady, view.ahead, partners], -1)
                evidence = evidence or Evidence(len(self.targets), len(leads), features.shape[-1], partners.shape[-1])
                wanted = record.track.cut(truth, batch, leads).transpose(0, 2, 1) - view.summary.base
                weight = view.unit / (view.summary.swing[..., 1:] + 0.3)
                evidence.add(features, wanted, weight, folds.of_slot[record.track.locate(batch, leads)[0]])
        assert evidence is not None
        return evidence

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        plain, arrays = self.prior.state()
        arrays |= {f"driver.{kind}": weights for kind, weights in self.drivers.weights.items()}
        arrays |= {name: getattr(self, name) for name in _ARRAYS}
        return {"prior": plain, "lookback": self.lookback, "horizon": self.horizon}, arrays

    @classmethod
    def from_state(cls, plain: dict[str, Any], arrays: dict[str, Array]) -> "LinearForecast":
        drivers = {name.removeprefix("driver."): arrays[name] for name in arrays if name.startswith("driver.")}
        shape = {name: arrays[name] for name in _ARRAYS}
        return cls(
            Prior.from_state(plain["prior"], arrays), Drivers(drivers), plain["lookback"], plain["horizon"], **shape
        )


def prepare_linear(
    signals: Array, known: Array, track: Track, targets: Array, lookback: int, horizon: int, kind: str, seed: int
) -> tuple[LinearForecast, Decomposed]:
    """All of a linear forecast but its weights, and the record as it sees it. `kind` is the schema's `time_kind`."""
    known = segments.interpolate(known, track.starts)
    drivers, parts = fit_drivers(signals, known, track, kind == "date", horizon)
    # A channel that mostly rests at one value, as rain does, would be scaled by the drivers' ripple alone.
    rest = signals - parts.sum(-1)
    resting = Scaling.fit(rest).scale < 0.3 * np.nan_to_num(np.nanstd(rest, 0))
    drivers, parts[:, resting] = Drivers({kind: w * ~resting for kind, w in drivers.weights.items()}), 0
    tick = None if kind == "none" else track.step
    wide = signals.shape[1] > 32
    prior = fit_prior(signals - parts.sum(-1), track.starts, track.clock, tick, seed, bend=False, light=wide)
    model = LinearForecast(prior, drivers, lookback, horizon, targets, blank_almanac(len(targets)), np.empty(0))
    record = model.decompose(signals, parts, track, np.ones(len(signals), bool), 2 * ITERATIONS)
    slow = segments.moving_mean((record.filled * record.unit)[:, targets], track.starts, lookback)
    wander = 2.5 * np.sqrt(np.square(slow).mean(0))[:, None] + 0.05
    almanac, hints = fit_almanac(record.filled[:, targets], track, kind == "date")
    partners = _choose_partners(record, targets, horizon)
    return replace(model, almanac=almanac, partners=partners, wander=wander), replace(record, hints=hints)


def _choose_partners(record: Decomposed, targets: Array, horizon: int) -> Array:
    """For each target, the channels whose present says most about what its own present leaves unexplained."""
    track, channels = record.track, record.rest.shape[1]
    strength = np.zeros((len(targets), channels))
    if channels > MOST_PARTNERS + 1:
        slow = segments.moving_mean(record.filled, track.starts, 8 * horizon + 64)
        quick, origins = np.clip(record.filled - slow, -5, 5), thinned(np.arange(len(slow)), 8000)
        now = quick[origins] / (np.linalg.norm(quick[origins], axis=0) + 1e-9)
        for lead in {1, horizon // 8 + 1, horizon // 2 + 1}:
            later = track.cut(quick, origins, np.array([lead]), 0)[:, 0, targets]
            left = later - now[:, targets] * np.sum(later * now[:, targets], 0)
            strength += np.square((left / (np.linalg.norm(left, axis=0) + 1e-9)).T @ now)
    strength[np.arange(len(targets)), targets] = -1
    return np.sort(np.argsort(-strength, 1, kind="stable")[:, : min(MOST_PARTNERS, channels - 1)], 1)
