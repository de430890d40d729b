"""`gapless stress`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from gapless.cli.options import Commands
from gapless.cli.reading import add_reading_options, read_table
from gapless.errors import GaplessError

_SCENARIOS: dict[str, Any] = {"outage": (), "corruption": (), "high": (), "dead": False}


def register(commands: Commands, fits: Commands) -> None:
    summary = "measure how a model's error grows as sensors fail, next to simple baselines"
    parser = commands.add_parser("stress", help=summary, description=summary)
    add = parser.add_argument
    add("--model", required=True, action="append", metavar="FILE", help="a fitted model; repeat it to compare several")
    add(
        "-o",
        "--output",
        action="append",
        metavar="OUT",
        help="the page (.html) or its figures (.csv, .json); may be repeated; by default, CSV on stdout",
    )
    add("--trials", type=int, default=30, metavar="N", help="draws of each random damage; 30 by default")
    add("--size", type=int, metavar="N", help="the most rows, forecasts or series to score; by default a quick sample")
    add("--skip", action="append", choices=_SCENARIOS, default=[], help="leave a scenario out; may be repeated")
    add("--train", metavar="FILE", help="the model's training data, for the baselines to learn from")
    add("--allow-trained", action="store_true", help="score rows that the model was trained on, and say so")
    add("--folds", type=int, metavar="N", help="cross-validate a series classifier, fitting it afresh in each fold")
    add("--fold-by", metavar="COLUMN", help="keep series that share this column, such as a person, in one fold")
    add("--seed", type=int, default=0, metavar="N", help="of the damage")
    add_reading_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from gapless.files import write
    from gapless.report.conditions import Sweep
    from gapless.report.entrants import named
    from gapless.report.results import check_report_path
    from gapless.report.stress import stress

    outputs = [path for path in args.output or () if path != "-"]
    sources = {Path(path).resolve() for path in (*args.data, *args.model, args.train) if path}
    for path in outputs:
        check_report_path(path)
        if Path(path).resolve() in sources:
            raise GaplessError(f"the report would overwrite {path}; choose another name")
    models, table = named(args.model), read_table(args)
    train = args.train and read_table(argparse.Namespace(**{**vars(args), "data": [args.train]}))
    settings = {name: getattr(args, name) for name in ("trials", "size", "allow_trained", "folds", "fold_by", "seed")}
    sweep = Sweep(**{name: _SCENARIOS[name] for name in args.skip})
    report = stress(models, table, sweep=sweep, train=train, **settings)
    for path in outputs:
        report.save(path)
    if outputs != args.output:
        write(report.to_frame())
    print(report, *(f"saved {path}" for path in outputs), sep="\n", file=sys.stderr)
