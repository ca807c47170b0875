"""Charts in one style, for pages, files and notebooks."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Readers with the common kinds of colour blindness can distinguish these.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5cb8", "#8c8c3a", "#555555")
VIOLATION_COLOUR = "#c62828"  # reserved for violations
REFERENCE_COLOUR = "#8a939b"  # bounds, targets and other references
MAX_LABEL_LENGTH = 32
_LABEL_SUFFIX_LENGTH = 8  # a shortened label keeps its end, where generated names differ
_WIDTH_INCHES = 9
_IMAGE_DPI = 160
_MAX_RATIO_FOR_DENSE_TICKS = 300  # of the two limits of a logarithmic axis


@dataclass(frozen=True, eq=False)
class Chart:
    """A chart that is drawn on demand.

    Attributes
    ----------
    name : str
        The name of its files, without a suffix.
    title : str
        Its heading.
    draw : callable
        Fills an empty figure. It passes users' text through `escape_label`, and draws thousands of marks as one
        collection with `rasterized=True`, which keeps a page small.
    caption : str
        How to read it.
    table : pandas.DataFrame, optional
        The data that it shows.
    height : float
        Its height in inches.
    """

    name: str
    title: str
    draw: Callable[[Figure], object]
    caption: str = ""
    table: pd.DataFrame | None = None
    height: float = 3.6

    def create_figure(self) -> Figure:
        """Return the chart with its title, as a matplotlib figure."""
        with self._draw_figure() as figure:
            figure.suptitle(
                escape_control_characters(self.title), x=0.01, ha="left", fontweight="bold", parse_math=False
            )
        return figure

    def render_image(self, image_format: str = "svg") -> bytes:
        """Return the chart without its title, as the content of an SVG, PNG or PDF file."""
        stream = io.BytesIO()
        metadata = {"Date": None} if image_format == "svg" else None
        with self._draw_figure() as figure:
            figure.savefig(stream, format=image_format, dpi=_IMAGE_DPI, metadata=metadata)
        return stream.getvalue()

    @contextmanager
    def _draw_figure(self) -> Iterator[Figure]:
        from slaplan.reports.canvas import NotebookFigure, apply_chart_style

        with apply_chart_style():
            figure = NotebookFigure(figsize=(_WIDTH_INCHES, self.height), layout="constrained")
            self.draw(figure)
            yield figure


def escape_label(text: object) -> str:
    """Return a user's text shortened and escaped, so that matplotlib shows it literally."""
    label = escape_control_characters(text)
    if len(label) > MAX_LABEL_LENGTH:
        label = f"{label[: MAX_LABEL_LENGTH - _LABEL_SUFFIX_LENGTH - 1]}…{label[-_LABEL_SUFFIX_LENGTH:]}"
    if label.startswith("_"):  # a legend omits such labels
        label = f" {label}"
    return label.replace("$", r"\$")


def use_thousands_separator(axis: Axis) -> None:
    """Format the ticks as in 12,000."""
    # Adding 0 turns -0.0 into 0.0.
    axis.set_major_formatter(lambda value, _: f"{value + 0:,.12g}".replace("-", "−"))


def format_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis at 0.1, 1, 10 and so on, and also at 2 and 5 if its range is short."""
    from matplotlib.ticker import LogLocator

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < _MAX_RATIO_FOR_DENSE_TICKS * low else (1,)))
    axis.set_minor_formatter("")
    use_thousands_separator(axis)
