"""One self-contained HTML page from sentences, tables and charts. Jinja escapes all their text."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import Cells, escape_control_characters

if TYPE_CHECKING:
    from jinja2 import Template

    from slaplan.reports.charts import Chart

DEFAULT_MAX_ROWS = 40
MAX_SCROLLED_ROWS = 5000  # A browser lays out a longer table too slowly.


@dataclass(frozen=True)
class Card:
    """A statement with a verdict, which is shown as a badge."""

    badge: str
    title: str
    facts: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Section:
    """A heading with any of: paragraphs, a list of items, named facts, cards, a chart and a table."""

    title: str
    paragraphs: Sequence[str] = ()
    items: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    table: pd.DataFrame | None = None  # its index is not shown; `format_value` formats the cells
    chart: Chart | None = None
    max_rows: int = DEFAULT_MAX_ROWS
    cards: Sequence[Card] = ()

    @classmethod
    def from_chart(cls, chart: Chart) -> Section:
        """Return a section that shows `chart` under its title."""
        return cls(chart.title, chart=chart)

    @property
    def is_empty(self) -> bool:
        """Whether it has no content, in which case the page omits it."""
        return not (self.paragraphs or self.items or self.facts or self.cards or self.chart) and self.table is None


@dataclass(frozen=True, eq=False)
class Page:
    """The content of a report."""

    title: str
    answer: Sequence[str]  # sentences; the first is the headline
    sections: Sequence[Section] = ()
    tiles: Mapping[str, str] = field(default_factory=dict)  # the key figures, by name

    def render_html(self, is_document: bool = True) -> str:
        """Return a complete HTML document, or a fragment for a notebook whose styles affect nothing outside it."""
        return _load_template().render(page=self, is_document=is_document)


@cache
def _load_template() -> Template:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("slaplan.reports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"text": escape_control_characters, "cells": Cells.from_table, "data_url": _encode_data_url}
    return environment.get_template("page.html")


def _encode_data_url(chart: Chart) -> str:
    # In an <img> element, an SVG runs no script and shares no identifiers with the page.
    return "data:image/svg+xml;base64," + base64.b64encode(chart.render_image()).decode()
