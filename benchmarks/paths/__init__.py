"""Every everyday path beside the plain way to do the same: python -m benchmarks.paths [PART...]

Ours is the default recipe, but for features, which are the published ones. The plain ways are in
`benchmarks/plain/`. Their auction model has 400 trees a fold, about where the published folds stop
on 300 real days of 13 stocks.
"""

import compileall
import tempfile
from pathlib import Path

import tapereader
from benchmarks.paths import models, tables
from benchmarks.paths.bench import Bench
from benchmarks.paths.work import WAYS

PARTS = {part.__name__: part for part in (*tables.PARTS, *models.PARTS)}


def run(quick, parts=()):
    # As pip leaves an installed package, and as every baseline's libraries are.
    for package in (Path(tapereader.__file__).parent, Path(__file__).parents[1]):
        compileall.compile_dir(package, quiet=1)
    print("| work |", " | ".join(WAYS), "|\n|---|" + "--:|" * len(WAYS))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), quick)
        for name in parts or PARTS:
            for work in PARTS[name](bench):
                print(f"| {work.name} |", " | ".join(work.cells(bench.folder)), "|", flush=True)
