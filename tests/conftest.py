import gc
import logging
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import fsspec
import pytest
from hypothesis import HealthCheck, settings

from tapereader import cli
from tapereader.runtime.host import brief_spinning

pytest_plugins = ["tests.auction.fixtures"]

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# Tests run side by side, where threads that spin while they wait would take each other's cores.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Test modules import PyTorch and LightGBM themselves, and not as the library does."""
    with brief_spinning():
        return (yield)


def pytest_collection_finish():
    """Otherwise each full collection of garbage walks through every library that was imported."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("real market data cannot be redistributed, and ../shared/data is absent")
    return folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run a command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with warnings.catch_warnings():
            warnings.simplefilter("default")
            code = cli.run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    yield run
    log = logging.getLogger("tapereader")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def s3(monkeypatch):
    """The URL of an empty bucket on a local server."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
    settings |= {"key": "test", "secret": "test", "client_kwargs": {"region_name": "eu-west-1"}}
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    fsspec.filesystem("s3").mkdir("bucket")
    yield "s3://bucket"
    reset = Request(f"{settings['endpoint_url']}/moto-api/reset", method="POST")
    build_opener(ProxyHandler({})).open(reset).close()
    server.stop()
