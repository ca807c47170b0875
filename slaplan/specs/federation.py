"""The `ProblemSpec` of federation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slaplan.methods import federation as methods
from slaplan.problems.federation import restrictions
from slaplan.problems.federation.generators import FAMILIES
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.problem import TABLE_NAMES, Federation, read_scenario
from slaplan.reports.federation import page
from slaplan.specs.problem_spec import ProblemSpec

if TYPE_CHECKING:
    from slaplan.reproductions.claims import Findings
    from slaplan.reproductions.setup import Setup


def _reproduce_paper(setup: Setup) -> Findings:
    from slaplan.reproductions.federation import reproduce

    return reproduce(setup)


SPEC = ProblemSpec[Federation, Plan](
    read_scenario=read_scenario,
    table_names=TABLE_NAMES,
    generators=FAMILIES,
    get_size=lambda problem: len(problem.usage.names),
    size_unit="VMs",
    methods=methods.METHODS,
    build_formulation=methods.build_formulation,
    run_user_policy=methods.run_user_policy,
    has_future=lambda problem: True,
    list_restrictions=restrictions.list_restrictions,
    describe_result=page.describe_result,
    list_assumptions=page.list_assumptions,
    build_charts=page.build_charts,
    build_details=page.build_details,
    report_tables={"accounts": Federation.accounts},
    reproduce_paper=_reproduce_paper,
)
