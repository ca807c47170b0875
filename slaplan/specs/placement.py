"""The `ProblemSpec` of placement."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slaplan.formulations.placement.slots import estimate_coefficient_count
from slaplan.methods import placement as methods
from slaplan.methods.placement.commitment_hooks import COMMITMENT_HOOKS
from slaplan.problems.placement import restrictions
from slaplan.problems.placement.generators import FAMILIES
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.problem import TABLE_NAMES, Placement, read_scenario
from slaplan.reports.placement import business_case, migration, node_pools, page
from slaplan.specs.problem_spec import ProblemSpec

if TYPE_CHECKING:
    from slaplan.reproductions.claims import Findings
    from slaplan.reproductions.setup import Setup


def _reproduce_paper(setup: Setup) -> Findings:
    from slaplan.reproductions.placement import reproduce

    return reproduce(setup)


SPEC = ProblemSpec[Placement, Plan](
    read_scenario=read_scenario,
    table_names=TABLE_NAMES,
    generators=FAMILIES,
    get_size=lambda problem: len(problem.tenants),
    size_unit="tenants",
    methods=methods.METHODS,
    build_formulation=methods.build_formulation,
    estimate_model_size=lambda problem: estimate_coefficient_count(problem.instance),
    run_user_policy=methods.run_user_policy,
    has_future=methods.has_future,
    list_restrictions=restrictions.list_restrictions,
    list_unused_types=restrictions.list_unused_types,
    commitment_hooks=COMMITMENT_HOOKS,
    describe_result=page.describe_result,
    list_assumptions=page.list_assumptions,
    build_charts=page.build_charts,
    build_details=page.build_details,
    build_listings=page.build_listings,
    report_tables={
        "shopping_list": Placement.shopping_list,
        "moves": Placement.moves,
        "stops": Placement.stops,
        "steps": migration.build_step_table,
        "node_pools": node_pools.build_node_pool_table,
    },
    report_files={"karpenter.yaml": node_pools.format_manifest},
    revise_page=business_case.revise_page,
    json_table_names=("shopping_list", "moves", "stops"),
    build_record=migration.build_record,
    reproduce_paper=_reproduce_paper,
)
