"""The command line: arguments in, one library call, result out."""

import atexit
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from tapereader.cli.shutdown import graceful_stops, skip_teardown
from tapereader.errors import InputError
from tapereader.io import outputs
from tapereader.runtime.host import brief_spinning

BAD_INPUT, FAILED = 2, 1
_STACK_BYTES = 64 << 20  # a thread gets less than compiling needs on some systems


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    from tapereader.cli.commands import app

    try:
        app(list(arguments), prog_name="tapereader")
    except SystemExit as stop:
        return int(stop.code or 0)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except MemoryError:
        return _fail("out of memory. Use fewer days or stocks, or a larger machine.", FAILED)
    except OSError as error:
        return _fail(f"{error.strerror or error}. Nothing was half written.", FAILED)
    return 0


def main() -> NoReturn:
    status = [FAILED]
    atexit.register(skip_teardown, status)
    # OpenBLAS's idle threads would spin on the cores that the work needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that a terminal cannot show
    # Python hears a signal only on its main thread, between calls. With the work on another
    # thread, Ctrl-C is heard at once even inside a long compiled call.
    work = threading.Thread(target=lambda: status.append(run(sys.argv[1:])), daemon=True)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _on_signal)
    threading.stack_size(_STACK_BYTES)
    with brief_spinning():
        work.start()
        threading.stack_size(0)
        while work.is_alive():
            work.join(0.2)
    sys.exit(status[-1])


def _on_signal(number: int, frame: object) -> None:
    if graceful_stops:
        graceful_stops.pop()()
    else:
        _stop(128 + number)


def _stop(status: int) -> NoReturn:
    for clean_up in outputs.cleanups:
        clean_up()
    os.write(2, b"\nStopped.\n")
    os._exit(status)


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
