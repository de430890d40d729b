"""`gapless stream`."""

import argparse
import io
import re
import sys
import time

from gapless.cli import options
from gapless.errors import GaplessError

_UNITS = {"ms": 1e-3, "": 1, "s": 1, "min": 60, "h": 3600, "d": 86400}


def seconds(text: str) -> float:
    """A duration, read without pandas so that a stream starts quickly."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s|min|h|d|)", text.strip().lower())
    if not found:
        raise argparse.ArgumentTypeError("write a duration as 500ms, 30s, 15min, 6h or 4d")
    return float(found[1]) * _UNITS[found[2]]


def count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError("write a whole number above 0")
    return int(text)


def add_state_options(parser: argparse.ArgumentParser) -> None:
    """The options of a long-running fleet, which `serve` shares."""
    add = parser.add_argument_group("state").add_argument
    add("--state", metavar="FILE", help="go on from this file if it exists, and save to it on stopping")
    add("--save-every", type=seconds, default=60.0, metavar="DURATION", help="also save this often; 60s by default")
    add("--max-streams", type=count, default=10_000, metavar="N", help="10,000 by default")
    add("--evict-after", type=seconds, metavar="DURATION", help="at the limit, a stream this long silent makes room")


def register(commands: options.Commands, fits: options.Commands) -> None:
    summary = "answer live readings, JSON lines or CSV, from standard input"
    parser = commands.add_parser("stream", help=summary, description=summary)
    add = parser.add_argument
    add("--model", required=True, metavar="FILE", help="made by `gapless fit estimate` or `gapless fit forecast`")
    add("--to", choices=("json", "csv"), help="the form of the answers; by default that of the input")
    add("--stale-after", type=seconds, metavar="DURATION", help="silence that earns a stale answer; 0 for never")
    add = parser.add_argument_group("reading (each is found from the model and the lines unless given)").add_argument
    add("--time", type=options.names, metavar="A[,B]", help="the time's key, or the columns that hold its parts")
    add("--series", metavar="A", help="the key that tells streams apart; without it in a message, its topic does")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="of dates in CSV")
    add("--time-format", metavar="FORMAT", help="of times in CSV: a strptime format; s, ms, us or ns; or excel")
    add("--missing", action="append", default=[], metavar="VALUE", help="means no data; may be repeated")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="UTF-8 by default")
    add = parser.add_argument_group("one tag per message").add_argument
    add("--tag", default="tag", metavar="A", help="the key that names the sensor; `tag` by default")
    add("--value", default="value", metavar="A", help="the key of its reading; `value` by default")
    add("--assemble", action="store_true", help='gather messages such as {"t1": 24.9} into steps too')
    add("--wait", type=seconds, metavar="DURATION", help="how long a step waits for its tags; one step by default")
    add_state_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from gapless.serve import pipe
    from gapless.serve.answers import AnswerWriter
    from gapless.serve.feed import Feed
    from gapless.serve.messages import Decoder, Form
    from gapless.serve.roster import Roster

    engine = options.load_model(args.model, "estimate", "forecast").engine_
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # no stream's name may end the others
    form = Form(args.time, args.series, args.tag, args.value, args.date_order, args.time_format, args.missing)
    decoder = Decoder(engine.schema, form)
    feed = Feed(
        Roster(engine, args.state, args.max_streams, args.evict_after),
        decoder,
        AnswerWriter(sys.stdout, decoder, args.to),
        time.monotonic(),
        assemble=args.assemble,
        wait=args.wait,
        stale_after=args.stale_after,
    )
    pipe.run(feed, sys.stdin.fileno(), args.encoding, args.save_every)
    if feed.refused and not feed.answered:
        raise GaplessError("no line could be answered; the messages above say why")
