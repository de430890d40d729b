"""The report as one HTML page with no script and no outside resource. All that came from the user is escaped."""

import base64
import tempfile
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gapless import __version__
from gapless.report import svg
from gapless.report.exams.base import Stretch
from gapless.report.exhibits import RATE, Exhibits
from gapless.report.scoring import MEANINGS
from gapless.report.verdict import figure, p_text

if TYPE_CHECKING:
    from gapless.report.results import Report

_MOST_ROWS = 24
_CURVES = {
    "missing": ("Missing readings", "share of readings missing"),
    "outage": ("Length of outages", "steps in each outage"),
    "corruption": ("Wrong readings without a flag", "share of readings wrong"),
    "high": ("The high readings vanish", "share of each sensor's highest readings lost"),
}
_TASKS = {"estimate": "Estimating", "classify": "Classifying by", "fill": "Filling", "forecast": "Forecasting"}


def render(report: "Report") -> str:
    headline, *findings = report.verdict
    targets = ", ".join(report.targets[:4]) + (f" and {len(report.targets) - 4} more" if report.targets[4:] else "")
    subject = f"{_TASKS[report.task]} {targets}"
    sections = [_curves(report), _comparison(report), _ranking(report)]
    if report.exhibits:
        sections += [part(report, report.exhibits) for part in (_stretches, _errors, _attention)]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Stress test: {escape(subject)}</title>\n"
        f"<style>{files(__package__).joinpath('page.css').read_text(encoding='utf-8')}</style></head><body>\n"
        f'<p class="faint">Stress test · {escape(subject)} · {escape(report.scored)}</p><h1>{escape(headline)}</h1>\n'
        + "".join(f'<p class="caution">{escape(caution)}</p>' for caution in report.cautions)
        + _list(findings)
        + "\n".join([*sections, _method(report)])
        + "\n</body></html>\n"
    )


def _list(sentences: Iterable[str]) -> str:
    return f'<ul class="findings">{"".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)}</ul>'


def _card(title: str, body: str, caption: str = "") -> str:
    return f"<figure><h3>{escape(title)}</h3>{body}{caption and f'<p>{escape(caption)}</p>'}</figure>"


def _section(title: str, lead: str, cards: Iterable[str], style: str = "cards") -> str:
    if not (body := "".join(cards)):
        return ""
    return f'<section><h2>{title}</h2><p class="faint">{escape(lead)}</p><div class="{style}">{body}</div></section>'


def _styles(report: "Report") -> dict[str, str]:
    models = {name: f"m{place % 6}" for place, name in enumerate(report.models)}
    return models | {name: f"b{place}" for place, name in enumerate(report.baselines)}


def _meaning(report: "Report") -> str:
    return MEANINGS.get(report.metric, report.metric)


def _with_legend(lines: list[svg.Line], chart: str) -> str:
    return svg.legend([(line.name, line.style) for line in lines]) + chart


def _curve_lines(report: "Report", scenario: str, metric: str) -> list[svg.Line]:
    lines, rows = [], report.curve(scenario, metric)
    for name, style in _styles(report).items():
        curve = rows.loc[rows["model"] == name, ["level", "median", "lower", "upper"]].to_numpy(float)
        if len(curve):
            if scenario in ("corruption", "high") and report.task != "fill":
                curve = np.vstack([[0, *[report.undamaged(name)] * 3], curve])
            level, median, lower, upper = curve.T
            lines.append(svg.Line(name, style, level, median, (lower, upper), dots=len(curve) < 8))
    return lines


def _curves(report: "Report") -> str:
    def ticks(lines: list[svg.Line], share: bool = True) -> svg.Ticks:
        return svg.round_ticks(lines[0].x[0], lines[0].x[-1], _percent if share else "{:g}".format)

    cards = []
    for scenario, (title, label) in _CURVES.items():
        if lines := _curve_lines(report, scenario, report.metric):
            chart = svg.line_chart(lines, ticks(lines, scenario != "outage"), label, from_zero=True)
            caption = f"Outages take {report.sweep.outage_rate:.0%} of the readings." * (scenario == "outage")
            cards.append(_card(title, _with_legend(lines, chart), caption))
    if lines := _curve_lines(report, "missing", "coverage"):
        marks = svg.round_ticks(min(0.7, *(np.floor(line.y.min() * 10) / 10 for line in lines)), 1, _percent)
        chart = svg.line_chart(lines, ticks(lines), _CURVES["missing"][1], y_ticks=marks, goal=0.9)
        cards.append(_card("Interval coverage", _with_legend(lines, chart), f"The {MEANINGS['coverage']}."))
    lead = f"The {_meaning(report)}; lower is better. Lines are medians, and bands hold 95% of the trials."
    return _section("How fast it degrades", lead, cards)


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    """The cells are HTML already."""
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="scroll"><table><tr>{"".join(f"<th>{cell}</th>" for cell in head)}</tr>{body}</table></div>'


def _comparison(report: "Report") -> str:
    areas = report.curve("mr_auc")
    if not len(areas):
        return ""
    limits = [f"up to {limit:.0%}" for limit in areas["level"].unique()]
    scores = (
        [
            escape(name),
            *(f"{figure(r.median)}<small>{figure(r.lower)} to {figure(r.upper)}</small>" for r in rows.itertuples()),
        ]
        for name, rows in areas.groupby("model", sort=False)
    )
    tests = report.comparisons.query("scenario == 'mr_auc'").groupby(["model", "against"], sort=False)
    differences = (
        [
            escape(" − ".join(pair)),
            *(f"{r.difference:+.3g}<small>{escape(p_text(r.p_value))}</small>" for r in rows.itertuples()),
        ]
        for pair, rows in tests
    )
    lead = (
        f"MR-AUC is the {_meaning(report)} averaged over the missing rates up to a limit. All models met the same "
        "damage, so their differences are paired t-tests over the trials."
    )
    tables = [_table(["MR-AUC", *limits], scores), _table(["Difference", *limits], differences)]
    return _section("Against the baselines", lead, [f"<figure>{table}</figure>" for table in tables])


