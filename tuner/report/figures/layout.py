"""Figures of a paper's widths, whose labels stay inside them and clear of each other."""

import textwrap
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, Formatter, LogLocator, NullFormatter

from tuner.common.wording import short_names, shortened

COLUMN, PAGE = 3.4, 7.0  # widths in inches, of a two-column paper
GREY = "#aab2bd"
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei")
_LEGEND_SIZE, _LEGEND_LINE = 6.5, 0.125  # points, and inches
_LETTERS_PER_INCH = 16  # at that size, for wide letters


def style() -> dict[Any, Any]:
    return {
        "font.family": _installed_fonts(),
        "font.size": 8,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.use_mathtext": False,
        "legend.frameon": False,
        "text.parse_math": False,  # or what stands between two dollar signs is mathematics
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "savefig.dpi": 300,
    }


@cache
def _installed_fonts() -> list[str]:
    return [name for name in _FONTS if name in font_manager.get_font_names()]


@cache
def _drawable() -> set[int]:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _installed_fonts())
    return {code for font in fonts for code in font.get_charmap()}


def label(text: str, width: int = 22, lines: int = 3) -> str:
    """The text, wrapped to `width`. A letter that no font has is written as its code, not as a box."""
    text = "".join(letter if ord(letter) in _drawable() else f"\\u{ord(letter):04x}" for letter in text)
    return textwrap.fill(shortened(text, width * lines), width)


def labels(texts: Sequence[str], width: int = 22, lines: int = 2) -> list[str]:
    """Labels for the values of one key, which stay different however they are shortened."""
    whole = (label(text, 10**6) for text in texts)
    return [textwrap.fill(name, width) for name in short_names(list(whole), width * lines)]


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """Add a legend below the plots, in as many columns as fit. The figure grows by its height."""
    width, height = figure.get_size_inches()
    room = int(width * _LETTERS_PER_INCH)
    texts = [label(text, room - 8) for _, text in entries]
    columns = max(min(room // (max(map(len, texts)) + 8), len(texts)), 1)
    lines = -(-sum(text.count("\n") + 1 for text in texts) // columns)
    figure.set_size_inches(width, height + lines * _LEGEND_LINE)
    handles = [handle for handle, _ in entries]
    figure.legend(handles, texts, loc="outside lower center", ncols=columns, fontsize=_LEGEND_SIZE)


def plain_log_ticks(axis: Axis, values: Sequence[float], formatter: Formatter) -> None:
    """Label a logarithmic axis. Over less than a few decades, Matplotlib's own labels collide."""
    span = max(values) / min(values)
    steps = (1,) if span > 300 else (1, 3) if span > 10 else (1, 2, 5) if span > 3 else range(1, 10)
    axis.set(major_locator=LogLocator(subs=steps), major_formatter=formatter, minor_formatter=NullFormatter())


def clear_ticks(figure: Figure) -> None:
    """Names that touch are stood upright, and numbers that touch are thinned out."""
    for _ in range(4):
        figure.draw_without_rendering()
        crowded = [axis for plot in figure.axes for axis in (plot.xaxis, plot.yaxis) if is_crowded(axis)]
        if not crowded:
            return
        growth = 0.0
        for axis in crowded:
            texts, places = axis.get_majorticklabels(), axis.get_majorticklocs()
            are_names = axis.get_gid() == "names"
            if are_names and axis is axis.axes.xaxis and not texts[0].get_rotation():
                growth = max(growth, *(text.get_window_extent().width / figure.dpi for text in texts))
                axis.set_tick_params(labelrotation=90)
            elif are_names:
                axis.set_ticks(places[::2], [text.get_text() for text in texts[::2]])
            else:
                low, high = sorted(axis.get_view_interval())
                axis.set_major_locator(FixedLocator([at for at in places if low <= at <= high][::2]))
        rows = len({round(plot.get_position().y0, 2) for plot in figure.axes})
        figure.set_figheight(figure.get_figheight() + rows * growth)


def is_crowded(axis: Axis) -> bool:
    """True if two of its visible tick labels touch. The figure must have been laid out."""
    low, high = sorted(axis.get_view_interval())
    ticks = (
        tick for tick in axis.get_major_ticks(len(axis.get_majorticklocs())) if low <= tick.get_loc() <= high
    )
    texts = (tick.label1 for tick in ticks if tick.label1.get_visible() and tick.label1.get_text())
    margin = 1.5 if axis is axis.axes.xaxis else 0
    return any(
        one.overlaps(other) for one, other in pairwise(t.get_window_extent().padded(margin) for t in texts)
    )
