"""`gapless estimate` and `gapless classify`, and fitting their models."""

import argparse
from typing import Any

import gapless
from gapless.cli import options
from gapless.cli.plotting import add_plot, plotter
from gapless.cli.reading import add_reading_options, read_table


def _estimator(args: argparse.Namespace) -> Any:
    classes = True if args.classes == [] else args.classes or False
    return gapless.Estimator(args.target, classes=classes, repair=args.repair, **options.task_keywords(args))


def _classifier(args: argparse.Namespace) -> Any:
    return gapless.SeriesClassifier(args.target, **options.task_keywords(args))


def _predict(args: argparse.Namespace) -> None:
    from gapless.files import check_destination, write

    check_destination(args.output)
    plot = plotter(args, args.kind)
    model = options.load_model(args.model, args.kind)
    table = read_table(args)
    write(answers := model.predict(table), args.output)
    plot(table, answers, model)


def register(commands: options.Commands, fits: options.Commands) -> None:
    fit = options.add_fit(fits, "estimate", "learn to estimate columns from the others, row by row", _estimator)
    fit.add_argument("--target", type=options.names, required=True, metavar="A,B", help="the columns to estimate")
    fit.add_argument(
        "--classes",
        type=options.names,
        nargs="?",
        const=[],
        metavar="A,B",
        help="integer targets that are classes; with no names, all",
    )
    fit.add_argument("--repair", action="store_true", help="also give each sensor cleaned, with a fault flag")
    fit = options.add_fit(fits, "classify", "learn to give each series one label", _classifier)
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column that holds each series' label")

    for kind, summary in (
        ("estimate", "estimate each row from it and earlier rows"),
        ("classify", "label each series"),
    ):
        parser = commands.add_parser(kind, help=summary, description=summary)
        parser.add_argument("--model", required=True, metavar="FILE", help=f"made by `gapless fit {kind}`")
        options.add_output(parser)
        if kind == "estimate":
            add_plot(parser)
        add_reading_options(parser)
        parser.set_defaults(run=_predict, kind=kind)
