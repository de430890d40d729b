"""`gapless batch`."""

import argparse

import gapless
from gapless.cli import options
from gapless.cli.stream import count


def register(commands: options.Commands, fits: options.Commands) -> None:
    summary = "run a saved model over a folder of Parquet files, on Ray"
    parser = commands.add_parser("batch", help=summary, description=summary)
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="Parquet files, in any depth of folders")
    add("--model", required=True, metavar="FILE", help="made by `gapless fit`; it says what is done")
    add("-o", "--output", required=True, metavar="FOLDER", help="a new folder for the results")
    add("--address", metavar="HOST:PORT", help="a Ray cluster; by default RAY_ADDRESS, or this machine alone")
    add("--workers", type=count, metavar="N", help="processes on this machine; by default one a core")
    add("--parts", type=count, metavar="N", help="groups of series; by default one for each 10 million cells")
    add("--per-file", action="store_true", help="take each file as a table of its own")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    keywords = {name: getattr(args, name) for name in ("address", "workers", "parts", "per_file")}
    gapless.run_folder(args.model, args.folder, args.output, **keywords)
