"""The papers' experiments, rerun through `gapless.stress`. `python -m benchmarks.papers --help` lists the options."""
