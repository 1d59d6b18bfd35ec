"""What a page is made of. Each kind of result has a function that fills in a `Layout`."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Key:
    """One entry of a chart's legend. `mark` is a line's dashes, a dot, a ring or a block."""

    name: str
    colour: str
    mark: str = "solid"


@dataclass(frozen=True)
class Chart:
    """`caption` says how to read the chart. With no `svg`, it says why there is none."""

    title: str
    caption: str
    svg: str = ""
    keys: Sequence[Key] = ()


@dataclass(frozen=True)
class Section:
    title: str
    charts: Sequence[Chart]


@dataclass(frozen=True)
class Tile:
    """A leading figure, shown large under the headline."""

    value: str
    name: str
    detail: str


@dataclass(frozen=True)
class PageLayout:
    """`tables` names the result's tables to list in full, and `terms` explains their columns."""

    title: str
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = ()
    tables: Sequence[str] = ()
    terms: Sequence[tuple[str, str]] = ()
