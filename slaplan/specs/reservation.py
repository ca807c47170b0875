"""The `ProblemSpec` of reservation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slaplan.methods import reservation as methods
from slaplan.problems.reservation import restrictions
from slaplan.problems.reservation.generators import FAMILIES
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import TABLE_NAMES, Reservation, read_scenario
from slaplan.reports.reservation import page
from slaplan.specs.problem_spec import ProblemSpec

if TYPE_CHECKING:
    from slaplan.reproductions.claims import Findings
    from slaplan.reproductions.setup import Setup


def _reproduce_paper(setup: Setup) -> Findings:
    from slaplan.reproductions.reservation import reproduce

    return reproduce(setup)


SPEC = ProblemSpec[Reservation, Plan](
    read_scenario=read_scenario,
    table_names=TABLE_NAMES,
    generators=FAMILIES,
    get_size=lambda problem: round(float(problem.load.sum())),
    size_unit="erlangs",
    methods=methods.METHODS,
    build_formulation=methods.build_formulation,
    run_user_policy=methods.run_user_policy,
    has_future=lambda problem: False,
    list_restrictions=restrictions.list_restrictions,
    describe_result=page.describe_result,
    list_assumptions=page.list_assumptions,
    build_charts=page.build_charts,
    build_details=page.build_details,
    build_listings=page.build_listings,
    reproduce_paper=_reproduce_paper,
)
