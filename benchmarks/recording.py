"""Where the benchmarks keep their figures."""

import json
from pathlib import Path


def record(name, figures):
    """Print the figures to four digits, and merge them into benchmarks/results/NAME.json."""
    figures = json.loads(json.dumps(figures, default=float), parse_float=lambda text: float(f"{float(text):.4g}"))
    path = Path(__file__).parent / "results" / f"{name}.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(earlier | figures, indent=1) + "\n")
    print(json.dumps(figures), flush=True)
