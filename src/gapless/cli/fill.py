"""`gapless fill` and `gapless fit fill`."""

import argparse
import sys
from contextlib import ExitStack
from typing import Any

from gapless.atomic import check_writable, replacing
from gapless.cli import options
from gapless.cli.plotting import add_plot, plotter
from gapless.cli.reading import add_reading_options, read_data

_REPAIR = "also replace spikes, shifted stretches and frozen readings"


def register(commands: options.Commands, fits: options.Commands) -> None:
    summary = "fill the gaps in a table, absent rows included"
    parser = commands.add_parser("fill", help=summary, description=summary)
    options.add_output(parser)
    add_plot(parser)
    add = parser.add_argument
    add("--model", metavar="FILE", help="a model from `gapless fit fill`; by default, one is fitted to DATA")
    add("--intervals", action="store_true", help="add 90%% bounds and a filled flag for each column")
    add("--max-gap", metavar="LENGTH", help="leave longer gaps whole: a duration such as 6h, or a number of steps")
    add("--repair", action="store_true", help=_REPAIR)
    add("--record", metavar="FILE", help="where the JSON account of every change goes; by default OUT.json")
    add_reading_options(parser)
    options.add_task_options(parser)
    parser.set_defaults(run=_run)
    fit = options.add_fit(fits, "fill", "learn to fill tables like this one", _build)
    fit.add_argument("--repair", action="store_true", help=_REPAIR)


def _build(args: argparse.Namespace) -> Any:
    from gapless.tasks.imputer import Imputer

    return Imputer(repair=args.repair, **options.task_keywords(args))


def _run(args: argparse.Namespace) -> None:
    from pathlib import Path

    from gapless.errors import GaplessError
    from gapless.files import check_destination
    from gapless.tasks.imputer import fill_with_record, prepare

    check_destination(args.output)
    plot = plotter(args, "fill")
    to_file = args.output not in (None, "-") and (Path(args.output).is_file() or not Path(args.output).exists())
    path = args.record or (f"{args.output}.json" if to_file else None)
    if path:
        check_writable(path)
        if any(
            Path(path).resolve() == Path(other).resolve() for other in (*args.data, args.output, args.model) if other
        ):
            raise GaplessError(f"the record would overwrite {path}; choose another name with --record")
    model = options.load_model(args.model, "fill") if args.model else None
    chosen = {"intervals": args.intervals, "max_gap": args.max_gap, "repair": args.repair}
    imputer = prepare(model, chosen, options.task_keywords(args))
    source = read_data(args)
    filled, record = fill_with_record(source.frame, imputer)
    with ExitStack() as stack:  # the record takes its place only once the table has taken its own
        if path:
            record.write(stack.enter_context(replacing(path)))
        source.write(filled, args.output)
    plot(source.frame, filled, imputer)
    ending = f"every change is listed in {path}" if path else "--record FILE lists every change"
    print(*record.summary(), *record.cautions(), ending, sep="\n", file=sys.stderr)
