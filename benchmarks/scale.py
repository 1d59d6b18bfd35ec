"""Time and peak memory from CSV on disk, at a tenth, one and ten times the contests' sizes.

python -m benchmarks.scale [auction] [identify] [published] [release]. Ten times needs
35 GB of disk.
"""

import shutil
import sys

import tapereader as tr
from benchmarks.harness import CACHE, in_child, in_shell
from benchmarks.inputs import auction_file, events_file
from benchmarks.release import environment as release_environment

SIZES = {"0.1×": 0.1, "1×": 1, "10×": 10}


def auction():
    model, out = CACHE / "auction-model", CACHE / "out.parquet"
    paths = {size: auction_file(round(481 * times), ".csv") for size, times in SIZES.items()}
    _row("auction train", paths, lambda it: _command("auction", "train", it, "--model", model), 2)
    _row("auction read", paths, lambda it: _reading("read_snapshots", it))
    _row("auction features", paths, lambda it: _command("auction", "features", it, "--out", out))
    _row(
        "auction predict",
        paths,
        lambda it: _command("auction", "predict", it, "--model", model, "--out", out),
    )
    out.unlink()


def identify():
    model, out = CACHE / "identify-model", CACHE / "out.parquet"
    paths = {size: events_file(round(20 * times)) for size, times in SIZES.items()}
    _row("identify train", paths, lambda it: _command("identify", "train", it, "--model", model), 2)
    _row("identify read", paths, lambda it: _reading("read_windows", it))
    _row(
        "identify predict",
        paths,
        lambda it: _command("identify", "predict", it, "--model", model, "--out", out),
    )


def published():
    seconds, peak = in_child(_published_seconds, auction_file(481, ".csv"))
    print(
        f"The published way, extrapolated from 30 trees: {seconds / 3600:.1f} hours, {peak:,.0f} MB"
    )


def release():
    """The default's training beside version 0.1's, each then scored on 20 later days."""
    data, later = auction_file(481), auction_file(20, first_day=481)
    for name, env in (("ours", {}), ("version 0.1", release_environment())):
        model = CACHE / "compared-model"
        shutil.rmtree(model, ignore_errors=True)
        seconds, peak = _command("auction", "train", data, "--model", model, env=env)
        gain = tr.load(model).score(later)
        print(f"| {name} | {seconds:,.1f} s, {peak:,.0f} MB | gain {gain:.3%} |", flush=True)


def _published_seconds(path):
    from benchmarks.plain.auction import training_seconds

    return training_seconds(path, 30, 6300)[0]


def _command(*arguments, env=None):
    return in_shell("-m", "tapereader", *arguments, "--quiet", env=env)


def _reading(function, path):
    return in_shell("-c", f"import tapereader as tr; tr.{function}({str(path)!r})")


def _row(name, paths, measure, sizes=3):
    figures = (measure(path) for path in list(paths.values())[:sizes])
    print(
        f"| {name} |", " | ".join(f"{s:,.1f} s, {mb:,.0f} MB" for s, mb in figures), "|", flush=True
    )


if __name__ == "__main__":
    print("| work |", " | ".join(SIZES), "|\n|---|--:|--:|--:|")
    for part in (auction, identify, published, release):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
