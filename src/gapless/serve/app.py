"""`gapless serve`: one model behind HTTP."""

import asyncio
import gc
import logging
import socket
import warnings
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from gapless import __version__
from gapless.errors import GaplessError, GaplessWarning
from gapless.runtime.statefile import digest
from gapless.runtime.stream import Refusal
from gapless.serve import openapi
from gapless.serve.guard import Guard, Metrics, is_loopback, parse_json, read_body, reply
from gapless.serve.live import LiveStreams
from gapless.serve.roster import MOST_STREAMS, Roster
from gapless.serve.tables import answer_table

log = logging.getLogger("gapless")

SHORTEST_TOKEN = 16
_MOST_WAITING = 64  # tables, each of which holds its body in memory
_GRACE = 20  # seconds that requests in hand get after SIGTERM


@dataclass(frozen=True)
class ServerSettings:
    token: str | None = None
    state: str | None = None
    save_every: float = 60.0
    max_body: int = 8 * 2**20
    max_streams: int = MOST_STREAMS
    evict_after: float | None = None


class _Service:
    """Tables run on a thread of their own, one at a time, so that streams and probes are answered meanwhile."""

    def __init__(self, model: Any, settings: ServerSettings) -> None:
        self.model, self.settings, self.metrics = model, settings, Metrics()
        self.streams = None
        if hasattr(model, "stream"):
            roster = Roster(model.engine_, settings.state, settings.max_streams, settings.evict_after)
            self.streams = LiveStreams(roster, self.metrics)
        elif settings.state:
            raise GaplessError(f"a model for `gapless {model.kind}` has no streams to keep; leave out --state")
        self._worker, self._waiting, self._running = ThreadPoolExecutor(1), 0, False

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        stopping = asyncio.Event()
        saving = self.streams and asyncio.create_task(self.streams.keep_saved(self.settings.save_every, stopping))
        self._running = True
        yield
        self._running = False
        stopping.set()
        self._worker.shutdown(wait=False, cancel_futures=True)
        if saving:
            await saving

    async def table(self, request: Request) -> Response:
        if self._waiting >= _MOST_WAITING:
            raise HTTPException(503, f"{_MOST_WAITING} tables are waiting; try again shortly", {"Retry-After": "1"})
        self._waiting += 1
        try:
            body = await read_body(request, self.settings.max_body)
            is_csv = request.headers.get("content-type", "").startswith("text/csv")
            return await asyncio.wrap_future(self._worker.submit(answer_table, self.model, body, is_csv))
        finally:
            self._waiting -= 1

    async def live(self) -> Response:
        return reply({"status": "live"})

    async def ready(self) -> Response:
        if self._running and self._waiting < _MOST_WAITING:
            return reply({"status": "ready"})
        return reply({"status": "busy" if self._running else "stopped"}, 503)

    async def prometheus(self) -> Response:
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)


class _Shortcut:
    """Takes single updates straight to their route's handler: FastAPI's routing costs more than a batched update."""

    def __init__(self, app: ASGIApp, route: Any) -> None:
        self._app, self._route = app, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not scope["path"].startswith("/streams/"):
            return await self._app(scope, receive, send)
        scope.update(route=self._route, path_params={"id": scope["path"].removeprefix("/streams/")})
        request = Request(scope, receive)
        try:
            response = await self._route.endpoint(request)
        except HTTPException as error:
            response = await _problem(request, error)
        await response(scope, receive, send)


def _add_streams(app: FastAPI, streams: LiveStreams, engine: Any, max_body: int) -> None:
    described = openapi.stream_operations(engine.schema, engine.columns)

    @app.post("/streams/{id:path}", summary="Update one stream", openapi_extra=described["one"])
    async def update_one(request: Request) -> Response:
        answer = await streams.update_one(request.path_params["id"], parse_json(await read_body(request, max_body)))
        return reply(answer, answer["code"] if isinstance(answer, Refusal) else 200)

    app.add_middleware(_Shortcut, route=app.routes[-1])

    @app.post("/streams", summary="Update many streams, each on its own", openapi_extra=described["many"])
    async def update_many(request: Request) -> Response:
        return reply(await streams.update_many(parse_json(await read_body(request, max_body))))

    @app.get("/streams/{id:path}", summary="The latest answer, or a stale one", openapi_extra=described["latest"])
    async def latest(request: Request) -> Response:
        return reply(streams.latest(request.path_params["id"]))

    @app.delete("/streams/{id:path}", summary="End a stream", openapi_extra=described["end"])
    async def end(request: Request) -> Response:
        streams.end(request.path_params["id"])
        return reply({"ended": request.path_params["id"]})


async def _problem(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, GaplessError):
        return reply({"error": str(error)}, 422)
    return reply({"error": "the request failed; the server's log says why"}, 500)


def create_app(model: Any, settings: ServerSettings | None = None) -> FastAPI:
    """The ASGI application for a fitted model. Its streams are in memory, so run it in one process."""
    settings = settings or ServerSettings()
    if settings.token is not None and len(settings.token) < SHORTEST_TOKEN:
        raise GaplessError(f"the token is under {SHORTEST_TOKEN} characters; make one with `openssl rand -hex 24`")
    service, kind, schema = _Service(model, settings), model.kind, model.schema_
    about = {"task": kind, "digest": digest(model.model_), "schema": asdict(schema)}
    # The interactive pages would load their scripts from another site.
    app = FastAPI(title="gapless", version=__version__, lifespan=service.lifespan, docs_url=None, redoc_url=None)

    async def describe() -> Response:
        return reply(about)

    app.get("/health/live", summary="The process answers")(service.live)
    if service.streams:
        _add_streams(app, service.streams, model.engine_, settings.max_body)
    summary = f"{kind.capitalize()} from a whole table"
    app.post(f"/{kind}", summary=summary, openapi_extra=openapi.table_operation(kind, schema))(service.table)
    app.get("/health/ready", summary="The model and state are loaded, and there is room for work")(service.ready)
    app.get("/model", summary="The task, and the columns that it reads")(describe)
    app.get("/metrics", summary="Prometheus metrics", response_class=Response)(service.prometheus)
    for problem in (HTTPException, GaplessError, Exception):
        app.add_exception_handler(problem, _problem)
    app.add_middleware(Guard, token=settings.token, metrics=service.metrics)
    if settings.token:
        described = app.openapi()  # FastAPI keeps this very dict
        described.setdefault("components", {})["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"token": []}]
    return app


def serve(model: Any, host: str = "127.0.0.1", port: int = 8000, settings: ServerSettings | None = None) -> None:
    """Answer until SIGINT or SIGTERM, then finish the requests in hand and save the state."""
    if not is_loopback(host) and not (settings and settings.token):
        raise GaplessError(
            f"{host!r} is not a loopback address, so it needs a token; set GAPLESS_TOKEN or --token-file"
        )
    app = create_app(model, settings)
    warnings.filterwarnings("ignore", "no column", GaplessWarning)  # each answer names its own under "absent"
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise GaplessError(f"cannot listen on {host} port {port} ({error}); choose another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, lifespan="on", ws="none", timeout_graceful_shutdown=_GRACE
    )
    log.info("serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
    gc.freeze()  # or every large request would set off a walk through all that the libraries hold
    with listener:
        uvicorn.Server(config).run([listener])
