"""A sweep's findings in plain words."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gapless.report.scoring import MEANINGS

if TYPE_CHECKING:
    from gapless.report.results import Report

SIGNIFICANT = 0.05
_NOTICEABLE = 1.05  # times an error


def figure(value: float) -> str:
    """Three significant digits, without an exponent in the everyday range."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def p_text(p_value: float) -> str:
    return "no test from one trial" if math.isnan(p_value) else "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def findings(report: "Report") -> list[str]:
    parts = (_standing, _rivals, _decline, _sensors, _outages, _corruption, _high_readings, _intervals, _silences)
    return [sentence for part in parts for sentence in part(report, report.models[0])]


def _medians(report: "Report", model: str, scenario: str, metric: str | None = None) -> pd.Series:
    return report.curve(scenario, metric).query("model == @model").set_index("level")["median"]


def _setting(report: "Report") -> tuple[str, float, str]:
    """Where models are compared: the widest MR-AUC or, for a sweep too short to have one, its last rate."""
    if len(areas := report.curve("mr_auc")):
        limit = areas["level"].max()
        return "mr_auc", limit, f"Averaged over missing rates up to {limit:.0%}"
    limit = report.curve("missing")["level"].max()
    return "missing", limit, f"With {limit:.0%} of readings missing"


def _duel(report: "Report", model: str, other: str) -> tuple[str, str]:
    """How `model` fares against `other`, as a verb, and the figures behind it."""
    scenario, level, _ = _setting(report)
    tests = report.comparisons
    [test] = tests[
        (tests["model"] == model)
        & (tests["against"] == other)
        & (tests["scenario"] == scenario)
        & (tests["level"] == level)
    ].itertuples()
    verb = "beats" if test.difference < 0 else "loses to"
    if test.p_value >= SIGNIFICANT or not test.difference:
        verb = "is not clearly better or worse than"
    own, theirs = (_medians(report, name, scenario)[level] for name in (model, other))
    return verb, f"{figure(own)} against {figure(theirs)} ({p_text(test.p_value)})"


def _best_baseline(report: "Report") -> str:
    scenario, level, _ = _setting(report)
    return min(report.baselines, key=lambda name: _medians(report, name, scenario)[level])


def _standing(report: "Report", model: str) -> Iterator[str]:
    baseline = _best_baseline(report)
    verb, figures = _duel(report, model, baseline)
    yield f"{model} {verb} the best simple baseline, {baseline}."
    yield f"{_setting(report)[2]}, its {MEANINGS.get(report.metric, report.metric)} is {figures}."


def _rivals(report: "Report", model: str) -> Iterator[str]:
    for other in report.models[1:]:
        verb, figures = _duel(report, model, other)
        yield f"It {verb} {other}: {figures}."


def _decline(report: "Report", model: str) -> Iterator[str]:
    curve = _medians(report, model, "missing")
    middle = curve.index[np.abs(curve.index - 0.5).argmin()]
    rates = dict.fromkeys([curve.index[0], middle, curve.index[-1]])
    steps = [f"{figure(curve[rate])} " + (f"with {rate:.0%} missing" if rate else "undamaged") for rate in rates]
    doubled = curve.index[curve > 2 * curve.iloc[0]]
    pace = f" It doubles at {doubled[0]:.0%} missing." if len(doubled) else " It never doubles."
    yield f"Its error is {', '.join(steps[:-1])} and {steps[-1]}.{pace if curve.iloc[0] else ''}"
    best = pd.concat([_medians(report, name, "missing") for name in report.baselines], axis=1).min(axis=1)
    behind = curve.index[curve > best.reindex(curve.index) * _NOTICEABLE]
    if 0 < len(behind) < len(curve):
        several = f"{len(behind)} of the rates from {behind[0]:.0%} to " if len(behind) > 1 else ""
        yield f"A simple baseline does better at {several}{behind[-1]:.0%} missing."


def _sensors(report: "Report", model: str) -> Iterator[str]:
    ranking, clean = report.ranking(model), report.undamaged(model)
    for kind, ranked in ranking.groupby("kind", sort=False):
        name, error = ranked["name"].iloc[0], ranked["error"].iloc[0]
        if report.task == "fill":
            yield f"The {kind} hardest to rebuild once it dies is {name}, with an error of {figure(error)}."
        elif error > _NOTICEABLE * clean:
            yield f"The {kind} it needs most is {name}: without it the error is {figure(error)}."
        else:
            yield f"No one {kind} is essential: with any of them dead, the error is at most {figure(error)}."


def _outages(report: "Report", model: str) -> Iterator[str]:
    if len(curve := _medians(report, model, "outage")) > 1:
        yield (
            f"When outages take {report.sweep.outage_rate:.0%} of the readings, the error is {figure(curve.iloc[0])} "
            f"if each lasts {curve.index[0]:.0f} steps, and {figure(curve.iloc[-1])} if {curve.index[-1]:.0f}."
        )


def _corruption(report: "Report", model: str) -> Iterator[str]:
    if len(curve := _medians(report, model, "corruption")):
        yield f"With {curve.index[-1]:.0%} of readings wrong and not flagged, the error is {figure(curve.iloc[-1])}."


def _high_readings(report: "Report", model: str) -> Iterator[str]:
    curve, random = _medians(report, model, "high"), _medians(report, model, "missing")
    if len(shares := curve.index[curve.index <= random.index[-1]]):
        share = shares[np.abs(shares - 0.2).argmin()]
        yield (
            f"If each sensor's highest {share:.0%} of readings vanish, the error is {figure(curve[share])}, against "
            f"{figure(np.interp(share, random.index, random))} for a random {share:.0%}."
        )


def _intervals(report: "Report", model: str) -> Iterator[str]:
    if len(curve := _medians(report, model, "missing", "coverage")):
        judgement = "hold" if curve.min() <= 0.95 else "are wider than needed"
        if curve.min() < 0.85:
            judgement = "are too narrow at times" if curve.max() >= 0.85 else "are too narrow"
        yield (
            f"Its 90% intervals {judgement}: over the missing rates they contain {curve.min():.0%} to "
            f"{curve.max():.0%} of the true values."
        )


def _silences(report: "Report", _: str) -> Iterator[str]:
    figures = report.to_frame().query("metric == 'unanswered'")
    for model in report.models:
        if (most := figures.loc[figures["model"] == model, "upper"].max()) > 0:
            yield (
                f"{model} left up to {100 * most:.3g}% of the cases without an answer; those were scored as if it had "
                "answered with the usual value."
            )
