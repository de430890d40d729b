"""The command line: parse, call, print. Command modules import the library inside their handlers, for a quick start."""

import argparse
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from gapless import __version__
from gapless.errors import GaplessError

# Each has `register(commands, fits)`, which adds its commands and sets `run` on them.
_MODULES: list[str] = [
    "demo",
    "inspect",
    "fill",
    "forecast",
    "estimate",
    "stress",
    "update",
    "stream",
    "serve",
    "export",
    "batch",
]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gapless: {message}; see `{self.prog} --help`\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gapless", description="Fill, estimate and forecast sensor data that has holes and faults.")
    parser.add_argument("--version", action="version", version=f"gapless {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    fit = commands.add_parser("fit", help="train a model and save it to a file")
    fits = fit.add_subparsers(title="tasks", metavar="TASK", required=True)
    for name in _MODULES:
        import_module(f"{__name__}.{name}").register(commands, fits)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"gapless: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(arguments)
    log, handler = logging.getLogger("gapless"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (GaplessError, OSError) as error:
        print(f"gapless: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
    return 0
