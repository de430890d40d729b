"""`gapless serve`."""

import argparse
import os
from pathlib import Path

from gapless.cli import options
from gapless.cli.stream import add_state_options, count
from gapless.errors import GaplessError


def register(commands: options.Commands, fits: options.Commands) -> None:
    summary = "answer tables and streams over HTTP"
    parser = commands.add_parser("serve", help=summary, description=summary)
    add = parser.add_argument
    add("model", metavar="FILE", help="made by `gapless fit`")
    add("--host", default="127.0.0.1", help="loopback by default; any other address needs a token")
    add("--port", type=int, default=8000, metavar="N", help="8000 by default; 0 for any free port")
    add("--token-file", metavar="FILE", help="holds the token that requests must bear; or set GAPLESS_TOKEN")
    add("--max-body", type=count, default=8 * 2**20, metavar="BYTES", help="of one request; 8 MiB by default")
    add_state_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    try:
        from gapless.serve.app import ServerSettings, serve
    except ModuleNotFoundError as error:
        raise GaplessError(f'serving needs {error.name}; in the gapless folder, run pip install ".[serve]"') from None

    token = os.environ.get("GAPLESS_TOKEN")
    if args.token_file:
        token = Path(args.token_file).read_text("utf-8-sig", "replace").strip()
    settings = ServerSettings(token, args.state, args.save_every, args.max_body, args.max_streams, args.evict_after)
    serve(options.load_model(args.model), args.host, args.port, settings)
