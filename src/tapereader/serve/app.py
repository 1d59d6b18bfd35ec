"""The paths that the service answers, behind one check of the token."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from tapereader.errors import InputError
from tapereader.live.json_lines import LONGEST_LINE
from tapereader.serve.access import Gate, Role, is_own_origin
from tapereader.serve.clients import MOST_CLIENTS, Client
from tapereader.serve.engine import Engine, encoded
from tapereader.serve.hub import Hub
from tapereader.serve.metrics import Metrics
from tapereader.serve.page import screen_page
from tapereader.serve.shared_session import Stopped

# A message that is too large is still read up to here, so that its sender can hear why.
MOST_BYTES_READ = 2 * LONGEST_LINE
_NO_TOKEN = (
    "the token is missing or wrong. Programs send it as Authorization: Bearer. For the screen, "
    "open the address that the service printed."
)


class App:
    """An ASGI application. It is warm once it has been given its `engine`."""

    def __init__(self, gate: Gate, hub: Hub, metrics: Metrics) -> None:
        self.engine: Engine | None = None
        self._gate, self._hub, self._metrics = gate, hub, metrics
        # One thread, so that messages are answered in the order in which they came.
        self._answering = ThreadPoolExecutor(1, "tapereader-answers")
        self._routes = Starlette(
            routes=[
                Route("/messages", self._post_message, methods=["POST"]),
                WebSocketRoute("/ws", self._socket),
                Route("/health", self._health),
                Route("/metrics", self._measured),
                Route("/", self._page),
                WebSocketRoute("/screen", self._socket),
                Route("/screen/stock", self._past),
            ],
            exception_handlers={HTTPException: _error_response},
            lifespan=self._running,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_public = scope["type"] == "lifespan" or (
            scope["type"] == "http" and scope["path"] == "/health"
        )
        try:
            if not is_public:
                scope["role"] = self._admitted(HTTPConnection(scope))
        except HTTPException as refusal:
            if scope["type"] == "http":
                await _body(Request(scope, receive), keep=0)
            await _error_response(None, refusal)(scope, receive, send)
        else:
            await self._routes(scope, receive, send)

    def _admitted(self, request: HTTPConnection) -> Role:
        # Strangers are counted and not logged, or they could fill the disk.
        role = self._gate.role(request)
        if role is None:
            self._metrics.error("unauthorized", None)
            raise HTTPException(401, _NO_TOKEN, {"WWW-Authenticate": "Bearer"})
        if request.scope["type"] == "websocket":
            if not is_own_origin(request):
                raise self._refusal(403, "forbidden", "a page of another origin may not connect.")
            if self._hub.clients.count(role) >= MOST_CLIENTS:
                cause = f"{MOST_CLIENTS} {role}s are connected, which is the limit."
                raise self._refusal(503, "too_many_clients", cause)
        return role

    @asynccontextmanager
    async def _running(self, _: Starlette) -> AsyncIterator[None]:
        ticking = asyncio.create_task(self._hub.tick())
        yield
        ticking.cancel()
        self._answering.shutdown(wait=False, cancel_futures=True)

    async def _post_message(self, request: Request) -> Response:
        role = request.scope["role"]
        message, size = await _body(request, keep=LONGEST_LINE if role == Role.PROGRAM else 0)
        return _json(await self._answer(message, size, role))

    async def _socket(self, socket: WebSocket) -> None:
        role, is_screen = socket.scope["role"], socket.scope["path"] == "/screen"
        await socket.accept()
        with self._hub.clients.joined(socket, role, is_screen) as client:
            if is_screen:
                client.post(self._hub.screen())
            while (event := await socket.receive())["type"] == "websocket.receive":
                message = event.get("bytes") or (event.get("text") or "").encode()
                try:
                    await self._answer(message, len(message), role, client)
                except HTTPException as refusal:
                    client.post(encoded({"error": refusal.detail}))

    async def _answer(
        self, message: bytes, size: int, role: Role, sender: Client | None = None
    ) -> str | None:
        if role != Role.PROGRAM:
            raise self._refusal(403, "forbidden", "the screen's token can only read.")
        if size > LONGEST_LINE:
            cause = f"the message is longer than {LONGEST_LINE >> 20} MiB, the limit."
            raise self._refusal(413, "too_large", cause)
        if self.engine is None:
            raise HTTPException(503, "the service is warming up.", {"Retry-After": "1"})
        try:
            update = await asyncio.get_running_loop().run_in_executor(
                self._answering, self.engine.answer, message, time.time()
            )
        except InputError as error:
            raise self._refusal(400, "bad_message", str(error)) from None
        except Stopped:
            raise HTTPException(503, "the service is stopping.") from None
        except Exception as error:
            # Such as a full disk. The next message may well succeed.
            cause = f"the message could not be answered: {error}"
            self._metrics.error("internal", cause, error)
            raise HTTPException(500, cause) from None
        self._hub.publish(update, sender)
        return update.answer

    async def _health(self, _: Request) -> Response:
        is_warm = self.engine is not None
        health = {"status": "ok" if is_warm else "warming up", **self._hub.health()}
        return _json(encoded(health), 200 if is_warm else 503)

    async def _measured(self, _: Request) -> Response:
        self._hub.measure()
        text = generate_latest(self._metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _page(self, request: Request) -> Response:
        text, headers = screen_page()
        response = HTMLResponse(text, headers=headers)
        self._gate.set_cookie(request, response)
        return response

    async def _past(self, request: Request) -> Response:
        return _json(encoded(self._hub.board.past_of(request.query_params.get("id", ""))))

    def _refusal(self, status: int, kind: str, cause: str) -> HTTPException:
        self._metrics.error(kind, cause)
        return HTTPException(status, cause)


async def _body(request: Request, keep: int) -> tuple[bytes, int]:
    """The request's body if it has at most `keep` bytes, and how many were read.

    Many clients cannot read a refusal until they have sent the whole of their request.
    """
    pieces, size = [], 0
    try:
        async for piece in request.stream():
            size += len(piece)
            if size <= keep:
                pieces.append(piece)
            elif size > MOST_BYTES_READ:
                break
    except ClientDisconnect:
        return b"", 0
    return b"".join(pieces) if size <= keep else b"", size


def _json(text: str | None, status: int = 200) -> Response:
    return Response(text, status, {"Cache-Control": "no-store"}, "application/json")


def _error_response(_: HTTPConnection | None, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = _json(encoded({"error": error.detail}), error.status_code)
    response.headers.update(error.headers or {})
    return response
