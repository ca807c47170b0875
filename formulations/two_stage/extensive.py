"""The extensive form in Pyomo: one block for each future's own model, and the first-stage variables that link them.

`f` is a future, `j` an offering of the fleet, `k` an offering of one future, and `c` a commitment.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyomo.core as pyo

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.formulations.components import Constraints, Expression, add_constraints
from slaplan.formulations.pyomo_bridge import Formulation
from slaplan.formulations.two_stage.master import BOUND_MARGIN
from slaplan.problems.two_stage.fleet import FleetTerms
from slaplan.problems.two_stage.levels import LevelTerms
from slaplan.problems.two_stage.objective import Amounts, Objective


@dataclass(frozen=True)
class ExtensiveForm:
    """The model, each future's own formulation, and a function that reads the first stage of a solution."""

    model: pyo.ConcreteModel
    formulations: Sequence[Formulation]
    decode_amounts: Callable[[], Amounts]

    def add_cost_bounds(self, bounds: Floats) -> None:
        """Strengthen the relaxation with the (futures,) proven lower bounds on `future_cost`."""
        costs = self.model.future_cost
        rows = ((f, costs[f] >= bound * (1 - BOUND_MARGIN)) for f, bound in enumerate(bounds.tolist()) if bound > 0)
        add_constraints(self.model, {"bound_future_cost": rows}, Budget())


def build_level_form(
    objective: Objective, formulations: Sequence[Formulation], terms: Sequence[LevelTerms], given: Amounts | None
) -> ExtensiveForm:
    """Link the futures' commitment levels. Each future's own bounds on them still apply."""
    model = _create_model(formulations)
    names = terms[0].commitments.names
    model.commitment_level = pyo.Var(range(len(names)), within=pyo.NonNegativeReals)
    links = (
        ((f, c), formulation.model.commitment_level[c] == level)
        for f, formulation in enumerate(formulations)
        for c, level in model.commitment_level.items()
    )
    add_constraints(model, {"same_level": links}, Budget())
    _add_objective(model, objective, [formulation.model.cost.expr for formulation in formulations])

    def decode_amounts() -> Amounts:
        levels = np.array([level.value or 0.0 for level in model.commitment_level.values()])
        for future_terms in terms:
            levels = levels.clip(future_terms.commitments.min_level, future_terms.commitments.max_level)
        return terms[0].name_levels(levels)

    if given is not None:
        for level, name in zip(model.commitment_level.values(), names, strict=True):
            level.fix(given[name])

    return ExtensiveForm(model, formulations, decode_amounts)


def build_fleet_form(
    objective: Objective,
    formulations: Sequence[Formulation],
    terms: Sequence[FleetTerms],
    fleet_names: pd.Index,
    max_count: int,
    given: Amounts | None,
) -> ExtensiveForm:
    """Link the futures' counts of VMs to a fleet of the offerings `fleet_names`. The formulations lack commitments."""
    model = _create_model(formulations)
    model.fleet = pyo.Var(range(len(fleet_names)), within=pyo.NonNegativeIntegers, bounds=(0, max_count))
    model.fleet_offerings = terms[0].offerings.loc[fleet_names].reset_index(drop=True)
    costs = [
        _FleetLinks(
            formulation.model, future_terms, dict(zip(fleet_names, model.fleet.values(), strict=True)), max_count
        ).cost
        for formulation, future_terms in zip(formulations, terms, strict=True)
    ]
    _add_objective(model, objective, costs)

    def decode_amounts() -> Amounts:
        counts = (round(count.value or 0) for count in model.fleet.values())
        return {name: count for name, count in zip(fleet_names, counts, strict=True) if count}

    if given is not None:
        for count, name in zip(model.fleet.values(), fleet_names, strict=True):
            count.fix(given.get(name, 0))

    return ExtensiveForm(model, formulations, decode_amounts)


