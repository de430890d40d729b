"""Print the results as Markdown, or put them between the markers of a page.

python -m benchmarks.papers.tables [--budget 1] [--results FILE] [--page docs/papers.md]
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parents[1] / "results" / "papers.json"

PARTS = ("plain", "SHIE", "RCFT", "SHIE+RCFT")
VARIANTS = [f"{backbone} {part}" for backbone in ("LSTM", "Transformer") for part in PARTS]
ESTIMATORS = [*VARIANTS, "TSMixer", "iTransformer", "TSMixer, zeros in gaps", "auto", "auto+SHIE", "auto+RCFT"]
FORECASTERS = ["FEDformer", "VanillaTransformer", "Informer", "Autoformer", "LSTM", "GRU"]
SCALED = ["SHIE width 2", "SHIE width 32", "RCFT depth 1", "RCFT depth 4"]
REMOVED = ("sparse-aware embedding", "fusion attention", "dilated encoder", "hybrid filling")


def _columns(figure, levels, form="{}"):
    return [(form.format(level), figure, level) for level in levels]


def _areas(metric, *more):
    return [
        ("5% missing", f"missing {metric}", "0.05"),
        *_columns(f"mr_auc {metric}", ("0.25", "0.5", "0.75"), "MR-AUC {}"),
        *((title, f"mr_auc {other}", "0.75") for title, other in more),
    ]


_SPARSITIES = [(f"{rate:.0%}", "missing scaled_mse", f"{rate:g}") for rate in (0, 0.2, 0.4, 0.6, 0.8)]
_JOINT = ("imputation MAE", "error rate")

# Name: the runs' table, the rows, and for each column its title, figure and level.
TABLES = {
    "room": ("room", ESTIMATORS, _areas("error_rate", ("count MAE, 0.75", "count_mae"))),
    "grid": ("grid", ESTIMATORS, _areas("magnitude_mae", ("angle MAE, 0.75", "angle_mae"))),
    "activity": ("activity", ESTIMATORS, _areas("error_rate", ("1 − AUROC, 0.75", "one_minus_auroc"))),
    "cognition": (
        "cognition",
        [*VARIANTS, "TSMixer", "MBT", "CroSSL"],
        _areas("one_minus_auroc", ("error rate, 0.75", "error_rate")),
    ),
    "scaling": ("grid", ["Transformer SHIE+RCFT", *SCALED], _areas("magnitude_mae")),
    "joint": ("joint", VARIANTS, _columns("joint", _JOINT)),
    **{name: (name, ["TCF", *FORECASTERS, "linear"], _SPARSITIES) for name in ("electricity", "weather", "vitals")},
    "blocks": (
        "electricity",
        ["TCF", *FORECASTERS, "linear"],
        _columns("outage scaled_mse", ("12", "24", "48", "96"), "{} steps"),
    ),
    "ablations": ("electricity", ["TCF", *(f"TCF without {part}" for part in REMOVED)], _SPARSITIES),
    "latency": (
        "latency",
        ["TCF, patch 16", "TCF, patch 1", *FORECASTERS],
        _columns("latency", ("256", "512", "1024", "2048")),
    ),
}


def cell(values):
    """The mean over seeds, and half the distance between the best and the worst."""
    if not values:
        return "not run"
    decimals = max(0, 2 - int(np.floor(np.log10(np.mean(values) or 1))))
    spread = f" ± {np.ptp(values) / 2:.{decimals}f}" if values[1:] else ""
    return f"{np.mean(values):.{decimals}f}{spread}"


def markdown(name, runs):
    table, models, columns = TABLES[name]
    timed = table != "latency"
    rows = [["model", *(title for title, _, _ in columns), "seeds", *["CPU s"] * timed]]
    rows.append(["---"] * len(rows[0]))
    for model in models:
        own = [run for run in runs if (run["table"], run["model"]) == (table, model)]
        cells = [
            cell([run[figure][level] for run in own if level in run.get(figure, ())]) for _, figure, level in columns
        ]
        seconds = [f"{np.mean([run['seconds'] for run in own]):.0f}" if own else ""] if timed else []
        rows.append([model, *cells, str(len(own)), *seconds])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--budget", type=float, default=1)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--page", type=Path, help="a page with lines <!-- table NAME --> and <!-- end -->")
    args = parser.parse_args()
    runs = [run for run in json.loads(args.results.read_text()) if run["budget"] == args.budget]
    if args.page:
        marked = re.compile(r"(<!-- table (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
        text = args.page.read_text(encoding="utf-8")
        args.page.write_text(marked.sub(lambda at: f"{at[1]}{markdown(at[2], runs)}\n{at[3]}", text), encoding="utf-8")
    else:
        print(*(f"## {name}\n\n{markdown(name, runs)}" for name in TABLES), sep="\n\n")


if __name__ == "__main__":
    main()
