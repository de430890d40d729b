"""`gapless update`."""

import argparse

from gapless.atomic import check_writable
from gapless.cli import options
from gapless.cli.reading import add_reading_options, read_table


def _run(args: argparse.Namespace) -> None:
    check_writable(args.output)
    options.save_model(options.load_model(args.model).update(read_table(args)), args.output)


def register(commands: options.Commands, fits: options.Commands) -> None:
    summary = "fine-tune a model on new rows, keeping the old weights unless the new ones validate better"
    parser = commands.add_parser("update", help="fine-tune a model on new rows", description=summary)
    parser.add_argument("--model", required=True, metavar="FILE", help="a model for any task")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="where to save it; may be the same file")
    add_reading_options(parser)
    parser.set_defaults(run=_run)