class _FleetLinks:
    """Adds the top-up to one future's block. The block's `peak[k]` is the number of VMs that its plan uses."""

    def __init__(self, block: pyo.ConcreteModel, terms: FleetTerms, fleet: dict[str, pyo.Var], max_count: int) -> None:
        self._block = block
        self._terms = terms
        self._max_count = max_count
        offerings = range(len(terms.names))
        block.top_up = pyo.Var(offerings, within=pyo.NonNegativeReals, bounds=(0, max_count))
        self._running = [fleet.get(name, 0) + block.top_up[k] for k, name in enumerate(terms.names)]
        families = {
            "cover_plan": ((k, self._running[k] >= block.peak[k]) for k in offerings),
            "fleet_quota": self._limit_counts(),
        }
        if terms.max_types is not None:
            block.runs_type = pyo.Var(np.unique(terms.base_type).tolist(), within=pyo.Binary)
            families["fleet_types"] = self._limit_types(terms.max_types)
        unused_cost = sum(cost * (self._running[k] - block.peak[k]) for k, cost in enumerate(terms.vm_cost.tolist()))
        surcharge = sum(cost * block.top_up[k] for k, cost in enumerate(terms.surcharge.tolist()))
        self.cost = block.cost.expr + unused_cost + surcharge + self._add_commitments()
        add_constraints(block, families, Budget())

    def _limit_counts(self) -> Constraints:
        terms = self._terms
        for base_type in np.unique(terms.base_type[np.isfinite(terms.quota)]).tolist():
            offerings = np.flatnonzero(terms.base_type == base_type)
            yield base_type, sum(self._running[k] for k in offerings) <= float(terms.quota[offerings[0]])

    def _limit_types(self, max_types: int) -> Constraints:
        for k, base_type in enumerate(self._terms.base_type.tolist()):
            yield k, self._running[k] <= self._max_count * self._block.runs_type[base_type]
        yield "total", sum(self._block.runs_type.values()) <= max_types

    def _add_commitments(self) -> Expression:
        """Return the net cost of the commitments, whose levels each future chooses for itself."""
        commitments = self._terms.commitments
        if not commitments:
            return 0.0
        block = self._block
        indices = range(len(commitments))
        bounds = list(zip(commitments.min_level.tolist(), commitments.max_level.tolist(), strict=True))
        block.commitment_level = pyo.Var(indices, bounds=lambda _, c: bounds[c])
        block.covered_spend = pyo.Var(indices, within=pyo.NonNegativeReals)
        price = self._terms.price.tolist()
        spend = [
            sum(price[k] * self._running[k] for k in np.flatnonzero(commitments.type_commitment == c)) for c in indices
        ]
        families = {
            "cover_level": ((c, block.covered_spend[c] <= block.commitment_level[c]) for c in indices),
            "cover_spend": ((c, block.covered_spend[c] <= spend[c]) for c in indices),
        }
        add_constraints(block, families, Budget())
        return sum(
            hours * block.commitment_level[c] - commitments.horizon_hours * block.covered_spend[c]
            for c, hours in enumerate(commitments.paid_hours.tolist())
        )


def _create_model(formulations: Sequence[Formulation]) -> pyo.ConcreteModel:
    model = pyo.ConcreteModel("two_stage")
    for f, formulation in enumerate(formulations):
        formulation.model.cost.deactivate()
        model.add_component(f"future_{f}", formulation.model)
    model.futures = [formulation.model for formulation in formulations]
    return model


def _add_objective(model: pyo.ConcreteModel, objective: Objective, costs: Sequence[Expression]) -> None:
    model.future_cost = pyo.Expression(range(len(costs)), initialize=dict(enumerate(costs)))
    if objective.is_worst:
        model.worst_cost = pyo.Var(within=pyo.NonNegativeReals)
        rows = ((f, cost <= model.worst_cost) for f, cost in model.future_cost.items())
        add_constraints(model, {"bound_worst_cost": rows}, Budget())
        model.cost = pyo.Objective(expr=1.0 * model.worst_cost)
    else:
        weights = objective.weights.tolist()
        model.cost = pyo.Objective(expr=sum(weights[f] * cost for f, cost in model.future_cost.items()))
