"""Who may do what: the two tokens, the screen's cookie, and the check of a browser's origin."""

import hashlib
import hmac
import os
import secrets
from enum import StrEnum
from typing import Self
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import Response

from tapereader.errors import InputError

TOKEN_VARIABLE = "TAPEREADER_TOKEN"
# Slow to compute, so that a viewer cannot cheaply guess a weak token from the one derived from it.
_DERIVING_ROUNDS = 100_000
_COOKIE_SECONDS = 90 * 24 * 3600


class Role(StrEnum):
    PROGRAM = "program"
    VIEWER = "viewer"


class Tokens:
    """The viewer's follows from the program's, so that open screens outlive a restart."""

    def __init__(self, program: str, is_made: bool = False) -> None:
        self.program, self.is_made = program, is_made
        derived = hashlib.pbkdf2_hmac("sha256", program.encode(), b"viewer", _DERIVING_ROUNDS)
        self.viewer = derived[:16].hex()

    @classmethod
    def from_environment(cls) -> Self:
        if TOKEN_VARIABLE not in os.environ:
            return cls(secrets.token_hex(24), is_made=True)
        # A token that was read from a file often ends in a line break.
        token = os.environ[TOKEN_VARIABLE].strip()
        if not token:
            raise InputError(f"{TOKEN_VARIABLE} is empty. Set it to a secret, or unset it.")
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} must be plain ASCII, as a header has to carry it.")
        return cls(token)


class Gate:
    """Tells a request's role. Only the viewer's token counts in an address or a cookie."""

    def __init__(self, tokens: Tokens, port: int) -> None:
        self._tokens = tokens
        # Browsers share cookies among a host's ports, and a host may run several services.
        self._cookie = f"tapereader_{port}"

    def role(self, request: HTTPConnection) -> Role | None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            offered = bearer.strip()
            if _same(offered, self._tokens.program):
                return Role.PROGRAM
        else:
            offered = request.query_params.get("token", request.cookies.get(self._cookie, ""))
        return Role.VIEWER if _same(offered, self._tokens.viewer) else None

    def set_cookie(self, request: HTTPConnection, response: Response) -> None:
        # Lax, as a strict cookie is not sent when the screen is opened from a link elsewhere.
        response.set_cookie(
            self._cookie,
            self._tokens.viewer,
            max_age=_COOKIE_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.url.is_secure,
        )


def is_own_origin(request: HTTPConnection) -> bool:
    """Whether the request is from our own page, or from a program, which names no origin."""
    if "origin" not in request.headers:
        return True
    try:
        origin = urlsplit(request.headers["origin"]).netloc
    except ValueError:
        return False
    return bool(origin) and origin.lower() == request.headers.get("host", "").lower()


def _same(offered: str, token: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())
