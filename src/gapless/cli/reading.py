"""The options with which every command reads its data."""

import argparse
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from gapless.files import Source

# Name, placeholder and help. Each is the keyword of `gapless.read` with the same name.
_OPTIONS = (
    ("time", "A[,B]", "the time column, or the columns that hold its parts; none for no time"),
    ("series", "A[,B]", "the column that tells independent recordings apart; none for one recording"),
    ("settings", "FILE", "a TOML file of these options and of column roles"),
    ("separator", "CHAR", "one character, tab, or space for aligned text"),
    ("decimal", "MARK", "the decimal mark: . or ,"),
    ("encoding", "NAME", "such as utf-8, cp1250 or shift_jis"),
    ("sheet", "NAME", "a workbook's sheet, by name or number"),
    ("date_order", "ORDER", "dmy, mdy or ymd"),
    ("time_format", "FORMAT", "a strptime format; s, ms, us or ns for epoch numbers; or excel"),
    ("timezone", "ZONE", "the zone of the file's clock, such as Europe/Berlin or +01:00"),
    ("tag", "A[,B]", "long form: the column that names the sensor; none to keep the table as it stands"),
    ("value", "A", "long form: the column of readings"),
)
_LISTS = (
    ("missing", "a number or word that means no data; may be repeated"),
    ("keep", "a number or word that is a real reading, though it looks like a marker; may be repeated"),
)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="files or a folder; - for standard input")
    add = parser.add_argument_group("reading (each is found from the file unless given)").add_argument
    for name, placeholder, summary in _OPTIONS:
        add(f"--{name.replace('_', '-')}", metavar=placeholder, help=summary)
    add("--header", type=int, metavar="LINE", help="the line that holds the names; 0 if there is none")
    for name, summary in _LISTS:
        add(f"--{name}", action="append", metavar="VALUE", help=summary)
    add("--skip-bad", action="store_true", default=None, help="pass over unreadable times and cells")


def open_data(args: argparse.Namespace) -> "Source":
    from gapless.files import read_source

    names = [name for name, *_ in (*_OPTIONS, *_LISTS)]
    return read_source(args.data, **{name: getattr(args, name) for name in (*names, "header", "skip_bad")})


def read_data(args: argparse.Namespace) -> "Source":
    """The data with the form it came in. What was understood goes to standard error."""
    source = open_data(args)
    for note in source.frame.attrs["gapless"]["notes"]:
        print(f"read: {note}", file=sys.stderr)
    return source


def read_table(args: argparse.Namespace) -> "pd.DataFrame":
    return read_data(args).frame