def _capped(title: str, rows: list[tuple[str, list[float], str]], caption: str = "") -> str:
    rest = f" The first {_MOST_ROWS} of {len(rows):,} are shown." if rows[_MOST_ROWS:] else ""
    return _card(title, svg.ranges(rows[:_MOST_ROWS]), (caption + rest).strip())


def _ranking(report: "Report") -> str:
    def cards() -> Iterator[str]:
        for model in report.models:
            for kind, ranked in report.ranking(model).groupby("kind", sort=False):
                rows = [(row.name, [row.rise], figure(row.error)) for row in ranked.itertuples()]
                start = (
                    "" if report.task == "fill" else f"Bars start at the undamaged {figure(report.undamaged(model))}."
                )
                yield _capped(f"{model}, by {kind}", rows, start)

    lead = f"The {_meaning(report)} with each sensor or group dead in turn."
    if report.task == "fill":
        lead = f"The {_meaning(report)} in rebuilding each sensor or group, once it has died halfway."
    return _section("Which sensors it needs", lead, cards())


def _stretch(stretch: Stretch, model: str, exhibits: Exhibits) -> str:
    x, ticks, label = svg.time_axis(stretch.clock, exhibits.time_kind)
    lines = [svg.Line("truth", "truth", x, stretch.truth), svg.Line(model, "m0", x, stretch.estimate, stretch.bounds)]
    classes = [(float(code), name) for code, name in enumerate(stretch.labels or ())]
    chart = svg.line_chart(lines, ticks, label, y_ticks=classes[:: len(classes) // 14 + 1] or None, shade=stretch.lost)
    return _card(stretch.name, svg.legend([("truth", "truth"), (model, "m0"), ("missing", "gap")]) + chart)


def _stretches(report: "Report", exhibits: Exhibits) -> str:
    lead = f"One trial with {RATE:.0%} missing. Shading marks the gaps"
    lead += ", darker where more sensors are silent." if report.task == "estimate" else "."
    if any(stretch.bounds for stretch in exhibits.stretches):
        lead += " The coloured band is the 90% interval."
    if len(exhibits.residuals) > 1:
        lead += " The outputs run from the worst to the best."
    cards = (_stretch(stretch, report.models[0], exhibits) for stretch in exhibits.stretches)
    return _section("Prediction against truth", lead, cards)


def _errors(report: "Report", exhibits: Exhibits) -> str:
    cards = []
    if exhibits.residuals:
        widest = sorted(exhibits.residuals.items(), key=lambda pair: -max(-pair[1][0], pair[1][4]))
        caption = "Answer minus truth in standard deviations: the median, the middle half, and 5% to 95%."
        rows = [(name, quantiles, f"{quantiles[2]:+.2f}") for name, quantiles in widest]
        cards.append(_capped(f"Residuals of {report.models[0]}, by output", rows, caption))
    if exhibits.class_errors:
        rows = [(name, [share], f"{share:.1%}") for name, share in exhibits.class_errors.items()]
        cards.append(_capped(f"Error rate of {report.models[0]}, by true class", rows))
    if exhibits.densities:
        lines = [
            svg.Line(name, style, exhibits.axis, exhibits.densities[name]) for name, style in _styles(report).items()
        ]
        label = "answer minus truth, in standard deviations" if exhibits.of_numbers else "probability of a wrong class"
        chart = svg.line_chart(lines, svg.round_ticks(exhibits.axis[0], exhibits.axis[-1]), label)
        cards.append(_card("Error densities", _with_legend(lines, chart)))
    return _section("Where the errors lie", f"The same trial, with {RATE:.0%} missing.", cards)


def _attention(_: "Report", exhibits: Exhibits) -> str:
    if exhibits.attention is None:
        return ""
    model, (maps, weights, ages) = exhibits.attention
    oldest = int(ages[0] + (ages[0] - ages[1] if len(ages) > 1 else 0))
    cards = (
        _card(f"{branch} ({weights[branch]:.0%})", svg.heat_map(weight[0], oldest, f"{branch} attention"))
        for branch, weight in maps.items()
    )
    lead = (
        f"The fusion branches of {model}, with their weights, on the last look-back. Each row is a stretch of the "
        "look-back, oldest first, and is coloured where it reads."
    )
    return _section("What TCF attends to", lead, cards, "cards small")


def _method(report: "Report") -> str:
    links = []
    with tempfile.TemporaryDirectory() as folder:
        for ending, kind in (("csv", "text/csv"), ("json", "application/json")):
            report.save(path := Path(folder, f"stress.{ending}"))
            content = base64.b64encode(path.read_bytes()).decode()
            links.append(f'<a download="{path.name}" href="data:{kind};base64,{content}">{ending.upper()}</a>')
    trials = (
        f"Each random damage was drawn {report.trials['trial'].max() + 1} times from seed {report.seed}. Bands and "
        "tests show how much the draw matters; they do not cover other rows or another fit."
    )
    return (
        f"<section><h2>How this was measured</h2>{_list([trials, *report.notes])}"
        f'<p class="faint">All the figures: {" · ".join(links)} · made by gapless {__version__}</p></section>'
    )
