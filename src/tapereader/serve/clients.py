"""Open WebSockets. Each has an outbox of its own, so that no one ever waits for another."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from tapereader.serve.access import Role
from tapereader.serve.metrics import Metrics

# For each role, so that viewers cannot crowd out programs.
MOST_CLIENTS = 100
# About a whole day of three models' answers for 3,000 stocks. Outboxes share each text.
MOST_UNSENT_BYTES = 64 << 20
_POLICY_VIOLATION = 1008


class Client:
    def __init__(self, socket: WebSocket, role: Role, is_screen: bool, metrics: Metrics) -> None:
        self.role, self.is_screen, self.is_dropped = role, is_screen, False
        self._socket, self._metrics = socket, metrics
        self._outbox: deque[str] = deque()
        self._unsent = 0
        self._has_mail = asyncio.Event()

    def post(self, text: str) -> None:
        """Never waits. A client that has fallen too far behind is dropped instead."""
        if self.is_dropped:
            return
        if self._unsent > MOST_UNSENT_BYTES:
            self.is_dropped = True
            self._outbox.clear()
            self._metrics.error("slow_client", f"a {self.role} stopped reading, and is dropped.")
        else:
            self._outbox.append(text)
            self._unsent += len(text)
        self._has_mail.set()

    async def deliver(self) -> None:
        # Starlette raises RuntimeError for a socket that has already been closed.
        with suppress(WebSocketDisconnect, RuntimeError):
            while not self.is_dropped:
                await self._has_mail.wait()
                self._has_mail.clear()
                while self._outbox:
                    text = self._outbox.popleft()
                    self._unsent -= len(text)
                    await self._socket.send_text(text)
            await self._socket.close(_POLICY_VIOLATION, "you fell too far behind the answers.")


class Clients:
    def __init__(self, metrics: Metrics) -> None:
        self._open: list[Client] = []
        self._metrics = metrics

    def count(self, role: Role) -> int:
        return sum(client.role == role and not client.is_dropped for client in self._open)

    @property
    def has_screens(self) -> bool:
        return any(client.is_screen for client in self._open)

    @contextmanager
    def joined(self, socket: WebSocket, role: Role, is_screen: bool) -> Iterator[Client]:
        client = Client(socket, role, is_screen, self._metrics)
        delivering = asyncio.create_task(client.deliver())
        self._open.append(client)
        try:
            yield client
        finally:
            self._open.remove(client)
            delivering.cancel()

    def post_answer(self, text: str, sender: Client | None = None) -> None:
        """The sender has its answer first."""
        others = [client for client in self._open if client is not sender and not client.is_screen]
        for client in [sender, *others] if sender else others:
            client.post(text)

    def post_to_screens(self, text: str) -> None:
        for client in self._open:
            if client.is_screen:
                client.post(text)
