"""A fitted model in production: on a pipe, behind HTTP, as an ONNX file, and over folders on a cluster."""
