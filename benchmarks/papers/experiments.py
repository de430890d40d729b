"""The tables' cells. A cell trains one model with one seed, and returns its figures."""

import time
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch

import gapless
from benchmarks.papers import baselines, data
from gapless.damage import Damage, bursts

# Optimiser steps for every model of a table, before --budget multiplies them.
STEPS = {"room": 200, "grid": 150, "activity": 200, "cognition": 80, "joint": 150, "forecast": 200}
FORECAST_BATCH = 16
TRIALS = 2

_PARTS = {"plain": (False, False), "SHIE": (True, False), "RCFT": (False, True), "SHIE+RCFT": (True, True)}
VARIANTS = {
    f"{name} {label}": {"backbone": backbone, "shie": shie, "rcft": rcft}
    for backbone, name in (("lstm", "LSTM"), ("transformer", "Transformer"))
    for label, (shie, rcft) in _PARTS.items()
}
SCALED = {f"SHIE width {width}": {"sub_width": width} for width in (2, 32)}
SCALED |= {f"RCFT depth {layers}": {"layers": layers} for layers in (1, 4)}
# Whether the paper's parts add anything to the default network, which reads each sensor's last good value.
AUTOS = {"auto": {}, "auto+SHIE": {"shie": True}, "auto+RCFT": {"rcft": True, "width": 24, "layers": 2}}
ONE_STEP = ("TSMixer", "iTransformer", "TSMixer, zeros in gaps")
ABLATIONS = {
    "TCF": {},
    "TCF without sparse-aware embedding": {"sparse_embedding": False},
    "TCF without fusion attention": {"branches": ()},
    "TCF without dilated encoder": {"dilations": ()},
    "TCF without hybrid filling": {"filling": False},
}
FORECASTERS = ("FEDformer", "VanillaTransformer", "Informer", "Autoformer", "LSTM", "GRU")
LENGTHS = (256, 512, 1024, 2048)

_ONLY = {"corruption": (), "high": (), "dead": False}
_PAPER_SWEEP = gapless.Sweep((0.05, 0.25, 0.5, 0.75), outage=(), background=Damage(), **_ONLY)
_SPARSE_SWEEP = gapless.Sweep((0.2, 0.4, 0.6, 0.8), outage=(12, 24, 48, 96), outage_rate=0.6, **_ONLY)


@cache
def _load(name, folder):
    return getattr(data, name)(folder)


def _figures(report, model="model"):
    """The mean over the trials, as {"scenario metric": {level: value}}."""
    trials = report.trials.query("model == @model and metric not in ('unanswered', 'coverage')")
    means = trials.groupby(["scenario", "metric", "level"])["value"].mean()
    figures = {}
    for (scenario, metric, level), value in means.items():
        figures.setdefault(f"{scenario} {metric}", {})[f"{level:g}"] = float(f"{value:.4g}")
    return figures


def _timed(fit):
    start = time.process_time()
    return fit(), round(time.process_time() - start, 1)


def _config(model, steps, damage):
    if model in AUTOS:
        return gapless.EstimatorConfig(steps=steps, damage=damage, **AUTOS[model])
    return gapless.EstimatorConfig.paper(steps=steps, damage=damage, **{**VARIANTS, **SCALED}[model])


def estimation(name, model, folder, steps, seed):
    case = _load(name, folder)
    task = partial(gapless.Estimator, case.targets, **case.options)
    if model in ONE_STEP:
        fit = partial(baselines.OneStep(model, case, steps, seed).fit, case.train, "classes" in case.options)
    else:
        fit = partial(task(method=_config(model, steps, Damage()), seed=seed).fit, case.train)
    fitted, seconds = _timed(fit)
    settings = {"task": task(), "sweep": _PAPER_SWEEP, "trials": TRIALS, "seed": seed, "allow_trained": True}
    return {"seconds": seconds, **_figures(gapless.stress({"model": fitted}, case.test, **settings, **case.scoring))}


def classification(name, model, folder, steps, seed):
    case = _load(name, folder)
    task = partial(gapless.SeriesClassifier, case.targets[0], **case.options)
    if model in ("TSMixer", "MBT", "CroSSL"):
        learner = baselines.WholeSeries(model, case, steps, seed)
    else:
        learner = task(method=replace(_config(model, steps, Damage()), causal=False), seed=seed)
    settings = {"task": task(), "sweep": _PAPER_SWEEP, "trials": TRIALS, "seed": seed, **case.scoring}
    report, seconds = _timed(lambda: gapless.stress({"model": learner}, case.test, **settings))
    return {"seconds": seconds, **_figures(report)}


