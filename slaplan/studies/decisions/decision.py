"""The result of `decide`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from slaplan.core.errors import InputError
from slaplan.core.types import JsonObject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHOICE_COLUMNS = {
    "fleet": ["type", "zone", "market", "count", "price"],
    "commitments": ["name", "level", "owned", "to_buy", "discount"],
}


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """What to buy now, with its cost in each future and a bound on the cost of every other decision.

    Attributes
    ----------
    record : dict
        The content of `result.json`, from which the properties are read.
    plans : dict
        By the name of each future, the tables of its plan, as `check` takes them.
    reused : int
        The number of runs that were taken from the output directory.
    input_paths : tuple of Path
        The files that were read, which `save` never replaces.
    """

    record: JsonObject
    plans: Mapping[str, Mapping[str, pd.DataFrame]] = field(default_factory=dict)
    reused: int = 0
    input_paths: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"<Decision: {self.status}, {self.objective} cost {self.cost}, bound {self.bound}>"

    def _repr_html_(self) -> str:
        from slaplan.reports.decisions.page import build_decision_page

        return build_decision_page(self).render_html(is_document=False)

    @property
    def fixed(self) -> Literal["fleet", "commitments"]:
        """What is decided now."""
        return "fleet" if self.record["fixed"] == "fleet" else "commitments"

    @property
    def objective(self) -> str:
        """Either "expected" or "worst"."""
        return str(self.record["objective"])

    @property
    def status(self) -> str:
        """One of "optimal", which is proven, "feasible", and "unknown" if some future has no plan."""
        return str(self.record["status"])

    @property
    def valid(self) -> bool:
        """Whether there is a decision with a valid plan for every future."""
        return self.cost is not None

    @property
    def cost(self) -> float | None:
        """The expected or the worst cost of the decision with its plans."""
        return self._get_number("cost")

    @property
    def bound(self) -> float | None:
        """A proven lower bound on that cost for every decision, or for the given one with any plans."""
        return self._get_number("bound")

    @property
    def gap(self) -> float | None:
        """The relative gap between `cost` and `bound`."""
        return self._get_number("gap")

    @property
    def seconds(self) -> float:
        """The wall-clock duration, including that before a resumption."""
        return float(self.record["seconds"])

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C stopped the search."""
        return bool(self.record["interrupted"])

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages about the input and the search."""
        return tuple(self.record["notes"])

    @property
    def choice(self) -> pd.DataFrame:
        """The decision.

        A fleet has `type`, `zone`, `market`, `count` and `price`. Commitments have `name`, `level`, `owned`, `to_buy`,
        `discount` and `break_even`, the level above which buying costs more than not buying.
        """
        return self._get_table("choice", CHOICE_COLUMNS[self.fixed])

    @property
    def base_choice(self) -> pd.DataFrame:
        """The decision that is best if the scenario itself is the only future, in the columns of `choice`."""
        return self._get_table("base_choice", CHOICE_COLUMNS[self.fixed])

    @property
    def futures(self) -> pd.DataFrame:
        """A row for each future, with its `weight`, and the decision's `cost`, `bound` and `regret` there.

        `known_cost` is the cost if the future were known, and a regret is the excess over it. `base_cost` and
        `base_regret` are those of `base_choice`, and each other row of `alternatives` has such columns too.
        """
        return self._get_table("futures", ["future", "weight", "cost", "bound", "regret"])

    @property
    def alternatives(self) -> pd.DataFrame:
        """The objective of the `decision`, of planning on `base`, of `today`, of buying `nothing`, and if `known`."""
        return self._get_table("alternatives", ["alternative", "cost", "bound", "extra_cost"])

    @property
    def curve(self) -> pd.DataFrame:
        """The objective's `cost` at other levels of each commitment, with the best of the plans that were found."""
        return self._get_table("curve", ["name", "level", "cost"])

    @property
    def validation(self) -> JsonObject | None:
        """The decision's cost on fresh samples: the `mean`, its 95% interval from `low` to `high`, and the `worst`."""
        return self.record.get("validation")

    def answer(self) -> list[str]:
        """Return the conclusions as sentences. The first states the decision."""
        from slaplan.reports.decisions.sentences import describe_decision

        return describe_decision(self)

    def summary(self) -> JsonObject:
        """Return the content of `result.json`: `record` and the answer."""
        return self.record | {"answer": self.answer()}

    def plot(self, name: str | None = None) -> Figure:
        """Draw one of the report's charts.

        Parameters
        ----------
        name : str, optional
            "curve" (for commitments), "costs" or "regrets". The default is the first.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        InputError
            If there is no decision, or no such chart.
        """
        from slaplan.reports.decisions.charts import select_chart

        if not self.valid:
            raise InputError(f"There is no decision to plot: the status is {self.status}.")
        return select_chart(self, name).create_figure()

    def html(self) -> str:
        """Return the report as one HTML page that needs no other file and no network."""
        from slaplan.reports.decisions.page import build_decision_page

        return build_decision_page(self).render_html()

    def save(self, output_directory: str | Path) -> None:
        """Write `result.json`, its tables, `report.html`, and each future's plan in `futures/NAME`.

        Parameters
        ----------
        output_directory : str or Path
            The directory, which is created if it does not exist.

        Raises
        ------
        InputError
            If that would replace a file that slaplan did not write, that was modified, or that is an input.
        """
        from slaplan.reports.decisions.files import save_decision

        save_decision(self, Path(output_directory))

    def _get_number(self, key: str) -> float | None:
        return None if self.record[key] is None else float(self.record[key])

    def _get_table(self, key: str, empty_columns: list[str]) -> pd.DataFrame:
        table = pd.DataFrame(self.record.get(key) or dict.fromkeys(empty_columns, ()))
        return table.astype({name: float for name, column in table.items() if len(column) and column.isna().all()})
