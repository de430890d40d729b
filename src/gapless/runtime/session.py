"""ONNX Runtime sessions."""

import onnxruntime


def open_session(graph: bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    """A CPU session; `threads=0` uses every core. One thread is fastest for a stream's small steps."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
