import io
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapless
from gapless.table import learn_schema
from gapless.tasks.fingerprint import ARRAY, MOST_HASHES, fingerprint, trained_rows


@pytest.mark.parametrize("task", ["estimator", "forecaster", "imputer"])
def test_training_rows_are_refused_after_a_save_too(request, task, rows, tmp_path):
    request.getfixturevalue(task).save(tmp_path / "m.gapless")
    reread = pd.read_csv(io.StringIO(rows[0].sample(frac=0.5, random_state=0).to_csv(index=False)))
    with pytest.raises(gapless.GaplessError, match="trained on 300 of the 300 rows.*allow_trained"):
        gapless.stress(tmp_path / "m.gapless", reread)


def test_allowing_them_is_said_first(rows, quick, estimator):
    report = gapless.stress(estimator, rows[0], allow_trained=True, **quick)
    assert str(report).startswith("Training included 600 of the 600 rows, and they were scored")


def test_only_the_new_rows_of_a_table_are_scored(rows, quick, estimator):
    whole = gapless.stress(estimator, pd.concat(rows), **quick)
    apart = gapless.stress(estimator, rows[1], train=rows[0], **quick)
    pd.testing.assert_frame_equal(whole.to_frame(), apart.to_frame())
    assert whole.cautions == ["Training included 600 of the 900 rows, which were therefore not scored."]
    assert not apart.cautions


def test_training_rows_serve_as_a_look_back_but_never_as_a_horizon(rows, quick, forecaster):
    ends = []

    def spy(history):
        ends.append(history.index[-1])
        return np.zeros((6, 3))

    gapless.stress([forecaster, spy], pd.concat(rows)[: 606 + 20], size=30, **quick | {"trials": 1})
    assert (min(ends), max(ends)) == (599, 619)


def test_an_update_adds_its_rows_and_a_new_fit_forgets(rows, plant, estimator, imputer):
    later = plant(300, seed=1, start="2025-01-01").assign(y=lambda table: table["y"] + 3)
    model = deepcopy(estimator).update(new_rows=later)
    found = trained_rows(pd.concat([*rows, later]), model.schema_, model.model_.arrays[ARRAY])
    assert found.tolist() == [True] * 600 + [False] * 300 + [True] * 300
    model = deepcopy(imputer).fit(later)
    assert not trained_rows(rows[0], model.schema_, model.model_.arrays[ARRAY]).any()


def test_other_readings_at_the_same_times_are_new(rows, plant, estimator):
    assert not trained_rows(plant(600, seed=5), estimator.schema_, estimator.model_.arrays[ARRAY]).any()


@given(st.integers(100, 30_000), st.booleans(), st.integers(0, 99))
def test_a_bounded_fingerprint_finds_every_training_row_and_few_others(plant, count, timed, seed):
    table = plant(count + 1000, seed).drop(columns=[] if timed else ["time"])
    schema = learn_schema(table)
    kept = fingerprint(table[:count], schema)
    found = trained_rows(table, schema, kept)
    assert len(kept) <= MOST_HASHES
    assert found[:count].all() and found[count:].sum() < 100
