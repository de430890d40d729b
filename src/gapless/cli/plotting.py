"""The `--plot` option of `fill`, `estimate` and `forecast`."""

import argparse
from collections.abc import Callable
from typing import Any


def add_plot(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="also draw the result, as .png, .svg or .pdf")


def plotter(args: argparse.Namespace, task: str) -> Callable[..., Any]:
    """Check `--plot` before any long work. Returns a function of the table, the result and the model that draws it."""
    if getattr(args, "plot", None) is None:
        return lambda *_: None
    from gapless.report import plots

    plots.check_plot(args.plot)
    return lambda *shown: getattr(plots, f"plot_{task}")(*shown, args.plot)
