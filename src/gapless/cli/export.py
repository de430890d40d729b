"""`gapless export`."""

import argparse
import sys
from pathlib import Path

from gapless.cli import options
from gapless.errors import GaplessError


def register(commands: options.Commands, fits: options.Commands) -> None:
    summary = "write a model as one ONNX file, to run in any language"
    parser = commands.add_parser("export", help=summary, description=summary)
    parser.add_argument("model", metavar="FILE", help="an estimator, a classifier, or a tcf or cinr-ca model")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the .onnx file to write")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from gapless.serve.onnx_file import export

    if Path(args.output).resolve() == Path(args.model).resolve():
        raise GaplessError(f"the export would overwrite {args.model}; name a file that ends in .onnx")
    export(options.load_model(args.model), args.output)
    print(f"saved {args.output}", file=sys.stderr)
