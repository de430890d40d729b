import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gapless
from gapless import GaplessError, Sweep
from gapless.report.results import Report

TASK = gapless.Estimator("y")


def only_a(table):
    return 2 * table["a"].ffill().fillna(10)


def by_hand(curves):
    """A report from {model: [curve of each trial]} at the rates 0, 0.25, 0.5 and 0.75."""
    rows = [
        (model, "missing", 0.25 * place, "", trial, "mae", value)
        for model, trials in curves.items()
        for trial, curve in enumerate(trials)
        for place, value in enumerate(curve)
        if place or not trial
    ]
    trials = pd.DataFrame(rows, columns=["model", "scenario", "level", "sensor", "trial", "metric", "value"])
    return Report("estimate", ["y"], ["m"], ["base"], "mae", trials, "", Sweep(), 0, [], [])


def test_mr_auc_and_bands_match_values_worked_by_hand():
    report = by_hand({"m": [[1, 3, 5, 11], [1, 1, 3, 5], [1, 7, 9, 13]], "base": [[8] * 4] * 3})
    # The middle trial: (1+3)/2 = 2; (2 + 4)/2 = 3; (2 + 4 + 8)/3.
    assert report.mr_auc().loc["m"].tolist() == pytest.approx([2, 3, 14 / 3])
    assert report.mr_auc().loc["base"].tolist() == pytest.approx([8, 8, 8])
    [row] = report.curve("missing").query("model == 'm' and level == 0.25").itertuples()
    assert (row.median, row.lower, row.upper, row.trials) == pytest.approx((3, 1.1, 6.8, 3))


@pytest.mark.parametrize(
    ("shift", "words"), [(1, "m beats the"), (-1, "m loses to the"), (0, "m is not clearly")], ids=str
)
def test_the_verdict_follows_a_paired_test(shift, words):
    rng = np.random.default_rng(0)
    own = 20 + 4 * rng.random((12, 4)) * [0, 1, 1, 1]
    wobble = 0.1 * rng.standard_normal((12, 4)) * [0, 1, 1, 1]
    report = by_hand({"m": own, "base": own + 0.2 * shift + wobble - wobble.mean(axis=0) * 0.9})
    assert report.verdict[0].startswith(words)
    values = report.trials.query("scenario == 'mr_auc' and level == 0.75").groupby("model")["value"]
    [test] = report.comparisons.query("scenario == 'mr_auc' and level == 0.75").itertuples()
    assert test.p_value == pytest.approx(stats.ttest_rel(values.get_group("m"), values.get_group("base")).pvalue)


