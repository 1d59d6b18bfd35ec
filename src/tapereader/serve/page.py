"""The screen as one page, whose policy lets it run its own script and reach only this service."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from string import Template

# In the order in which they build on each other.
_SCRIPTS = ("words.js", "table.js", "chart.js", "views.js", "main.js")


@cache
def screen_page() -> tuple[str, dict[str, str]]:
    """Its text and its headers."""
    style, script = _text("style.css"), "\n".join(map(_text, _SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    )
    headers = {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
    }
    return Template(_text("page.html")).substitute(style=style, script=script), headers


def _text(name: str) -> str:
    return files("tapereader.serve").joinpath("screen", name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
