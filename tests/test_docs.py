import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tapereader as tr

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [it for it in PAGES if "walkthrough" in it.name], ids=lambda it: it.stem
)
def test_a_walkthrough_runs(page, tmp_path):
    """Its sh and python blocks run in order, in one folder, with one set of Python names."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert len(blocks) >= 3
    script = ["import subprocess"]
    for language, code in blocks:
        shell = f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        script.append(code if language == "python" else shell)
    (tmp_path / "walkthrough.py").write_text("\n".join(script))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    outcome = subprocess.run(
        [sys.executable, "walkthrough.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert outcome.returncode == 0, outcome.stderr


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs/generate.py"))


def test_generated_pages_are_current(generator):
    for path, text in generator["pages"]().items():
        assert path.read_text() == text, "run `make docs`"


def test_every_parameter_has_its_meaning(generator):
    """Only a function of one or two parameters may describe them in its prose instead."""
    for name in set(tr.__all__) - {"__version__", *generator["NOT_CALLED_BY_USERS"]}:
        item = getattr(tr, name)
        parameters = set(inspect.signature(item).parameters)
        described = set(generator["parameter_meanings"](item))
        if inspect.isclass(item) or len(parameters) > 2 or described:
            assert described == parameters, name


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]
