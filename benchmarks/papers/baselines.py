"""The papers' baselines, trained by gapless's own loop and shaped so that `gapless.stress` can run them.

NeuralForecast's networks never see a mask, so each window is interpolated on its own, which reads nothing later.
"""

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional

from benchmarks.papers.multimodal import MBT, CroSSL
from gapless import damage
from gapless.linear import segments
from gapless.linear.forecast_history import Track
from gapless.table import Scaling, learn_schema, to_readings
from gapless.table.schema import DAY
from gapless.tasks.classifier import series_classes, whole_series
from gapless.tasks.labels import find_targets, label_values
from gapless.training.devices import seeded
from gapless.training.loop import Objective, Schedule, train

_ATTENTION = {"hidden_size": 32, "n_head": 4, "conv_hidden_size": 32, "dropout": 0.0, "encoder_layers": 1}
_RECURRENT = {"encoder_hidden_size": 32, "encoder_n_layers": 1, "decoder_hidden_size": 32}
_SIZES = {
    # Instance normalisation is off: it would hide the readings' level, which is most of what tells the state.
    "TSMixer": {"ff_dim": 64, "dropout": 0.0, "revin": False},
    "iTransformer": {"hidden_size": 32, "n_heads": 2, "d_ff": 64, "dropout": 0.0, "use_norm": False},
    "LSTM": _RECURRENT,
    "GRU": _RECURRENT,
    "VanillaTransformer": _ATTENTION,
    "Informer": _ATTENTION,
    "Autoformer": _ATTENTION,
    "FEDformer": {**_ATTENTION, "n_head": 8, "modes": 16},
}
_CALENDAR = ["day_sine", "day_cosine", "week_sine", "week_cosine"]


class Nixtla(nn.Module):
    """A NeuralForecast network, from `[batch, time, series]` to `[batch, lead, series]`."""

    def __init__(self, name, lookback, horizon, seed, **settings):
        from neuralforecast import models

        super().__init__()
        self.net = getattr(models, name)(horizon, lookback, random_seed=seed, **_SIZES[name], **settings)
        # The fused optimiser takes no complex weights, so FEDformer's are held as pairs of real ones.
        self.places = [
            (module, key)
            for module in self.net.modules()
            for key, weight in module.named_parameters(recurse=False)
            if weight.is_complex()
        ]
        self.pairs = nn.ParameterList(torch.view_as_real(getattr(*place).detach()) for place in self.places)
        for place in self.places:
            delattr(*place)

    def forward(self, values, calendar=None):
        for place, pair in zip(self.places, self.pairs, strict=True):
            setattr(*place, torch.view_as_complex(pair))
        return self.net({"insample_y": values, "futr_exog": calendar, "hist_exog": None, "stat_exog": None})


def one_step(name, window, channels, outputs, seed):
    """The network unchanged, with one linear layer on its output, which is made at least 64 wide."""
    leads = -(-64 // channels)
    net = Nixtla(name, window, leads, seed, n_series=channels)
    return nn.Sequential(net, nn.Flatten(), nn.Linear(leads * channels, outputs))


class _Lesson(Objective):
    def __init__(self, network, loss):
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, rng):
        return self.loss(rng)

    def validate(self):
        return float(self.loss(np.random.default_rng(0)))


def teach(network, loss, steps, seed, learning_rate, muon):
    """Train on `loss(rng)`, and keep the last weights."""
    train(_Lesson(network, loss), Schedule(steps, learning_rate, muon=muon, checks=1), seed=seed, device="cpu")


def interpolated(windows, scaling):
    """`[batch, time, channel]` in standard units, with straight lines across each window's gaps."""
    batch, steps, channels = windows.shape
    scaled = scaling.apply(windows).astype(np.float32).clip(-10, 10).reshape(-1, channels)
    return torch.from_numpy(segments.interpolate(scaled, np.arange(batch + 1) * steps).reshape(windows.shape))


