"""Training the forecasting networks, and their ONNX graphs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gapless.linear.forecast_intervals import Intervals
from gapless.nn.forecast_gate import Gate
from gapless.nn.tcf import TCF, tcf_loss
from gapless.runtime.forecast_config import ForecasterConfig
from gapless.runtime.forecast_layout import Layout
from gapless.runtime.forecast_scene import Scene
from gapless.table.schema import SECOND, Schema
from gapless.training.devices import seeded
from gapless.training.export import set_weights, to_onnx, weights_of
from gapless.training.loop import Objective, Schedule, train

Arrays = Mapping[str, np.ndarray]
# A scene, what the network should output for it with NaN, and the weight of each error; all `[batch, target, lead]`.
Example = tuple[Scene, np.ndarray, np.ndarray]

_KNEE = 1.5  # of the loss on the linear forecast's errors, in standard deviations


class _Holed(nn.Module):
    """TCF as the other parts see it: NaN for a missing cell, and `[batch, target, lead]` out."""

    def __init__(self, tcf: TCF) -> None:
        super().__init__()
        self.tcf = tcf

    def forward(self, values: Tensor, times: Tensor, context: Tensor | None = None) -> Tensor:
        return self.tcf(values, ~values.isnan(), times, context).transpose(1, 2)


class Member:
    """One network of a forecaster, "gate" or "tcf", sized to fit `scene`."""

    def __init__(self, name: str, config: ForecasterConfig, scene: Scene, periods: list[float], seed: int = 0) -> None:
        self.name, self.config = name, config
        outputs = scene.record.layout.outputs
        sizes = {key: array.shape[-1] for key, array in self.inputs(scene).items()}
        self.network: Any
        with seeded(seed):
            if name == "gate":
                self.network = Gate(len(outputs), sizes)
            else:
                context = sizes.get("context", 0)
                tcf = TCF(sizes["values"], targets=outputs, periods=periods, context=context, config=config.tcf)
                self.network = _Holed(tcf)

    def inputs(self, scene: Scene) -> Arrays:
        return scene.gate_inputs() if self.name == "gate" else scene.tcf_inputs(self.config.span)

    @torch.no_grad()
    def predict(self, scene: Scene) -> np.ndarray:
        return self.network.eval()(**_tensors(self.inputs(scene))).numpy()

    def weights(self) -> dict[str, np.ndarray]:
        return weights_of(self.network)

    def load(self, weights: Arrays) -> "Member":
        set_weights(self.network, weights)
        return self

    def train_embedding_only(self) -> None:
        for name, weight in self.network.named_parameters():
            weight.requires_grad_("embedding." in name)

    def fit(
        self, draw: Callable[[np.random.Generator], Example], held: list[Example], steps: int, tuning: bool, **run: Any
    ) -> None:
        config = self.config
        rate = config.learning_rate * (0.3 if tuning else 1)
        schedule = Schedule(steps, rate, config.weight_decay, checks=10, patience=4, averaging=0.1, keep_start=tuning)
        train(_Forecasting(self, draw, held), schedule, label=f"training {self.name}", **run)

    @torch.no_grad()
    def attention(self, scene: Scene) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        inputs = _tensors(self.inputs(scene))
        maps, weights = self.network.eval().tcf.attention(observed=~inputs["values"].isnan(), **inputs)
        return {name: weights.numpy() for name, weights in maps.items()}, weights

    def graph(self, scene: Scene) -> bytes:
        """From `inputs(scene)` to the correction."""
        inputs = {name: (tensor, {0: "batch"}) for name, tensor in _tensors(self.inputs(scene)).items()}
        return to_onnx(self.network, inputs, {"correction": {0: "batch"}})

    def whole_graph(self, schema: Schema, layout: Layout, intervals: Intervals) -> bytes:
        """For TCF on its own: from raw readings to the forecast and its 90% bounds, in the user's units."""
        shapes = {
            "readings": (layout.lookback, len(schema.columns)),
            "time": (layout.lookback,),
            "future": (layout.horizon, len(layout.known)),
        }
        inputs = {name: (torch.zeros(2, *shape, dtype=torch.float64), {0: "batch"}) for name, shape in shapes.items()}
        network = _Standalone(self.network, schema, layout, intervals, self.config.span)
        return to_onnx(network, inputs, {name: {0: "batch"} for name in ("forecast", "lower", "upper")})


