"""The service's log: one JSON object a line, on standard error, with no secret in it."""

import datetime as dt
import json
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tapereader.errors import DataWarning
from tapereader.runtime.progress import log


class JsonLines(logging.Formatter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        self._secrets = [secret for secret in secrets if secret]

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": utc_text(record.created),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", record.name.partition(".")[0]),
            "message": self._without_secrets(record.getMessage()),
        }
        if record.exc_info:
            line["traceback"] = self._without_secrets(self.formatException(record.exc_info))
        return json.dumps(line)

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text


@contextmanager
def json_logs(secrets: Iterable[str]) -> Iterator[None]:
    """Send our notes and warnings, and other libraries' warnings, through one formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(secrets))
    root, handlers, propagates = logging.getLogger(), log.handlers, log.propagate
    root.addHandler(handler)
    log.handlers, log.propagate = [], True
    try:
        with warnings.catch_warnings():
            # Python would show each text once, and remember it for as long as the process lives.
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = lambda message, *where, **more: warn("warning", str(message))
            yield
    finally:
        root.removeHandler(handler)
        log.handlers, log.propagate = handlers, propagates


def note(event: str, message: str) -> None:
    log.info(message, extra={"event": event})


def warn(event: str, message: str, fault: BaseException | None = None) -> None:
    """A `fault` is an error that nothing expected, which is logged with its traceback."""
    level = logging.ERROR if fault else logging.WARNING
    log.log(level, message, exc_info=fault, extra={"event": event})


def utc_text(seconds: float) -> str:
    """
    >>> utc_text(1_709_326_200.25)
    '2024-03-01T20:50:00.250+00:00'
    """
    return dt.datetime.fromtimestamp(seconds, dt.UTC).isoformat(timespec="milliseconds")
