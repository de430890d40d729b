"""Folders of Parquet files on a local Ray cluster."""

import pandas as pd
import pytest

import gapless
from gapless.cli import main
from gapless.serve.cluster import connected

pytest.importorskip("ray")


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with connected("local", workers=2) as ray:
        yield ray


@pytest.fixture
def table(recipes):
    table = recipes.pumps(6, 72, seed=4)
    table.loc[:20, "flow"] -= 20.0004  # one pump breaks the limit and the rounding that training showed
    return table.sort_values("time", kind="stable", ignore_index=True)


@pytest.fixture
def folder(table, tmp_path):
    """A file a day, so that every series spans all of them."""
    (tmp_path / "in").mkdir()
    for day, rows in table.groupby(table["time"].dt.day):
        rows.to_parquet(tmp_path / "in" / f"day{day}.parquet")
    (tmp_path / "in" / "_SUCCESS").touch()
    return tmp_path / "in"


def assert_same(answer, expected):
    keys = [key for key in ("pump", "time") if key in expected]
    answer, expected = (each.astype({"pump": str}).sort_values(keys, ignore_index=True) for each in (answer, expected))
    pd.testing.assert_frame_equal(answer, expected, check_like=True, check_dtype=False, rtol=1e-4)


def test_the_cluster_keeps_to_loopback(cluster):
    assert [node["NodeManagerAddress"] for node in cluster.nodes()] == ["127.0.0.1"]


@pytest.mark.parametrize("name", ["estimate", "classify", "fill", "forecast"])
def test_results_equal_one_process(model, model_file, recipes, table, folder, tmp_path, name):
    assert main(["batch", str(folder), "--model", model_file(name), "-o", str(tmp_path / "out"), "--parts", "5"]) == 0
    assert len(list((tmp_path / "out").iterdir())) > 1
    assert_same(pd.read_parquet(tmp_path / "out"), recipes.answer(model(name), table))


def test_the_series_may_be_in_folder_names(model, table, tmp_path):
    table.to_parquet(tmp_path / "in", partition_cols=["pump"])
    gapless.run_folder(model("estimate"), tmp_path / "in", tmp_path / "out")
    assert_same(pd.read_parquet(tmp_path / "out"), model("estimate").predict(table))


def test_each_file_on_its_own(model, folder, tmp_path):
    written = gapless.run_folder(model("estimate"), folder, tmp_path / "out", per_file=True)
    assert [path.name for path in written] == ["day1.parquet", "day2.parquet", "day3.parquet"]
    assert_same(pd.read_parquet(written[1]), model("estimate").predict(pd.read_parquet(folder / "day2.parquet")))


def test_a_bad_file_is_named_and_leaves_no_output(model, table, folder, tmp_path):
    table.drop(columns="pump").to_parquet(folder / "day4.parquet")
    with pytest.raises(gapless.GaplessError, match=r"^\S*day4.parquet has no series column"):
        gapless.run_folder(model("estimate"), folder, tmp_path / "out")
    (folder / "day4.parquet").write_bytes(b"PAR1")
    with pytest.raises(gapless.GaplessError, match="cannot read .*day4.parquet"):
        gapless.run_folder(model("estimate"), folder, tmp_path / "out")
    with pytest.raises(gapless.GaplessError, match="already holds something"):
        gapless.run_folder(model("estimate"), folder, folder)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
