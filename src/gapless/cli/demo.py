"""`gapless demo`."""

import argparse
import logging
from pathlib import Path

from gapless.cli import options


def _run(args: argparse.Namespace) -> None:
    from gapless.demo.tour import run

    logging.getLogger("gapless").setLevel(logging.WARNING)  # the tour tells its own story
    run(args.output)


def register(commands: options.Commands, fits: options.Commands) -> None:
    summary = "fill, estimate and forecast real weather data, offline"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("gapless-demo"),
        metavar="FOLDER",
        help="for the results; gapless-demo by default",
    )
    parser.set_defaults(run=_run)
