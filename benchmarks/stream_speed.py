"""Time an estimator's `stream.update` against one forward pass of its peers, and against its own `predict`.

python benchmarks/stream_speed.py DATA_FOLDER [--models FOLDER] [--updates 1000000]

Needs neuralforecast. Everything runs on one thread, and the contestants take turns.
"""

import argparse
import logging
import os
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from neuralforecast.models import TSMixer, iTransformer
from recording import record

import gapless
from gapless.nn.estimation import EstimationNetwork
from gapless.training.export import set_weights

WINDOW = 64
CASES = {
    "room": ("room.parquet", {"target": "people", "classes": True}),
    "air": ("italy.parquet", {"target": ["CO(GT)", "C6H6(GT)", "NOx(GT)", "NO2(GT)"]}),
}


def updater(model, table):
    """A call that sends the next reading, as a dict with its time, for ever."""
    stream, step = model.stream(), pd.Timedelta(model.schema_.tick).to_pytimedelta()
    readings = cycle(table[model.schema_.columns].astype(object).where(table.notna(), None).to_dict("records"))
    now = table.time[0].to_pydatetime()

    def update():
        nonlocal now
        now += step
        return stream.update(next(readings), time=now)

    return update


def contestants(model, table):
    """name -> (call, rows that one call answers, calls in a turn)."""
    saved, channels = model.model_, len(model.schema_.columns)
    own = EstimationNetwork(saved.schema, model.engine_.targets, gapless.EstimatorConfig(), saved.facts["periods"])
    set_weights(own.eval(), saved.under("network"))
    window = torch.tensor(table[saved.schema.columns][:WINDOW].to_numpy(float))[None]
    batch = {"insample_y": torch.randn(1, WINDOW, channels)}
    calls = {"update": (updater(model, table), 1, 1000), "predict": (lambda: model.predict(table), len(table), 1)}
    calls["own network over its window"] = (lambda: own(window, window[..., 0] * 0), 1, 50)
    for build in (TSMixer, iTransformer):
        peer = build(h=1, input_size=WINDOW, n_series=channels).eval()
        calls[build.__name__] = (lambda peer=peer: peer(batch), 1, 200 if build is TSMixer else 20)
    return calls


def microseconds(call, count):
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count * 1e6


@torch.inference_mode()
def race(calls, turns=7):
    times = {name: [] for name in calls}
    for _ in range(turns):
        for name, (call, rows, count) in calls.items():
            times[name].append(microseconds(call, count) / rows)
    return {name: round(float(np.median(found)), 1) for name, found in times.items()}


def endurance(update, updates):
    def sample():
        latency = np.median([microseconds(update, 1) for _ in range(1000)])
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return {
            "microseconds": round(float(latency), 1),
            "resident_mib": round(pages * os.sysconf("SC_PAGESIZE") / 2**20, 1),
        }

    microseconds(update, 1000)
    early = sample()
    microseconds(update, updates - 2000)
    return {"at 1,000": early, f"at {updates:,}": sample()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, help="a folder of room.gapless and air.gapless, to skip fitting")
    parser.add_argument("--updates", type=int, default=1_000_000, help="in the endurance run; 0 for none")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    results = {}
    for name, (file, options) in CASES.items():
        table = pd.read_parquet(args.data / file)
        model = (
            gapless.load(args.models / f"{name}.gapless") if args.models else gapless.Estimator(**options).fit(table)
        )
        torch.set_num_threads(1)
        results[name] = {"microseconds a row": race(contestants(model, table))}
        if name == "room" and args.updates:
            results[name]["endurance"] = endurance(updater(model, table), args.updates)
    record("stream_speed", results)


if __name__ == "__main__":
    main()