def _tensors(arrays: Arrays, device: torch.device | None = None) -> dict[str, Tensor]:
    return {name: torch.as_tensor(np.ascontiguousarray(array), device=device) for name, array in arrays.items()}


class _Forecasting(Objective):
    def __init__(self, member: Member, draw: Callable[[np.random.Generator], Example], held: list[Example]) -> None:
        super().__init__()
        self.network, self.member, self.draw = member.network, member, draw
        self.held = [(member.inputs(scene), truth, weight) for scene, truth, weight in held]
        self.mark: Tensor  # tells checkpoints of different data apart, and shows the device
        self.register_buffer("mark", torch.tensor(np.concatenate([truth for _, truth, _ in held])), persistent=False)

    def _errors(self, inputs: Arrays, truth: np.ndarray, weight: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        wanted, scale = _tensors({"truth": truth, "weight": weight}, self.mark.device).values()
        return self.network(**_tensors(inputs, self.mark.device)).float() * scale, wanted * scale, ~wanted.isnan()

    def forward(self, rng: np.random.Generator) -> Tensor:
        scene, *rest = self.draw(rng)
        forecast, truth, _ = self._errors(self.member.inputs(scene), *rest)
        config = self.member.config
        if config.linear:  # what the linear forecast leaves has heavy tails, which a squared loss would chase
            truth = forecast.detach() + (truth - forecast.detach()).clamp(-_KNEE, _KNEE)
        tcf = config.tcf if self.member.name == "tcf" else None
        penalties = (tcf.horizon_weight, tcf.smoothness) if tcf else (0, 0)
        return tcf_loss(forecast.transpose(1, 2), truth.transpose(1, 2), *penalties)

    def validate(self) -> float:
        total, count = 0.0, 0
        for example in self.held:
            forecast, truth, known = self._errors(*example)
            total, count = total + float((forecast - truth)[known].square().sum()), count + int(known.sum())
        return total / max(count, 1)


class _Standalone(nn.Module):
    """Inputs are float64 at the model's step: NaN-holed readings, their epoch seconds, and the known future."""

    def __init__(self, network: nn.Module, schema: Schema, layout: Layout, intervals: Intervals, span: int | None):
        super().__init__()
        self.network, self.schema, self.layout = network, schema, layout
        self.first = max(layout.lookback - (span or layout.lookback), 0)
        self.intervals = Intervals(torch.tensor(intervals.weights), None)
        self.multiples = torch.tensor(intervals.multiples(0.9))

    def forward(self, readings: Tensor, time: Tensor, future: Tensor) -> tuple[Tensor, ...]:
        schema, layout = self.schema, self.layout
        readings = layout.plausible(readings, torch)
        if schema.time is None:
            steps = torch.ones_like(readings[..., 0]).cumsum(1) - layout.lookback
        else:
            offset, rate = torch.tensor([(schema.utc_offset or 0) / SECOND, SECOND / schema.step], dtype=torch.float64)
            steps = (time + offset) * rate
        steps = torch.cat([steps, steps[:, -1:] + torch.arange(1, layout.horizon + 1, dtype=torch.float64)], 1)
        inputs = [layout.signals(readings, torch), steps, layout.context(readings, future, layout.horizon, torch)]
        outputs = self.network(*(part[:, self.first :] for part in inputs if part is not None)).transpose(1, 2)
        own = readings[..., layout.targets]
        size = self.intervals.size(layout.standard(own, layout.targets, torch), layout.horizon, torch)
        paths = layout.bounds(layout.readings(outputs.double(), torch), size.double(), self.multiples, torch)
        return tuple(layout.confine(paths, own, torch))