def test_a_known_error_curve_comes_out():
    """With y = a = 1 or -1 and 0 for a lost reading, the error is the missing rate, and MR-AUC half its limit."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], 4000)
    table = pd.DataFrame({"a": signs, "y": signs})
    sweep = Sweep(outage=(), corruption=(), high=(), dead=False)
    report = gapless.stress(lambda rows: rows["a"].fillna(0), table, task=TASK, sweep=sweep, trials=8)
    curve = report.curve("missing").query("model == 'function'")
    assert curve["level"].tolist() == pytest.approx(np.arange(20) / 20)
    assert curve["median"].tolist() == pytest.approx(curve["level"].tolist(), abs=0.025)
    assert report.mr_auc().loc["function"].tolist() == pytest.approx([0.125, 0.25, 0.375], abs=0.015)


def test_a_model_that_uses_only_a_has_a_ranked_first(rows, quick, estimator):
    report = gapless.stress([only_a, estimator], rows[1], **quick)
    for model in ("only_a", "Estimator"):
        assert report.ranking(model).query("kind == 'sensor'")["name"].iloc[0] == "a"
    others = report.ranking("only_a").query("kind == 'sensor' and name != 'a'")
    assert others["rise"].tolist() == [0, 0]
    assert any("needs most is a:" in sentence for sentence in report.verdict)


def test_each_scenario_does_what_it_says(plant):
    table, given = plant(3000).rename(columns={"b": "acc_x", "c": "acc_y"}), []
    sweep = Sweep((0.25, 0.5), outage=(24,), corruption=(0.2,), high=(0.1,))
    gapless.stress(lambda rows: given.append(rows) or only_a(rows), table, task=TASK, sweep=sweep, trials=1)
    clean, quarter, half, outage, corrupt, high, *dead, _ = given
    pd.testing.assert_frame_equal(clean, table.drop(columns="y"))
    assert half["a"].isna().mean() == pytest.approx(0.5, abs=0.06)
    assert (half["a"].isna() >= quarter["a"].isna()).all()
    assert half["acc_x"].isna().equals(half["acc_y"].isna())
    runs = outage["a"].isna().groupby(outage["a"].notna().cumsum()).sum().loc[lambda lengths: lengths > 0]
    assert (runs.iloc[1:-1] % 24 == 0).all() and outage["a"].isna().mean() == pytest.approx(0.3, abs=0.08)
    assert corrupt.notna().all(axis=None) and (corrupt["a"] != table["a"]).mean() == pytest.approx(0.2, abs=0.05)
    assert high["a"].isna().equals(table["a"] > table["a"].quantile(0.9))
    assert {("a",), ("acc_x", "acc_y")} <= {tuple(rows.columns[rows.isna().all()]) for rows in dead}


def test_a_column_logged_on_change_keeps_its_last_value(rows, quick):
    given, task = [], gapless.Estimator("y", hold="b")
    gapless.stress(lambda table: given.append(table) or only_a(table), rows[1], task=task, **quick)
    assert given[1]["b"].dropna().index.equals(given[1].loc[given[1]["b"].first_valid_index() :].index)
    assert (given[1]["b"].diff() == 0).mean() > 0.1


def test_the_seed_decides_the_damage_and_the_table_is_untouched(rows, quick):
    table = rows[1].copy()
    first, again, other = (gapless.stress(only_a, table, task=TASK, seed=s, **quick).to_frame() for s in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    assert table.equals(rows[1])


def test_the_order_of_rows_does_not_matter(rows, quick, estimator):
    plain, shuffled = (gapless.stress(estimator, t, **quick) for t in (rows[1], rows[1].sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(plain.to_frame(), shuffled.to_frame())


def test_a_function_gets_sorted_rows_and_may_reorder_its_answer(rows, quick):
    models = {"plain": only_a, "backward": lambda table: only_a(table)[::-1]}
    report = gapless.stress(models, rows[1].sample(frac=1, random_state=0), task=TASK, **quick)
    expected = gapless.stress(only_a, rows[1], task=TASK, **quick).mr_auc().loc["only_a"].tolist()
    assert report.mr_auc().loc[["plain", "backward"]].to_numpy().tolist() == [expected, expected]


def test_unanswered_cases_are_scored_and_named(rows, quick):
    report = gapless.stress({"gappy": lambda table: 2 * table["a"]}, rows[1], task=TASK, **quick)
    assert report.to_frame().drop(columns="level").notna().all(axis=None)
    dead = report.ranking().set_index("name").loc["a", "error"]
    assert dead == pytest.approx((rows[1]["y"] - rows[1]["y"].median()).abs().mean())
    assert "gappy left up to 100% of the cases without an answer" in report.verdict[-1]


def test_a_metric_of_the_users_leads(rows, quick):
    metrics = {"worst": lambda truth, estimate: (truth["y"] - estimate["y"]).abs().max()}
    report = gapless.stress(lambda table: np.zeros(len(table)), rows[1], task=TASK, metrics=metrics, **quick)
    assert report.metric == "worst"
    assert report.mr_auc().loc["function"].tolist() == pytest.approx([rows[1]["y"].max()] * 3)


def test_classes_and_text_inputs(rows, quick):
    table = rows[1].assign(mode=np.where(rows[1]["a"] > 10, "hot", "cold")).assign(y=lambda t: t["mode"].str.upper())
    report = gapless.stress(lambda t: t["mode"].ffill().fillna("hot").str.upper(), table, task=TASK, **quick)
    assert (report.metric, report.undamaged("function")) == ("error_rate", 0)
    assert report.ranking().iloc[0].tolist()[:3] == ["mode", "sensor", pytest.approx((table["y"] == "COLD").mean())]


def test_the_baselines_learn_from_training_rows_only(rows, quick):
    report = gapless.stress(only_a, rows[1], task=TASK, train=rows[0].assign(y=rows[0]["y"] + 100), **quick)
    assert report.undamaged("ridge on last values") == pytest.approx(100, abs=0.2)
    noise = rows[1].assign(y=np.random.default_rng(0).standard_normal(300))
    report = gapless.stress(only_a, noise, task=TASK, **quick)
    assert report.undamaged("ridge on last values") >= report.undamaged("constant")


def test_a_long_table_is_sampled_where_it_has_labels(plant, quick):
    table = plant(20_000).assign(y=lambda t: t["y"].where(t.index.isin(range(7000, 7100))))
    report = gapless.stress(only_a, table, task=TASK, **quick)
    assert report.scored == "100 labelled rows"
    assert "of 20,000 rows were used" in report.notes[0]


def test_the_files_hold_the_figures(rows, quick, tmp_path):
    table = rows[1].rename(columns={"b": "=1+1"})
    report = gapless.stress(only_a, table, task=TASK, **quick)
    for name in ("r.csv", "r.json"):
        report.save(tmp_path / name)
    saved, content = pd.read_csv(tmp_path / "r.csv"), json.loads((tmp_path / "r.json").read_text())
    assert saved["median"].tolist() == pytest.approx(report.to_frame()["median"].tolist())
    assert [row["median"] for row in content["figures"]] == report.to_frame()["median"].tolist()
    assert content["verdict"] == report.verdict and content["ranking"]["only_a"][0]["name"] == "a"
    assert "'=1+1" in set(saved["sensor"])
    with pytest.raises(GaplessError, match="end the name in"):
        report.save(tmp_path / "r.pdf")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: gapless.stress(only_a, t), "add a task"),
        (lambda t: gapless.stress(TASK, t), "Estimator is not fitted"),
        (lambda t: gapless.stress([], t), "no model"),
        (lambda t: gapless.stress(t, only_a), "DataFrame is no model"),
        (lambda t: gapless.stress(only_a, t[:0], task=TASK), "no rows"),
        (lambda t: gapless.stress(only_a, t[:5], task=TASK), "5 labelled rows"),
        (lambda t: gapless.stress(only_a, t.drop(columns="y"), task=TASK), "no target column 'y'"),
        (lambda t: gapless.stress(only_a, t, task=TASK, trials=0), "trials must be"),
        (lambda t: gapless.stress(only_a, t, task=TASK, folds=3), "folds are for a SeriesClassifier"),
        (lambda t: gapless.stress({"short": lambda rows: rows["a"][:3]}, t, task=TASK), "short: it returned 3 rows"),
        (lambda t: gapless.stress(lambda rows: rows, t, task=TASK), "no column 'y'"),
        (lambda t: Sweep(missing=(10, 20)), "20% is 0.2"),
        (lambda t: Sweep(outage=(0,)), "whole number of steps"),
    ],
)
def test_bad_input_is_refused_by_cause(rows, call, message):
    with pytest.raises(GaplessError, match=message):
        call(rows[1])
