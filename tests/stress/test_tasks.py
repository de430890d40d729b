from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import gapless
from gapless import GaplessError
from gapless.report.exams.classify import grouped_folds


def assert_same_figures(report, first, second):
    one, other = (report.trials[report.trials["model"] == name] for name in (first, second))
    assert one["metric"].tolist() == other["metric"].tolist()
    assert one["value"].tolist() == pytest.approx(other["value"].tolist(), rel=1e-4, abs=1e-6)


def test_batched_estimates_equal_predict(rows, quick, estimator):
    table = rows[1].drop(index=[*range(650, 655), *range(700, 820)])  # absent rows, and a break
    report = gapless.stress({"model": estimator, "function": estimator.predict}, table, **quick)
    assert_same_figures(report, "model", "function")
    answers = estimator.predict(table)
    assert report.undamaged("model") == pytest.approx((answers["y"] - table["y"]).abs().mean(), rel=1e-4)
    inside = table["y"].between(answers["y_lower"], answers["y_upper"]).mean()
    assert report.curve("missing", "coverage")["median"].iloc[0] == pytest.approx(inside)


def test_a_task_widens_the_inputs_of_a_function(rows, quick, estimator):
    table = rows[1].assign(copy=rows[1]["y"])
    models = {"model": estimator, "function": lambda t: t["copy"].ffill()}
    report = gapless.stress(models, table, task=gapless.Estimator("y"), **quick)
    assert report.ranking("function")["name"].iloc[0] == "copy"
    assert report.ranking("model").set_index(["kind", "name"]).loc[("sensor", "copy"), "rise"] == 0


def test_filling_is_scored_on_the_hidden_cells(rows, quick, imputer):
    given, table = [], rows[1].set_index("time")

    def line(damaged):
        given.append(damaged)
        return damaged.interpolate(limit_direction="both")

    report = gapless.stress([imputer, line], table, **quick)
    assert_same_figures(report, "line", "linear interpolation")
    truth = table[["a", "b", "c"]]
    misses = ((line(given[0]) - truth).abs() / truth.std(ddof=0)).to_numpy()[given[0].isna().to_numpy()]
    first = report.trials.query("model == 'line' and metric == 'scaled_mae'").iloc[0]
    assert (first["level"], first["value"]) == (0.25, pytest.approx(misses.mean()))
    assert report.verdict[0] == "Imputer (linear) beats the best simple baseline, linear interpolation."
    assert report.ranking()["name"].iloc[0] == "a"  # the noisy one
    assert 0.75 < report.curve("missing", "coverage")["median"].iloc[0] < 0.99


def test_a_direction_is_wrong_by_the_short_way_round(quick):
    table = pd.DataFrame({"wind_direction": np.tile([359.0, 1.0], 100)})
    report = gapless.stress(lambda t: t.fillna(0), table, task=gapless.Imputer(), **quick)
    assert report.mr_auc("mae").loc["function", 0.75] == pytest.approx(1)


def test_batched_forecasts_equal_predict(rows, quick, forecaster):
    report = gapless.stress({"model": forecaster, "function": forecaster.predict}, rows[1], size=3, **quick)
    assert_same_figures(report, "model", "function")
    assert report.baselines == ["seasonal mean (24 steps)", "last value"]


def test_a_forecast_is_scored_against_the_steps_after_its_history(quick):
    table = pd.DataFrame({"a": np.arange(200.0)})

    def oracle(history):
        return history.index[-1] + np.arange(1, 5)

    report = gapless.stress(oracle, table, task=gapless.Forecaster(4, lookback=20), size=5, **quick)
    assert report.mr_auc().loc["oracle"].tolist() == [0, 0, 0]
    assert report.curve("missing", "mae").query("model == 'last value'")["median"].iloc[0] == pytest.approx(2.5)