def joint(model, folder, steps, seed):
    """Table 2's imputation and prediction at once, trained and tested with 40% missing."""
    case = _load("room", folder)
    method = _config(model, steps, Damage(missing=0.4))
    task = gapless.Estimator(case.targets, repair=True, method=method, seed=seed, **case.options)
    fitted, seconds = _timed(partial(task.fit, case.train))
    sensors = fitted.schema_.sensors
    truth = case.test[sensors].to_numpy(float)
    given = np.where(bursts(truth.shape, 0.4, seed), np.nan, Damage(missing=0.0).apply(truth, [seed, 1]))
    answers = fitted.predict(case.test.assign(**dict(zip(sensors, given.T, strict=True))))
    misses = np.abs(answers[[f"{name}_clean" for name in sensors]].to_numpy() - truth)[np.isnan(given)]
    wrong = (answers["people"] != case.test["people"]).mean()
    return {"seconds": seconds, "joint": {"imputation MAE": round(misses.mean(), 3), "error rate": round(wrong, 4)}}


def forecasting(name, model, folder, steps, seed):
    case = _load(name, folder)
    task = partial(gapless.Forecaster, case.horizon, lookback=case.lookback, **case.options)
    if model in FORECASTERS:
        fitted, seconds = _timed(partial(baselines.Univariate, model, case, steps, FORECAST_BATCH, seed))
    else:
        tcf = gapless.TCFConfig(patch=case.patch, **ABLATIONS.get(model, {}))
        config = gapless.ForecasterConfig(tcf, steps=steps, batch=FORECAST_BATCH, damaged=1.0, most_damage=0.8)
        fitted, seconds = _timed(
            partial(task(method=model if model == "linear" else config, seed=seed).fit, case.train)
        )
    sweep = _SPARSE_SWEEP if name == "electricity" else replace(_SPARSE_SWEEP, outage=())
    size = 200 if name == "vitals" else 40
    report = gapless.stress({"model": fitted}, case.test, task=task(), sweep=sweep, trials=1, size=size, seed=seed)
    return {"seconds": seconds, **{key: figure for key, figure in _figures(report).items() if "mr_auc" not in key}}


@torch.no_grad()
def latency(model, folder, steps, seed):
    """CPU milliseconds for one 96-step forecast in eager PyTorch: of ten channels by TCF, and of one by the others."""
    figures = {}
    for length in LENGTHS:
        if model.startswith("TCF"):
            config = gapless.TCFConfig(patch=int(model.split()[-1]))
            network, values = gapless.nn.TCF(10, periods=(24, 168), config=config), torch.randn(1, length, 10)
            inputs = values, values > -0.25, torch.arange(length + 96.0)[None]
        else:
            network = baselines.forecast_network(model, length, 96, seed)
            inputs = torch.randn(1, length, 1), torch.randn(1, length + 96, 4)
        times = []
        for _ in range(6):
            start = time.process_time()
            network.eval()(*inputs)
            times.append(time.process_time() - start)
        figures[str(length)] = round(1000 * float(np.median(times[1:])), 1)
    return {"latency": figures}


def cells():
    """(table, model, base steps, function of folder, steps and seed), with the claims' own cells first."""
    for name in ("room", "grid", "activity"):
        for model in (*VARIANTS, *ONE_STEP, *AUTOS):
            yield name, model, STEPS[name], partial(estimation, name, model)
    for name in ("electricity", "weather", "vitals"):
        for model in (*(ABLATIONS if name == "electricity" else ["TCF"]), *FORECASTERS, "linear"):
            yield name, model, STEPS["forecast"], partial(forecasting, name, model)
    for model in ("TCF, patch 16", "TCF, patch 1", *FORECASTERS):
        yield "latency", model, 0, partial(latency, model)
    for model in SCALED:
        yield "grid", model, STEPS["grid"], partial(estimation, "grid", model)
    for model in VARIANTS:
        yield "joint", model, STEPS["joint"], partial(joint, model)
    for model in (*VARIANTS, "TSMixer", "MBT", "CroSSL"):
        yield "cognition", model, STEPS["cognition"], partial(classification, "cognition", model)