@torch.no_grad()
def in_batches(run, count, size):
    return torch.cat([run(part) for part in np.array_split(np.arange(count), -(-count // size))])


class _Labeller:
    def __init__(self, name, data, steps, seed):
        self.name, self.steps, self.seed = name, steps, seed
        self.names, self.window, self.batch = data.targets, data.window, data.batch
        self.roles = {role: value for role, value in data.options.items() if role != "classes"}

    def _describe(self, frame, classes):
        self.schema = learn_schema(frame, besides=self.names, **self.roles)
        self.targets = find_targets(frame, self.names, classes)

    def _spoiled(self, windows, rng):
        harm = damage.Damage(widths=(round(11 * self.schema.patch**0.5),))
        return harm.apply(windows, rng, self.scaling.scale, self.schema.channel_of())


class OneStep(_Labeller):
    """TSMixer or iTransformer as an estimator of one class, or of numbers."""

    def fit(self, frame, classes):
        self._describe(frame, classes)
        readings, track = self._gridded(frame)
        labels = readings.on_grid(label_values(frame, self.targets))
        self.scaling, self.units = Scaling.fit(readings.values), Scaling.fit(labels)
        anchors = np.flatnonzero(~np.isnan(labels).any(axis=1))
        self.columns = self.targets.class_columns(self.names[0]) if classes else self.names
        with seeded(self.seed):
            name = self.name.partition(",")[0]
            self.network = one_step(name, self.window, len(self.schema.columns), len(self.columns), self.seed)

        def loss(rng):
            chosen = rng.choice(anchors, self.batch)
            windows = self._spoiled(track.cut(readings.values, chosen, np.arange(1 - self.window, 1)), rng)
            outputs = self._run(windows)
            if classes:
                return functional.cross_entropy(outputs, torch.tensor(labels[chosen, 0]).long())
            return functional.l1_loss(outputs, torch.tensor(self.units.apply(labels[chosen])).float())

        teach(self.network, loss, self.steps, self.seed, 6e-3, muon=True)
        return self

    def _run(self, windows):
        if "zeros" in self.name:  # in standard units
            windows = np.where(np.isnan(windows), self.scaling.center, windows)
        return self.network(interpolated(windows, self.scaling))

    def _gridded(self, frame):
        readings = to_readings(frame, self.schema, 96 * self.schema.patch)
        return readings, Track(readings.clock, readings.starts, self.schema.tick)

    def predict(self, frame):
        """An estimate at the end of each step, held until the next."""
        readings, track = self._gridded(frame)
        place = np.arange(len(readings.clock)) - track.limits[0]
        ends = np.flatnonzero(((place + 1) % self.schema.patch == 0) | (place == 0))

        def run(part):
            windows = track.cut(readings.values, ends[part], np.arange(1 - self.window, 1))
            return self._run(windows)

        outputs = in_batches(run, len(ends), 2 * self.batch)
        values = outputs.softmax(dim=1).numpy() if self.targets.classes else self.units.invert(outputs.numpy())
        return pd.DataFrame(values[np.searchsorted(ends, readings.slot_of_row, "right") - 1], columns=self.columns)


class WholeSeries(_Labeller):
    """TSMixer, MBT or CroSSL as a series classifier. The last two are given the mask."""

    def fit(self, frame):
        self._describe(frame, classes=True)
        series, _ = self._series(frame)
        classes = torch.tensor(series_classes(frame, self.schema, self.targets)).long()
        self.scaling = Scaling.fit(series.reshape(-1, series.shape[2]))
        self.columns = self.targets.class_columns(self.names[0])
        groups = ([name for channel in group for name in channel] for group in self.schema.groups.values())
        self.groups = [[self.schema.columns.index(name) for name in group] for group in groups]
        features, count = [2 * len(group) for group in self.groups], len(self.columns)
        with seeded(self.seed):
            self.network = {
                "TSMixer": lambda: one_step("TSMixer", self.window // 2, series.shape[2], count, self.seed),
                "MBT": lambda: MBT(features, self.window, 2 * self.schema.patch, count),
                "CroSSL": lambda: CroSSL(features, count, stride=3),
            }[self.name]()

        def draw(rng):
            chosen = rng.integers(len(series), size=self.batch)
            return self._inputs(self._spoiled(series[chosen], rng)), classes[chosen]

        def loss(rng):
            inputs, wanted = draw(rng)
            return functional.cross_entropy(self.network(inputs), wanted)

        pretext = self.steps // 2 * (self.name == "CroSSL")
        if pretext:
            teach(self.network, lambda rng: self.network.pretext_loss(draw(rng)[0]), pretext, self.seed, 1e-3, False)
        teach(self.network, loss, self.steps - pretext, self.seed, 3e-3, muon=not pretext)
        return self

    def _series(self, frame):
        values, starts, names = whole_series(frame, self.schema)
        track = Track(np.arange(len(values)), starts, 1)
        return track.cut(values, starts[:-1], np.arange(self.window)), names

    def _inputs(self, series):
        if self.name == "TSMixer":  # its time mixing is quadratic in the length
            return interpolated(series, self.scaling).unflatten(1, (-1, 2)).mean(dim=2)
        scaled = torch.tensor(self.scaling.apply(series)).float().clamp(-10, 10)
        return [torch.cat([scaled[..., g].nan_to_num(), scaled[..., g].isfinite().float()], -1) for g in self.groups]

    def predict(self, frame):
        series, names = self._series(frame)
        logits = in_batches(lambda part: self.network(self._inputs(series[part])), len(series), 32)
        return pd.DataFrame(logits.softmax(dim=1).numpy(), names.rename(self.schema.series), self.columns)


def forecast_network(name, lookback, horizon, seed):
    return Nixtla(name, lookback, horizon, seed, futr_exog_list=_CALENDAR)


class Univariate:
    """A NeuralForecast forecaster, shared by all channels. Like TCF it knows the calendar and centres each window."""

    def __init__(self, name, data, steps, batch, seed):
        self.data, self.schema = data, learn_schema(data.train, **data.options)
        readings = to_readings(data.train, self.schema)
        track, self.scaling = Track(readings.clock, readings.starts, self.schema.tick), Scaling.fit(readings.values)
        (first, last), slots = track.limits, np.arange(len(readings.clock))
        origins = np.flatnonzero((slots - first + 1 >= data.lookback) & (slots + data.horizon <= last))
        with seeded(seed):
            self.network = forecast_network(name, data.lookback, data.horizon, seed)
        scaled, unit = self.scaling.apply(readings.values), Scaling(*np.array([[0.0], [1.0], [0.0], [0.0]]))

        def loss(rng):
            chosen, channel = rng.choice(origins, batch), rng.integers(scaled.shape[1], size=batch)
            windows = scaled[chosen[:, None] + np.arange(1 - data.lookback, data.horizon + 1), channel[:, None], None]
            past, future = windows[:, : data.lookback], torch.tensor(windows[:, data.lookback :]).float()
            past = np.where(damage.sparsity(past.shape, rng.uniform(0, 0.8, (batch, 1, 1)), rng), np.nan, past)
            errors = self._forecast(interpolated(past, unit), readings.clock[chosen]) - future.nan_to_num()
            return errors[~future.isnan()].square().mean()

        teach(self.network, loss, steps, seed, 4e-3, muon=False)

    def _forecast(self, past, now):
        clock = now[:, None] + np.arange(1 - self.data.lookback, self.data.horizon + 1) * self.schema.tick
        angles = [2 * np.pi * (clock % period) / period for period in (DAY, 7 * DAY)]
        calendar = np.stack([wave(angle) for angle in angles for wave in (np.sin, np.cos)], axis=-1)
        level = past.mean(dim=1, keepdim=True)
        return self.network(past - level, torch.tensor(calendar).float()) + level

    def predict_windows(self, values, clock):
        batch, steps, channels = values.shape
        past = interpolated(values, self.scaling).transpose(1, 2).reshape(-1, steps, 1)
        now = clock[:, -1].repeat(channels)
        forecasts = in_batches(lambda part: self._forecast(past[part], now[part]), len(past), 64)
        return self.scaling.invert(forecasts.reshape(batch, channels, -1).transpose(1, 2).numpy())
