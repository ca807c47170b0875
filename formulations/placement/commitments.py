"""The MILP's variables and constraints for commitments.

`k` is a commitment, and `i` a period in which no VM is launched or stopped.
"""

import numpy as np
import pyomo.core as pyo

from slaplan.core.arrays import Ints
from slaplan.formulations.components import Constraints, Expression, build_weighted_sum, set_values
from slaplan.formulations.placement.slots import Slots
from slaplan.problems.commitments.terms import Commitments, SpendCurve
from slaplan.problems.placement.instance import Instance


class CommitmentConstraints:
    """Adds `commitment_level[k]` and `excess_spend[k, i]`, the spend above the level, to a model that has `on`."""

    def __init__(self, instance: Instance, commitments: Commitments, slots: Slots, model: pyo.ConcreteModel) -> None:
        self._instance = instance
        self._commitments = commitments
        self._slots = slots
        self._model = model
        self._spend: dict[tuple[int, int], Expression] = {}
        self._hours: dict[tuple[int, int], float] = {}
        for k in range(len(commitments)):
            self._add_periods(k, np.flatnonzero(commitments.type_commitment[slots.type] == k))
        bounds = list(zip(commitments.min_level.tolist(), commitments.max_level.tolist(), strict=True))
        model.commitment_level = pyo.Var(range(len(commitments)), bounds=lambda _, k: bounds[k])
        model.excess_spend = pyo.Var(list(self._spend), within=pyo.NonNegativeReals)

    def build_net_cost(self) -> Expression:
        """Return the fees and the spend above the levels, less the whole spend, which the part `vm` includes."""
        model = self._model
        fees = build_weighted_sum(self._commitments.paid_hours.tolist(), model.commitment_level.values())
        excess_cost = build_weighted_sum(self._hours.values(), model.excess_spend.values())
        return fees + excess_cost - sum(self._hours[index] * spend for index, spend in self._spend.items())

    def limit_covered_spend(self) -> Constraints:
        """Yield the constraints that bound `excess_spend` from below."""
        for (k, i), spend in self._spend.items():
            yield (k, i), spend <= self._model.commitment_level[k] + self._model.excess_spend[k, i]

    def set_implied_values(self) -> None:
        """Set the levels to the cheapest ones for the values of `on`, and `excess_spend` to its lowest values."""
        model = self._model
        commitment = np.array([k for k, _ in self._spend], dtype=np.int64)
        spend = np.array([pyo.value(expression) for expression in self._spend.values()], dtype=float)
        hours = np.array(list(self._hours.values()))
        curves = [
            SpendCurve.from_periods(spend[commitment == k], hours[commitment == k]) for k in model.commitment_level
        ]
        set_values(model.commitment_level.values(), self._commitments.choose_levels(curves).tolist())
        levels = np.array([variable.value for variable in model.commitment_level.values()])
        set_values(model.excess_spend.values(), (spend - levels[commitment]).clip(0).tolist())

    def _add_periods(self, k: int, slot_indices: Ints) -> None:
        """Split the horizon at the instants and at the early launches of the commitment's slots."""
        instance = self._instance
        slots = self._slots
        times = np.union1d(instance.instants, slots.launch[slot_indices].clip(min=instance.first_instant))
        hours = np.diff(times) * instance.clock.hours_per_tick
        for i, time in enumerate(times[:-1]):
            launched = slot_indices[slots.launch[slot_indices] <= time]
            slices = slots.launch_slice[launched].clip(np.searchsorted(instance.instants, time, "right") - 1)
            variables = [self._model.on[index] for index in zip(launched.tolist(), slices.tolist(), strict=True)]
            self._spend[k, i] = build_weighted_sum(instance.types.price[slots.type[launched]].tolist(), variables)
            self._hours[k, i] = hours.item(i)
