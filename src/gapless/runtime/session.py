"""ONNX Runtime sessions."""

import onnxruntime


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """A CPU session on one thread, which is fastest for small steps. Large jobs make several calls side by side."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
