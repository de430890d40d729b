"""Table I of the CINR-CA paper, under its own protocol.

python benchmarks/cinr_table.py ETTh1.csv.gz [--seeds 5] [--models NAME ...]

Months are split 14/5/5 and cut into windows of 100 rows, and 10% of the cells are hidden. Each window is a series of
its own, so no model sees beyond it. SAITS is counted, not trained, and needs pypots.
"""

import argparse

import numpy as np
import pandas as pd
import torch
from recording import record
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from gapless import Imputer, ImputerConfig
from gapless.nn import CINRCA
from gapless.training.export import set_weights

WINDOW = 100
OURS = {
    "cinr-ca large": ImputerConfig("cinr-ca", width=20),
    "cinr-ca small": ImputerConfig("cinr-ca", width=10, heads=5),
    "cinr-ca large, no distance term": ImputerConfig("cinr-ca", width=20, local=False),
    "auto": "auto",
    "linear": "linear",
}
# The paper gives no sizes. These come near its 5.1 and 2.0 when only linear layers' multiply-adds are counted.
SAITS = {
    "saits large": {"d_model": 64, "d_ffn": 64, "d_k": 16, "d_v": 16},
    "saits small": {"d_model": 32, "d_ffn": 80, "d_k": 8, "d_v": 8},
}


def splits(path):
    """The sensors' names, and the training, validation and test windows, scaled by the training rows."""
    table = pd.read_csv(path, parse_dates=["date"]).rename(columns={"date": "time"})
    sensors, month = list(table.columns[1:]), pd.factorize(table.time.dt.to_period("M"))[0]
    training = table.loc[month < 14, sensors]
    table[sensors] = (table[sensors] - training.mean()) / training.std(ddof=0)
    parts = [table[mask] for mask in (month < 14, (month >= 14) & (month < 19), month >= 19)]
    parts = [part[: len(part) // WINDOW * WINDOW] for part in parts]
    return sensors, [part.assign(window=np.arange(len(part)) // WINDOW) for part in parts]


def count(infer, windows):
    """Millions a window: FLOPs (two per multiply-add, in every matrix product), and linear layers' multiply-adds."""
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        for window in torch.tensor(windows, dtype=torch.float32).split(1):
            infer(window.nan_to_num(), ~window.isnan())
    linear = sum(flops for op, flops in counter.get_flop_counts()["Global"].items() if "bmm" not in str(op))
    each = 1e6 * len(windows)
    return {"mflops": counter.get_total_flops() / each, "linear_multiply_adds": linear / 2 / each}


def as_windows(table, sensors):
    return table[sensors].to_numpy().reshape(-1, WINDOW, len(sensors))


def run_ours(method, sensors, train, test, seed):
    model = Imputer(series="window", method=method, seed=seed).fit(train)
    filled = as_windows(model.transform(test), sensors)
    if isinstance(method, str):
        return filled, {}
    network = CINRCA(len(sensors), method.width, method.heads, method.layers, 2 * method.width, method.local)
    set_weights(network, model.model_.under("weights"))
    return filled, count(network.impute, as_windows(test, sensors))


def count_saits(size, windows):
    from pypots import imputation

    network = imputation.SAITS(WINDOW, windows.shape[2], n_layers=1, n_heads=4, verbose=False, **size).model.eval()
    return count(lambda values, observed: network({"X": values, "missing_mask": observed.float()}), windows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--models", nargs="+", default=[*OURS, *SAITS], choices=[*OURS, *SAITS])
    args = parser.parse_args()
    sensors, parts = splits(args.data)
    truth = as_windows(parts[2], sensors)
    for name in args.models:
        errors, costs = [], []
        for seed in range(args.seeds):
            rng = np.random.default_rng(seed)
            train, _, test = (p.assign(**p[sensors].mask(rng.random((len(p), len(sensors))) < 0.1)) for p in parts)
            windows = as_windows(test, sensors)
            if name in OURS:
                filled, cost = run_ours(OURS[name], sensors, train, test, seed)
                errors.append(np.abs(filled - truth)[np.isnan(windows)].mean())
            else:
                cost = count_saits(SAITS[name], windows)
            costs.append(cost)
        row = pd.DataFrame(costs).mean().to_dict() | ({"mae": np.mean(errors), "sd": np.std(errors)} if errors else {})
        row |= {"seeds": args.seeds, "windows": [len(part) // WINDOW for part in parts]}
        record("cinr_table", {name: row})


if __name__ == "__main__":
    main()
