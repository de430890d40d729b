"""Training throughput, and TCF's latency at look-backs of 512 and 2,048, on one device.

python benchmarks/gpu.py [--device cuda] [--steps 300]

The TCF paper gives 5.8 and 18.3 ms on an A100. `--device cpu` runs the same code without a GPU.
"""

import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch
from deployed import TARGETS, parser, seconds
from recording import record

import gapless
from gapless.runtime.forecast_config import METHODS
from gapless.training.devices import choose_device
from gapless.training.loop import Schedule


def settle(device):
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def steps_per_second(model, device):
    """By the median time between steps of a real fit, which leaves out warming up, validating and exporting."""
    stamps, rate_at = {}, Schedule.rate_at

    def stamping(schedule, step):
        settle(device)
        stamps.setdefault((schedule, step), time.perf_counter())
        return rate_at(schedule, step)

    with patch.object(Schedule, "rate_at", stamping):
        model.set_params(device=str(device)).fit(gapless.demo.weather())
    return 1 / np.median(np.diff(list(stamps.values())))


@torch.inference_mode()
def tcf_milliseconds(config, lookback, device, repeats):
    """One look-back of 10 channels with 30% missing, to 96 steps."""
    network = gapless.nn.TCF(10, periods=[24, 168], config=config).to(device).eval()
    values, times = torch.randn(1, lookback, 10, device=device), torch.arange(lookback + 96.0, device=device)[None]
    observed = torch.rand_like(values) > 0.3

    def forecast():
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            network(values, observed, times)
        settle(device)

    return 1000 * np.median(seconds(forecast, 2 * repeats)[repeats:])


def main():
    options = parser(__doc__)
    options.add_argument("--device", default="cuda")
    options.add_argument("--steps", type=int, default=300, help="of each fit")
    arguments = options.parse_args()
    device, steps = choose_device(arguments.device), arguments.steps
    models = {
        "estimate": gapless.Estimator(TARGETS, method=gapless.EstimatorConfig(steps=steps)),
        "shie-rcft": gapless.Estimator(TARGETS, method=gapless.EstimatorConfig.paper(steps=steps)),
        "tcf": gapless.Forecaster(96, method=replace(METHODS["tcf"], steps=steps)),
        "cinr-ca": gapless.Imputer(method=gapless.ImputerConfig("cinr-ca", steps=steps)),
    }
    sizes = {"default": gapless.TCFConfig(), "a_token_a_step": gapless.TCFConfig(patch=1)}
    figures = {
        "training_steps_per_second": {name: steps_per_second(model, device) for name, model in models.items()},
        "tcf_milliseconds": {
            name: {lookback: tcf_milliseconds(config, lookback, device, steps // 6 + 1) for lookback in (512, 2048)}
            for name, config in sizes.items()
        },
    }
    record("gpu", {torch.cuda.get_device_name(device) if device.type == "cuda" else device.type: figures})


if __name__ == "__main__":
    main()
