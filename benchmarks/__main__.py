"""python -m benchmarks [NAME...] [--quick]: time us beside the plain way to do the same."""

import argparse
import importlib

from benchmarks.harness import show

NAMES = (
    *("features", "identify", "live", "long_session", "service", "long_service", "trees"),
    *("feeds", "live_feed", "awkward", "paths", "published", "speedups"),
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    parser.add_argument("--quick", action="store_true", help="small inputs, to check that it runs")
    arguments = parser.parse_args()
    for name in arguments.names:
        print(f"\n## {name}\n", flush=True)
        if rows := importlib.import_module(f"benchmarks.{name}").run(arguments.quick):
            show(rows)
