"""A trained network as arrays and as an ONNX graph."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

Axes = Mapping[int, str]
OPSET = 20


def to_onnx(network: nn.Module, inputs: Mapping[str, tuple[Tensor, Axes]], outputs: Mapping[str, Axes]) -> bytes:
    """Trace `network(*inputs)`. Each input has an example and its dynamic axes, such as `{0: "batch"}`."""
    graph = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        for name in ("Asinh", "Sinh"):  # in ONNX, but unknown to this exporter
            torch.onnx.register_custom_op_symbolic(f"aten::{name.lower()}", lambda g, x, op=name: g.op(op, x), OPSET)
        # The tracing exporter takes a second. The torch.export one takes over ten, and in torch 2.13 it fails on
        # the second recurrent network of a process.
        torch.onnx.export(
            network.cpu().eval(),
            tuple(example for example, _ in inputs.values()),
            graph,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={**{name: dict(axes) for name, (_, axes) in inputs.items()}, **outputs},
            opset_version=OPSET,
            dynamo=False,
        )
    return graph.getvalue()


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def set_weights(network: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
