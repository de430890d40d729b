"""Options and steps that several commands share."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any

from gapless.atomic import check_writable
from gapless.cli.reading import add_reading_options, read_table
from gapless.errors import GaplessError

Commands = Any  # what `add_subparsers` returns; argparse keeps its type private


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _group(text: str) -> tuple[str, list[str]]:
    name, equals, members = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write NAME=A,B")
    return name, names(members)


def _bounds(text: str) -> tuple[str, list[float | None]]:
    name, _, limits = text.rpartition("=")
    try:
        low, high = (float(limit) if limit else None for limit in limits.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError("write COLUMN=LOW:HIGH, leaving out a side that has no limit") from None
    return name, [low, high]


def add_task_options(parser: argparse.ArgumentParser) -> None:
    """The keywords that every task takes. `--time` and `--series` are reading options."""
    add = parser.add_argument_group("model").add_argument
    add("--method", default="auto", metavar="NAME", help="auto (the default), linear, or a paper's network")
    add("--step", metavar="DURATION", help="the model's time step, such as 500ms; by default the rows' own")
    add("--inputs", type=names, metavar="A,B", help="the only columns that the model may read")
    add("--ignore", type=names, metavar="A,B", help="columns that the model may not read")
    add("--hold", type=names, metavar="A,B", help="columns logged on change, where silence means unchanged")
    add("--bounds", type=_bounds, action="append", metavar="A=LOW:HIGH", help="physical limits; may be repeated")
    add("--group", type=_group, action="append", metavar="NAME=A,B", help="a modality; may be repeated")
    add("--seed", type=int, default=0, metavar="N", help="the same seed and machine give the same model")
    add("--device", metavar="NAME", help="cpu or cuda; by default a GPU if there is one")
    add("--checkpoint", metavar="FOLDER", help="keep progress here, so that the same command resumes a killed fit")


def task_keywords(args: argparse.Namespace) -> dict[str, Any]:
    plain = ("method", "step", "inputs", "ignore", "hold", "seed", "device", "checkpoint")
    pairs = {"bounds": args.bounds, "groups": args.group}
    return {name: getattr(args, name) for name in plain} | {name: dict(given) for name, given in pairs.items() if given}


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="the format follows the ending; by default, CSV on stdout"
    )


def add_fit(
    fits: Commands, name: str, summary: str, build: Callable[[argparse.Namespace], Any]
) -> argparse.ArgumentParser:
    """Add `gapless fit NAME`, which fits the task that `build(args)` makes. Returns the parser, for more options."""

    def run(args: argparse.Namespace) -> None:
        check_writable(args.output)
        save_model(build(args).fit(read_table(args)), args.output)

    parser: argparse.ArgumentParser = fits.add_parser(name, help=summary, description=summary)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the model file to write")
    add_reading_options(parser)
    add_task_options(parser)
    parser.set_defaults(run=run)
    return parser


def save_model(model: Any, path: str) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun every process ends with the same model
        model.save(path)
        print(f"saved {path}", file=sys.stderr)


def load_model(path: str, *kinds: str) -> Any:
    """Open a model file, which must be for one of the tasks in `kinds`."""
    from gapless.tasks.base import load

    model = load(path)
    if kinds and model.kind not in kinds:
        raise GaplessError(
            f"{path} is a model for `gapless {model.kind}`; this needs `gapless fit {' or '.join(kinds)}`"
        )
    return model
