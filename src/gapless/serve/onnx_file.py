"""A model as one ONNX file, which describes itself in its metadata."""

import json
import os
from dataclasses import asdict
from typing import Any

import numpy as np

from gapless import __version__
from gapless.atomic import replacing
from gapless.errors import GaplessError
from gapless.records import plain
from gapless.runtime.estimation import LONGEST_REPLAY
from gapless.table.schema import SECOND

_GRAPHS = {"estimate": "estimator", "classify": "classifier", "forecast": "forecast", "fill": "fill"}
_STANDALONE = {"forecast": "tcf", "fill": "cinr-ca"}


def export(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model's graph: raw readings with NaN in, the user's units out, and a dynamic batch axis."""
    kind, schema, graphs = model.kind, model.schema_, model.model_.graphs
    if _GRAPHS[kind] not in graphs:
        raise GaplessError(
            "this model includes the linear prior, which has no ONNX form; run it from its model file, "
            f"or fit one with --method {_STANDALONE[kind]}"
        )
    if kind == "fill" and model.repair:
        raise GaplessError("finding faults needs the linear prior, which has no ONNX form; fit without --repair")
    try:
        import onnx
    except ModuleNotFoundError:
        raise GaplessError("exporting needs the onnx package: pip install onnx") from None

    proto = onnx.load_from_string(graphs[_GRAPHS[kind]])
    if kind == "estimate" and schema.utc_offset:
        _take_utc(proto.graph, schema.utc_offset / SECOND)
    proto.producer_name, proto.producer_version = "gapless", __version__
    facts = {"task": kind, "schema": asdict(schema), "inputs": schema.columns, "step_seconds": schema.step / SECOND}
    described = facts | _outputs(model)
    onnx.helper.set_model_props(proto, {key: json.dumps(value, default=plain) for key, value in described.items()})
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())


def _outputs(model: Any) -> dict[str, Any]:
    """The names along the output's last axis, and whatever else a caller needs for this task."""
    if model.kind == "fill":
        return {"outputs": model.schema_.sensors, "window": int(model.model_.arrays["extras/window"][0])}
    engine = model.engine_
    if model.kind == "forecast":
        sizes = {"lookback": engine.layout.lookback, "horizon": engine.layout.horizon}
        return {"outputs": engine.targets, "known": engine.known, **sizes}
    if model.kind == "classify":
        return {"outputs": engine.targets.class_columns(*engine.targets.names), "classes": engine.labels}
    return {"outputs": engine.columns, "codes": engine.targets.coded(), "longest_gap": LONGEST_REPLAY}


def _take_utc(graph: Any, offset: float) -> None:
    """The network reads local standard time. Its callers should not have to know that."""
    from onnx import helper, numpy_helper

    if any(port.name == "time" for port in graph.input):
        for node in graph.node:
            node.input[:] = ["local_time" if name == "time" else name for name in node.input]
        graph.initializer.append(numpy_helper.from_array(np.array(offset), "utc_offset"))
        graph.node.insert(0, helper.make_node("Add", ["time", "utc_offset"], ["local_time"]))
