"""`gapless inspect`: say what was understood of the data."""

import argparse
import json
import shutil
import sys

from gapless.cli.options import Commands
from gapless.cli.reading import add_reading_options, open_data

_SUMMARY = "say what is in a file: span, step, series, gaps, markers and suspect readings"


def register(commands: Commands, fits: Commands) -> None:
    parser = commands.add_parser("inspect", help=_SUMMARY, description=_SUMMARY)
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    parser.add_argument("--thorough", action="store_true", help="search all of a large table for suspect readings")
    add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from gapless.report.inspection import inspect
    from gapless.report.inspection_text import ASCII_BLOCKS, BLOCKS, render

    if args.json:
        print(json.dumps(inspect(open_data(args), thorough=args.thorough), indent=2))
        return
    width = min(max(shutil.get_terminal_size().columns - 32, 20), 120)
    encoding = sys.stdout.encoding or "utf-8"
    text = render(inspect(open_data(args), width, args.thorough), BLOCKS if "utf" in encoding.lower() else ASCII_BLOCKS)
    print(text.encode(encoding, "replace").decode(encoding))
