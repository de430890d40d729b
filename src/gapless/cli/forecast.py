"""`gapless forecast` and `gapless fit forecast`."""

import argparse
from typing import Any

from gapless.cli.options import Commands, add_fit, add_output, add_task_options, load_model, names, task_keywords
from gapless.cli.plotting import add_plot, plotter
from gapless.cli.reading import add_reading_options, read_table
from gapless.errors import GaplessError

_FITTING = ("target", "known", "lookback", "step", "inputs", "ignore", "hold", "bounds", "group")


def register(commands: Commands, fits: Commands) -> None:
    fit = add_fit(fits, "forecast", "learn to forecast a table's sensors", _build)
    fit.add_argument("--horizon", required=True, metavar="N", help="steps (96) or time (4d) to forecast")
    _add_roles(fit)

    summary = "forecast what comes after a table's last row, with intervals"
    parser = commands.add_parser("forecast", help=summary, description=summary)
    add_output(parser)
    add_plot(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--horizon", metavar="N", help="fit on the table and forecast these steps (96) or this time (4d)"
    )
    source.add_argument("--model", metavar="FILE", help="use a model from `gapless fit forecast`")
    _add_roles(parser)
    parser.add_argument("--future", metavar="FILE", help="a table of the --known columns over the horizon")
    parser.add_argument("--level", type=_level, default=0.9, metavar="P", help="of the intervals; 0.9 by default")
    add_reading_options(parser)
    add_task_options(parser)
    parser.set_defaults(run=_run)


def _level(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("write a share between 0 and 1, such as 0.9")
    return float(text)


def _add_roles(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", type=names, metavar="A,B", help="the columns to forecast; by default every sensor")
    parser.add_argument("--known", type=names, metavar="A,B", help="columns whose future is given, such as a schedule")
    parser.add_argument("--lookback", metavar="N", help="steps or time that a forecast reads; 512 steps by default")


def _build(args: argparse.Namespace) -> Any:
    from gapless.tasks.forecaster import Forecaster

    return Forecaster(args.horizon, target=args.target, known=args.known, lookback=args.lookback, **task_keywords(args))


def _run(args: argparse.Namespace) -> None:
    from gapless import files

    files.check_destination(args.output)
    plot = plotter(args, "forecast")
    if args.model and (fixed := [name for name in _FITTING if getattr(args, name)]):
        raise GaplessError(f"--{fixed[0]} was settled when {args.model} was fitted; give it to `gapless fit forecast`")
    model = load_model(args.model, "forecast") if args.model else None
    history, future = read_table(args), files.read(args.future) if args.future else None
    model = model or _build(args).fit(history)
    files.write(forecast := model.predict(history, future, level=args.level), args.output)
    plot(history, forecast, model)
