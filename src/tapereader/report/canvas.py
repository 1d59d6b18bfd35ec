"""One chart's frame: the style, the axes' labels and margins, and the SVG.

Every chart is drawn as wide as a phone's screen, and a wider page shows several side by side, so
text keeps its size everywhere. Titles, legends and captions are HTML, which wraps.
"""

import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from tapereader.report.cells import printable
from tapereader.report.layout import Chart, Key

WIDTH, FONT_SIZE, NAME_WIDTH = 360, 11, 190
# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#F0E442")
BLUE, VERMILION = COLOURS[:2]
INK, GREY, PALE_GREY, PALE_BLUE = "#1c2430", "#6b7480", "#d9dde2", "#a6cee8"

_FONT, _TICK_INK = "DejaVu Sans", "#414a57"
_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, so that every script shows
    "text.parse_math": False,
    "font.family": _FONT,
    "font.size": FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab1ba",
    "grid.color": "#eaecef",
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    **dict.fromkeys(["text.color", "axes.labelcolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], "#aab1ba"),
    **dict.fromkeys(["xtick.labelcolor", "ytick.labelcolor"], _TICK_INK),
}
_TOP, _RIGHT, _AXIS_LABEL, _TICK, _GAP = 8, 18, 18, 8, 5
_MOST_TICKS = 7
# Matplotlib's style is global.
_drawing = threading.Lock()


@dataclass(frozen=True)
class Scale:
    """An axis: its label with the unit, and whether its values are fractions or whole numbers."""

    label: str
    percent: bool = False
    whole: bool = False


@contextmanager
def chart_style() -> Iterator[None]:
    """Draw in our style whatever the caller's, and leave theirs as it was."""
    style: Any = ["default", _STYLE]
    with _drawing, matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not")
        yield


class Canvas:
    """Axes to draw on, `height` high or else square."""

    def __init__(self, x: Scale, y: Scale, height: float | None = 185) -> None:
        self.figure, self.height = Figure(dpi=72), height
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.keys: list[Key] = []
        self.below: float = FONT_SIZE + _TICK
        self.labels, self._names_width = (x.label, y.label), 0.0
        self.x_ticks = _round_ticks(self.axes.xaxis, x)
        _round_ticks(self.axes.yaxis, y)

    def name_rows(self, places: Sequence[float], names: Sequence[Any]) -> None:
        """As plain text, since a tick costs five times as much to make and draw."""
        axes = self.axes
        axes.set_yticks([])
        beside = offset_copy(axes.get_yaxis_transform(), self.figure, -_GAP, 0, "points")
        for place, name in zip(places, names, strict=True):
            text = shortened(name, NAME_WIDTH)
            axes.text(0, place, text, transform=beside, ha="right", va="center", color=_TICK_INK)
            self._names_width = max(self._names_width, text_width(text))

    def chart(self, title: str, caption: str) -> Chart:
        axes, (x_label, y_label) = self.axes, self.labels
        left = _AXIS_LABEL + max(_widest_tick(axes.yaxis), self._names_width) + _TICK
        bottom, wide = _AXIS_LABEL + self.below, WIDTH - left - _RIGHT
        self.x_ticks.set_params(nbins=min(_MOST_TICKS, wide // (_widest_tick(axes.xaxis) + 6)))
        high = self.height or wide
        whole = bottom + high + _TOP
        self.figure.set_size_inches(WIDTH / 72, whole / 72)
        axes.set_position((left / WIDTH, bottom / whole, wide / WIDTH, high / whole))
        middle = min(left + wide / 2, WIDTH - text_width(x_label) / 2)
        self.figure.text(middle / WIDTH, 4 / whole, x_label, ha="center")
        upright: Any = {"ha": "center", "rotation": 90, "rotation_mode": "anchor"}
        self.figure.text(FONT_SIZE / WIDTH, (bottom + high / 2) / whole, y_label, **upright)
        return Chart(title, caption, self._svg(title), self.keys)

    def _svg(self, title: str) -> str:
        text = io.StringIO()
        with matplotlib.rc_context({"svg.hashsalt": title}):
            metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            self.figure.savefig(text, format="svg", metadata=metadata)
        svg = text.getvalue()
        # The style sheet would reach a whole notebook, and groups' ids repeat between charts.
        svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], count=1)
        return re.sub(r'<g id="\w+"', "<g", svg)


def _round_ticks(axis: Axis, scale: Scale) -> MaxNLocator:
    ticks = MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10], integer=scale.whole, min_n_ticks=1)
    axis.set_major_locator(ticks)
    label_ticks(axis, scale)
    return ticks


def _widest_tick(axis: Axis) -> float:
    texts = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    return max(map(text_width, texts), default=0)


def label_ticks(axis: Axis, scale: Scale) -> None:
    factor, unit = (100, "%") if scale.percent else (1, "")

    def text(value: float, place: int) -> str:
        return f"{round(value * factor, 10) + 0.0:,.10g}{unit}".replace("-", "−")

    axis.set_major_formatter(FuncFormatter(text))


def nothing_to_draw(title: str) -> Chart:
    return Chart(title, "The data gives no figures for this chart.")


@lru_cache(maxsize=4096)
def text_width(text: str) -> float:
    """In the font that Matplotlib ships, which is wider than those that the page asks for."""
    font = FontProperties(family=[_FONT], size=FONT_SIZE)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def shortened(name: Any, room: float) -> str:
    """The name as typed, or its two ends if it is wider than `room`."""
    whole = text = printable(name)
    keep = min(len(whole) // 2, 30)
    while keep > 1 and text_width(text) > room:
        keep -= 1
        text = f"{whole[:keep]}…{whole[-keep:]}"
    return text
