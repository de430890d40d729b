import sys
from pathlib import Path

import pytest
import torch

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.papers import data, experiments, tables
from benchmarks.papers.baselines import WholeSeries
from benchmarks.papers.multimodal import MBT, vicreg


@pytest.mark.parametrize(("fusion", "shared"), [(2, False), (1, True)])
def test_mbt_modalities_meet_only_through_the_bottleneck(fusion, shared):
    """One fusion layer writes to the bottleneck; it takes a second to read another modality from it."""
    torch.manual_seed(0)
    network = MBT([2, 3], 16, 4, 2, width=8, layers=3, fusion=fusion)
    first = torch.randn(1, 16, 2)
    one, other = (network.encode([first, torch.randn(1, 16, 3)])[0] for _ in range(2))
    assert torch.equal(one, other) != shared


def test_vicreg_matches_values_worked_by_hand():
    spread = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert vicreg(spread, spread + 1) == pytest.approx(10)
    assert vicreg(spread * 0, spread * 0) == pytest.approx(9.9)
    twins = spread[:, [0, 0]]  # covariance 4/3, twice off the diagonal, over a width of 2, in two views
    assert vicreg(twins, twins) == pytest.approx(100 * 2 * (4 / 3) ** 2)


@pytest.mark.parametrize("name", ["MBT", "CroSSL"])
def test_the_written_baselines_learn(plant, name):
    table = plant(640).drop(columns=["time", "y"]).assign(series=lambda t: t.index // 32)
    table = table.assign(label=table["series"] % 2, a=table["a"] + 3 * (table["series"] % 2))
    model = WholeSeries(name, data.Labelled(table, table, ["label"], {"series": "series"}, 32, 8), 30, 0).fit(table)
    chance = model.predict(table)["label_p_1"]
    assert chance[1::2].min() > chance[0::2].max()


def test_the_tables_show_every_cell_and_say_which_were_not_run():
    shown = {(table, model) for table, models, _ in tables.TABLES.values() for model in models}
    assert shown == {(table, model) for table, model, _, _ in experiments.cells()}
    runs = [
        {"table": "joint", "model": "LSTM plain", "seconds": 4, "joint": {"error rate": rate}} for rate in (0.1, 0.2)
    ]
    assert "| LSTM plain | not run | 0.150 ± 0.050 | 2 | 4 |" in tables.markdown("joint", runs)
