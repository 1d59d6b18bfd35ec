"""Working in a forked process, where the parent's thread pools are gone and would hang.

Polars, LightGBM and PyTorch all wait for ever on threads that a fork does not copy. So in such a
process, reading and the estimators' methods run in a fresh interpreter, and the rest is refused.
"""

import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tapereader.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

_lost_threads: list[str] = []
_FRESH = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from tapereader.runtime import forks; forks.answer()"
)


def _note_fork() -> None:
    _lost_threads[:] = [name for name in ("polars", "lightgbm", "torch") if name in sys.modules]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def refuse_if_forked() -> None:
    if _lost_threads:
        raise InputError(
            f"this process was forked after {_lost_threads[0]} was loaded, and would hang here. "
            'Start processes with multiprocessing\'s "spawn" or "forkserver" method.'
        )


def fork_safe(function: Function) -> Function:
    """Run `function` afresh if need be. A method's changes to its object are brought back."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not _lost_threads:
            return function(*arguments, **keywords)
        request = pickle.dumps(sys.path) + pickle.dumps((call, arguments, keywords))
        # Both ends of this pipe are ours; nothing stored is ever unpickled.
        child = subprocess.run(
            [sys.executable, "-c", _FRESH], input=request, stdout=subprocess.PIPE, check=True
        )
        outcome, owner = pickle.loads(child.stdout)
        if isinstance(outcome, Exception):
            raise outcome
        if owner is None:
            return outcome
        vars(arguments[0]).update({k: v for k, v in vars(owner).items() if k.endswith("_")})
        return arguments[0] if outcome is owner else outcome

    return cast(Function, call)


def answer() -> None:
    """The fresh interpreter's side of `fork_safe`."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    try:
        outcome = function(*arguments, **keywords)
    except Exception as error:
        outcome = error
    pickle.dump((outcome, arguments[0] if "." in function.__qualname__ else None), answers)
