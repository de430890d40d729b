"""What stands before every request: who may ask, how much they may send, and the count of it all."""

import hmac
import ipaddress
import time
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from pydantic_core import from_json, to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

PROBES = ("/health/live", "/health/ready")
_SECONDS = (0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 10)


@lru_cache(maxsize=64)
def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _names_loopback(header: bytes) -> bool:
    """For a Host or an Origin header."""
    try:
        return is_loopback(urlsplit("//" + header.decode("latin-1").rpartition("//")[2]).hostname)
    except ValueError:
        return False


def reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


async def read_body(request: Request, most: int) -> bytes:
    declared, chunks, size = request.headers.get("content-length", ""), [], 0
    if not declared.isdigit() or int(declared) <= most:
        while size <= most:
            message = await request.receive()
            if message["type"] == "http.disconnect":
                raise HTTPException(400, "the connection closed before the body ended")
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if size <= most and not message.get("more_body"):
                return b"".join(chunks)
    raise HTTPException(413, f"the body is over {most:,} bytes; send it in parts, or raise --max-body")


def parse_json(body: bytes) -> Any:
    try:
        return from_json(body, cache_strings="keys")
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON ({error}); send one JSON value") from None


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Histogram(
            "gapless_request_seconds", "Time to answer", ["route", "code"], buckets=_SECONDS, registry=registry
        )
        answers = Counter("gapless_answers", "Stream answers, by status or refused", ["status"], registry=registry)
        self.requests, self.answers = cache(requests.labels), cache(answers.labels)
        self.evictions = Counter("gapless_evictions", "Silent streams that made room", registry=registry)
        self.failed_saves = Counter("gapless_failed_saves", "Saves of the state that failed", registry=registry)


class Guard:
    """With a token, all but the probes need it. Without one, web pages from elsewhere must not reach this port."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._metrics, self._token = app, metrics, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, code = time.perf_counter(), 500

        async def noting(message: Any) -> None:
            nonlocal code
            code = message.get("status", code)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests(route, code).observe(time.perf_counter() - began)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        if self._token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scope["path"] in PROBES or (scheme.lower() == b"bearer" and hmac.compare_digest(given, self._token)):
                return None
            error = "this server needs its token; send the header `Authorization: Bearer TOKEN`"
            return reply({"error": error}, 401, {"WWW-Authenticate": "Bearer"})
        if _names_loopback(headers.get(b"host", b"localhost")) and _names_loopback(
            headers.get(b"origin", b"localhost")
        ):
            return None
        return reply({"error": "without a token this server answers only as localhost; set GAPLESS_TOKEN"}, 403)
