"""The figures of a sweep: every trial, their summaries, and the files that hold them."""

import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gapless import __version__
from gapless.atomic import check_writable, replacing
from gapless.errors import GaplessError, listed
from gapless.metrics import mr_auc
from gapless.report.conditions import Sweep
from gapless.report.exhibits import Exhibits

LIMITS = (0.25, 0.5, 0.75)
ENDINGS = (".html", ".csv", ".json")
_SETTING = ["scenario", "level", "sensor", "metric"]


def check_report_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in ENDINGS:
        raise GaplessError(f"cannot write a report to {path}; end the name in {listed(ENDINGS)}")
    check_writable(path)


def paired_p_values(differences: np.ndarray) -> np.ndarray:
    """Two-sided t-tests of `[setting, trial]` paired differences, with NaN for absent trials. One trial gives NaN."""
    from scipy.special import stdtr

    table = pd.DataFrame(differences)
    mean, error = table.mean(axis=1).to_numpy(), table.sem(axis=1).to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where((mean == 0) & (error == 0), 0, np.abs(mean) / error)
    return np.asarray(2 * stdtr(table.count(axis=1).to_numpy() - 1, -statistic))


@dataclass(repr=False, eq=False)
class Report:
    """What `gapless.stress` found. `print` shows the verdict, and `save` writes the page or the figures."""

    task: str
    targets: list[str]
    models: list[str]
    baselines: list[str]
    metric: str  # the main one
    trials: pd.DataFrame  # model, scenario, level, sensor, trial, metric, value
    scored: str
    sweep: Sweep
    seed: int
    cautions: list[str]
    notes: list[str]
    exhibits: Exhibits | None = field(default=None)

    def __post_init__(self) -> None:
        if not (self.trials["metric"] == self.metric).any():
            raise GaplessError("no trial left anything to score; give a table with more readings")
        self.trials = pd.concat([self.trials, self._areas()], ignore_index=True)

    def _areas(self) -> pd.DataFrame:
        """Each trial's MR-AUC of each metric, as the scenario "mr_auc" whose level is the upper limit."""
        rows: list[tuple[Any, ...]] = []
        missing = self.trials[(self.trials["scenario"] == "missing") & (self.trials["metric"] != "unanswered")]
        for (model, metric), part in missing.groupby(["model", "metric"], sort=False):
            curves = part.pivot(index="trial", columns="level", values="value")
            if 0 in curves.columns:
                curves[0] = curves[0].iloc[0]  # undamaged rows give every trial the same score
            for trial, scores in zip(curves.index, curves.to_numpy(), strict=True):
                rates, scores = curves.columns.to_numpy(float)[~np.isnan(scores)], scores[~np.isnan(scores)]
                for limit in (limit for limit in LIMITS if len(rates) and rates[0] < limit <= rates[-1]):
                    rows.append((model, "mr_auc", limit, "", trial, metric, mr_auc(rates, scores, limit)))
        return pd.DataFrame(rows, columns=self.trials.columns) if rows else self.trials[:0]

    @cached_property
    def _summary(self) -> pd.DataFrame:
        values = self.trials.groupby(["model", *_SETTING], sort=False, dropna=False)["value"]
        bands = {"median": values.median(), "lower": values.quantile(0.025), "upper": values.quantile(0.975)}
        return pd.DataFrame({**bands, "trials": values.size()}).reset_index()

    def to_frame(self) -> pd.DataFrame:
        """The median of each model, scenario, level and metric, with the band that holds 95% of the trials."""
        return self._summary.copy()

    def curve(self, scenario: str, metric: str | None = None) -> pd.DataFrame:
        """The rows of `to_frame` for one scenario and one metric, by default the main one."""
        summary = self._summary
        return summary[(summary["scenario"] == scenario) & (summary["metric"] == (metric or self.metric))]

    def mr_auc(self, metric: str | None = None) -> pd.DataFrame:
        """Median MR-AUC: a row for each model, and a column for each upper limit of the missing rate."""
        table = self.curve("mr_auc", metric).pivot(index="model", columns="level", values="median")
        return table.reindex([name for name in (*self.models, *self.baselines) if name in table.index])

    def ranking(self, model: str | None = None) -> pd.DataFrame:
        """Sensors and groups, the most needed first: the main error with each dead, and its rise over no damage."""
        model = model or self.models[0]
        if model not in (*self.models, *self.baselines):
            raise GaplessError(f"the report has no model {model!r}; choose from {listed(self.models + self.baselines)}")
        dead = pd.concat([self.curve("dead sensor"), self.curve("dead group")]).query("model == @model")
        kinds = dead["scenario"].str.removeprefix("dead ")
        ranking = pd.DataFrame({"name": dead["sensor"], "kind": kinds, "error": dead["median"]})
        ranking["rise"] = ranking["error"] - self.undamaged(model)
        return ranking.sort_values(["kind", "error"], ascending=False, kind="stable", ignore_index=True)

    def undamaged(self, model: str) -> float:
        """The main error on the table as it is. Filling has none, since nothing is hidden."""
        clean = self.curve("missing").query("model == @model and level == 0")
        return float(clean["median"].iloc[0]) if len(clean) else 0.0

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Paired t-tests of the main error: each model against the later ones and the baselines, at every setting."""
        main = self.trials[(self.trials["metric"] == self.metric) & self.trials["level"].notna()]
        wide = main.pivot(index=["scenario", "level"], columns=["model", "trial"], values="value")
        parts = []
        for place, model in enumerate(self.models):
            for other in (*self.models[place + 1 :], *self.baselines):
                differences = wide[model] - wide[other]
                figures = {"difference": differences.mean(axis=1), "p_value": paired_p_values(differences.to_numpy())}
                parts.append(pd.DataFrame({"model": model, "against": other, **figures}).reset_index())
        return pd.concat(parts, ignore_index=True)[["model", "against", "scenario", "level", "difference", "p_value"]]

    @cached_property
    def verdict(self) -> list[str]:
        """The findings in plain words, the most important first."""
        from gapless.report.verdict import findings

        return findings(self)

    def __repr__(self) -> str:
        return "\n".join([*self.cautions, *self.verdict])

    def to_json(self) -> str:
        def records(frame: pd.DataFrame) -> list[Any]:
            return frame.astype(object).where(frame.notna(), None).to_dict("records")

        plain = ("task", "targets", "models", "baselines", "metric", "scored", "seed", "cautions", "verdict", "notes")
        content = {"gapless": __version__, **{name: getattr(self, name) for name in plain}, "sweep": asdict(self.sweep)}
        content |= {"figures": records(self._summary), "comparisons": records(self.comparisons)}
        content["ranking"] = {model: records(self.ranking(model)) for model in self.models}
        return json.dumps(content, ensure_ascii=False, allow_nan=False, default=lambda number: number.item())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page (.html), `to_frame` (.csv), or the figures with the tests and the verdict (.json)."""
        from gapless.files import write
        from gapless.report.page import render

        check_report_path(path)
        ending = Path(path).suffix.lower()
        if ending == ".csv":
            write(self._summary, path)
            return
        with replacing(path) as temporary:
            temporary.write_text(render(self) if ending == ".html" else self.to_json(), encoding="utf-8")
