"""The figure class and the style of all charts. matplotlib is slow to import, so this is imported only for drawing."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR

_TRUETYPE = 42  # the PostScript font type
_STYLE = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": REFERENCE_COLOUR,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 9),
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "date.converter": "concise",
    "svg.fonttype": "none",  # the browser draws the text, including characters that matplotlib's font lacks
    "svg.hashsalt": "slaplan",
}


class NotebookFigure(Figure):
    """A figure that a notebook displays although it is not registered with pyplot, and that embeds TrueType fonts."""

    def savefig(self, fname: str | os.PathLike[str] | IO[bytes] | IO[str], **keywords: Any) -> None:
        """Save the figure as `Figure.savefig` does, but without Type 3 fonts, which publishers reject."""
        if keywords.get("format") == "pdf":
            from matplotlib.backends.backend_pdf import PdfPages  # slow to import

            # PdfPages embeds its fonts when it is closed, and the text must be encoded for the font type of that time.
            if isinstance(fname, PdfPages):
                super().savefig(fname, **keywords)
                return
        with matplotlib.rc_context({"pdf.fonttype": _TRUETYPE, "ps.fonttype": _TRUETYPE}):
            super().savefig(fname, **keywords)

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        with apply_chart_style():
            self.savefig(stream, format="png", dpi=110)
        return stream.getvalue()


@contextmanager
def apply_chart_style() -> Iterator[None]:
    """Use the project's matplotlib style within the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