def test_covariates_known_ahead_reach_a_function_undamaged(rows, quick):
    task = gapless.Forecaster(5, target="y", known="a", lookback=24)
    report = gapless.stress(lambda history, future: 2 * future["a"], rows[1], task=task, size=3, **quick)
    assert report.mr_auc().loc["function"].tolist() == pytest.approx([0, 0, 0])
    assert "a" not in set(report.ranking()["name"])


def test_models_for_different_questions_are_refused(rows, estimator, imputer):
    with pytest.raises(GaplessError, match="different tasks"):
        gapless.stress([estimator, imputer], rows[1])


@pytest.fixture(scope="module")
def sessions():
    """48 series of 12 people. The label shows in `a`."""
    rng, series = np.random.default_rng(0), np.repeat(np.arange(48), 12)
    noise = rng.standard_normal((2, len(series)))
    label = series % 2
    return pd.DataFrame({"id": series, "person": series // 4, "a": label + noise[0], "b": noise[1], "sick": label})


def test_series_are_scored_by_auroc(sessions, quick):
    def level(table):
        return table.groupby("id")["a"].mean().fillna(0).rank(pct=True).rename("sick_p_1").reset_index()[::-1]

    task = gapless.SeriesClassifier("sick", series="id", ignore="person")
    report = gapless.stress(level, sessions, task=task, **quick)
    by_series = sessions.groupby("id").mean()
    assert report.undamaged("level") == pytest.approx(1 - roc_auc_score(by_series["sick"], by_series["a"]))
    assert report.undamaged("constant") == 0.5
    assert report.ranking()["name"].iloc[0] == "a"


class Spy:
    pairs: ClassVar[list] = []

    def fit(self, table):
        self.known = set(table["id"])

    def predict(self, table):
        self.pairs.append((self.known, set(table["id"])))
        return np.zeros(table["id"].nunique(), int)


def test_no_person_is_on_both_sides_of_a_fold(sessions, quick):
    task = gapless.SeriesClassifier("sick", series="id")
    report = gapless.stress(Spy(), sessions, task=task, folds=4, fold_by="person", **quick)
    assert set().union(*(tested for _, tested in Spy.pairs)) == set(range(48))
    for known, tested in Spy.pairs:
        assert (len(known), len(tested)) == (36, 12)
        assert not {series // 4 for series in known} & {series // 4 for series in tested}
    assert "person" not in set(report.ranking()["name"])
    with pytest.raises(GaplessError, match="13 folds cannot be made from 12"):
        gapless.stress(Spy(), sessions, task=task, folds=13, fold_by="person")
    with pytest.raises(GaplessError, match="series 0 has no single 'b'"):
        gapless.stress(Spy(), sessions, task=task, fold_by="b")


def test_a_classifier_is_cross_validated_or_scored_on_new_series(sessions, quick):
    method = gapless.EstimatorConfig(memory=False, steps=30, width=8, batch=16)
    model = gapless.SeriesClassifier("sick", series="id", method=method)
    report = gapless.stress(model, sessions, folds=2, fold_by="person", **quick)
    assert report.undamaged("SeriesClassifier") < 0.3 and not report.cautions
    assert not hasattr(model, "model_")

    model.set_params(ignore="person").fit(sessions[sessions["id"] < 30])
    report = gapless.stress({"model": model, "function": model.predict}, sessions, **quick)
    assert report.scored == "18 labelled series"
    assert_same_figures(report, "model", "function")


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=12, max_size=80), st.integers(2, 5))
def test_folds_keep_groups_whole_and_spread_the_classes(cases, folds):
    classes, groups = np.array(cases).T
    groups = pd.factorize(groups)[0]
    dealt = grouped_folds(classes, groups, folds, 0)
    assert pd.Series(dealt).groupby(groups).nunique().max() == 1
    assert len(set(dealt)) == min(folds, groups.max() + 1)
    alone = grouped_folds(classes, np.arange(len(classes)), folds, 0)
    assert all(np.ptp(np.bincount(alone[classes == label], minlength=folds)) <= 1 for label in set(classes))
