"""What the deployment benchmarks share: default models of the demo's weather, and readings for them."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np

import gapless

TARGETS = ["jfk_temp", "jfk_dew_point"]
UNFITTED = {
    "estimate": lambda: gapless.Estimator(TARGETS),
    "forecast": lambda: gapless.Forecaster(96),
    "tcf": lambda: gapless.Forecaster(96, method="tcf"),
}


def parser(description):
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    default = Path(tempfile.gettempdir(), "gapless-benchmark-models")
    made.add_argument("--models", type=Path, default=default, help="fitted models are kept here and reused")
    return made


def model_file(folder, name):
    path = folder / f"{name}.gapless"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        UNFITTED[name]().fit(gapless.demo.weather()).save(path)
    return path


def readings(model, count):
    """The model's inputs as plain dicts, with None in the record's real gaps."""
    return json.loads(gapless.demo.weather()[model.schema_.columns].head(count).to_json(orient="records"))


def seconds(call, repeats):
    """The time of each of some calls."""
    taken = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        taken.append(time.perf_counter() - began)
    return np.array(taken)
