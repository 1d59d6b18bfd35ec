"""Write requirements.lock: the installed version of everything that the dev extra needs."""

import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [line for it in ("dev", "cluster", "s3") for line in project["optional-dependencies"][it]]
waiting = [(Requirement(line), "") for line in project["dependencies"] + extras]
pins, seen = {}, set()
while waiting:
    wanted, extra = waiting.pop()
    name = canonicalize_name(wanted.name)
    if name == project["name"] or (wanted.marker and not wanted.marker.evaluate({"extra": extra})):
        continue
    installed = distribution(name)
    pins[name] = installed.version.partition("+")[0]
    for own_extra in {"", *wanted.extras} - {it for package, it in seen if package == name}:
        seen.add((name, own_extra))
        waiting += [(Requirement(line), own_extra) for line in installed.requires or []]

lines = [f"{name}=={version}" for name, version in sorted(pins.items())]
Path("requirements.lock").write_text("\n".join(["# Made by `make lock`.", *lines, ""]))
