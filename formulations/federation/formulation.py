"""The `Formulation` of the federation's MILP for the whole period."""

from pyomo.common.gc_manager import PauseGC

from slaplan.core.budget import Budget
from slaplan.formulations.federation.breaches import BreachModel
from slaplan.formulations.federation.milp import OfflineModel
from slaplan.formulations.pyomo_bridge import Formulation
from slaplan.problems.federation.instance import Instance
from slaplan.problems.federation.plan import Plan


def build_formulation(problem: Instance, budget: Budget, is_general: bool = False) -> Formulation[Plan]:
    """Build the MILP. Raises `TimeLimitExceeded` if `budget` expires first.

    With `is_general`, every expression equals the evaluator's value in every solution. Without it, the model omits
    the variables and constraints that minimising the cost makes redundant.
    """
    with PauseGC():
        milp = OfflineModel(problem, budget)
        encode_plan = BreachModel(milp, budget).encode_plan if is_general else milp.encode_plan
    return Formulation(milp.model, milp.decode_plan, encode_plan)
