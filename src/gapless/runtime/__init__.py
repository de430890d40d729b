"""What runs a fitted model: its file, its ONNX graphs and streams. No torch and no pandas."""
