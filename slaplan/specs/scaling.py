"""The `ProblemSpec` of scaling."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slaplan.methods import scaling as methods
from slaplan.methods.scaling.commitments import COMMITMENT_HOOKS
from slaplan.methods.scaling.milp import estimate_coefficient_count
from slaplan.problems.scaling import restrictions
from slaplan.problems.scaling.evaluator import list_warnings
from slaplan.problems.scaling.generators import FAMILIES
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.problem import TABLE_NAMES, Scaling, read_scenario
from slaplan.reports.scaling import page
from slaplan.specs.problem_spec import ProblemSpec

if TYPE_CHECKING:
    from slaplan.reproductions.claims import Findings
    from slaplan.reproductions.setup import Setup


def _reproduce_paper(setup: Setup) -> Findings:
    from slaplan.reproductions.scaling import reproduce

    return reproduce(setup)


SPEC = ProblemSpec[Scaling, Plan](
    read_scenario=read_scenario,
    table_names=TABLE_NAMES,
    generators=FAMILIES,
    get_size=lambda problem: problem.steps,
    size_unit="steps",
    methods=methods.METHODS,
    build_formulation=methods.build_formulation,
    estimate_model_size=estimate_coefficient_count,
    run_user_policy=methods.run_user_policy,
    has_future=lambda problem: True,
    list_warnings=list_warnings,
    list_restrictions=restrictions.list_restrictions,
    list_unused_types=restrictions.list_unused_types,
    commitment_hooks=COMMITMENT_HOOKS,
    describe_result=page.describe_result,
    list_assumptions=page.list_assumptions,
    build_charts=page.build_charts,
    build_details=page.build_details,
    reproduce_paper=_reproduce_paper,
)
