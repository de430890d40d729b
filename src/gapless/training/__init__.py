"""Training with torch: the one loop, each task's objective, and export to ONNX."""

from importlib.util import find_spec

from gapless.errors import GaplessError

if find_spec("torch") is None:
    raise GaplessError("training a network needs PyTorch; this install only runs models: pip install torch onnx rich")
