import numpy as np
import pandas as pd
import pytest

import gapless
from gapless import EstimatorConfig, GaplessError, SeriesClassifier, metrics
from gapless.cli import main


def machines(count, seed=0, rows=(20, 60)):
    """Worn machines shake faster. Their level and size say nothing, so only the order of readings tells."""
    rng = np.random.default_rng(seed)
    return pd.concat(
        pd.DataFrame(
            {
                "machine": f"m{number}",
                "shake": np.sin(np.arange(length) * (0.3 + 0.9 * (number % 2)) + rng.uniform(0, 6)),
                "noise": rng.normal(size=length),
                "worn": number % 2,
            }
        )
        for number, length in enumerate(rng.integers(*rows, count))
    ).reset_index(drop=True)


@pytest.fixture(scope="module")
def model():
    return SeriesClassifier("worn", series="machine").fit(machines(40))


def test_it_labels_unseen_series_from_their_shape(model):
    predicted = model.predict(machines(30, seed=1))
    assert list(predicted) == ["machine", "worn", "worn_p_0", "worn_p_1"]
    assert predicted.machine.tolist() == [f"m{number}" for number in range(30)]
    assert metrics.accuracy(np.arange(30) % 2, predicted.worn) >= 0.9


def test_a_series_is_labelled_the_same_alone_padded_or_reloaded(model, tmp_path):
    table = machines(6, seed=1)
    model.save(tmp_path / "m.gapless")
    padded = pd.concat([table[table.machine == "m3"], pd.DataFrame({"machine": ["m3"] * 9})])
    alone = gapless.load(tmp_path / "m.gapless").predict(padded)
    assert alone.worn_p_1.item() == pytest.approx(model.predict(table).worn_p_1[3], abs=1e-5)


def test_an_empty_series_gets_finite_probabilities(model):
    predicted = model.predict(pd.DataFrame({"machine": ["new"], "shake": np.nan, "noise": np.nan}))
    assert 0 < predicted.worn_p_1.item() < 1


@pytest.mark.parametrize("backbone", ["lstm", "transformer"])
def test_the_papers_model_reads_both_ways_and_skips_unlabelled_series(backbone):
    table = machines(16, rows=(260, 300))
    table["worn"] = table.worn.map({0: "new", 1: "worn"}).where(table.index % 7 == 0).mask(table.machine == "m0")
    config = EstimatorConfig.paper(steps=3, causal=False, backbone=backbone, width=8, layers=1)
    predicted = SeriesClassifier("worn", series="machine", method=config).fit(table).predict(table)
    assert len(predicted) == 16
    assert (predicted.worn_p_new + predicted.worn_p_worn).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize(
    ("table", "series", "message"),
    [
        (machines(4), "machine", "4 series have a label in 'worn'; give at least 10"),
        (machines(12), None, "series="),
        (machines(12).assign(worn=1), "machine", "1 classes"),
        (machines(12).assign(worn=lambda table: table.index % 2), "machine", "'m0' has more than one 'worn'"),
    ],
)
def test_a_fit_that_cannot_work_says_why(table, series, message):
    with pytest.raises(GaplessError, match=message):
        SeriesClassifier("worn", series=series).fit(table)


def test_the_commands_update_and_classify(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.gapless")
    machines(12, seed=2).to_csv("machines.csv", index=False)
    assert main(["update", "machines.csv", "--model", "m.gapless", "-o", "m.gapless"]) == 0
    assert main(["classify", "machines.csv", "--model", "m.gapless", "-o", "out.csv"]) == 0
    assert metrics.accuracy(np.arange(12) % 2, pd.read_csv("out.csv").worn) >= 0.9
