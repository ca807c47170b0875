"""Servers and limits as a MILP over the stationary probabilities. `i` indexes classes and `n` states."""

import math

import numpy as np
import pandas as pd
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.formulations.components import (
    Constraints,
    Expression,
    add_constraints,
    add_cost_objective,
    build_sum,
    build_weighted_sum,
    set_values,
)
from slaplan.formulations.pyomo_bridge import Formulation
from slaplan.formulations.reservation.window import MARGIN, MIN_SCALE, Window
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation
from slaplan.problems.reservation.trunk_reservation import compute_erlang_loss

HIGHS_OPTIONS = {"presolve": "off"}  # presolve is slower, and its substitutions multiply rounding errors
# The slack of a scaled equation, so that terms too small for the solver cannot make it infeasible.
EQUATION_TOLERANCE = 1e-8


class ReservationMilp:
    """The Pyomo model of a `Window`. Probabilities are scaled by their upper bounds, so that each is in [0, 1]."""

    def __init__(self, problem: Reservation, window: Window, budget: Budget) -> None:
        self.problem = problem
        self.window = window
        self.classes = range(len(problem.names))
        self.min_limits = window.min_limits.tolist()
        self.max_limits = window.max_limits.tolist()
        self.load = np.where(window.max_limits > 0, problem.load, 0.0).tolist()
        self.max_rejection = (window.max_rejection * (1 + MARGIN)).tolist()
        self.states = range(window.first_state, window.max_servers + 1)
        self.scale = dict(zip(self.states, window.compute_state_bounds(problem).tolist(), strict=True))
        self.admitted_classes = [i for i in self.classes if self.max_limits[i] == window.max_servers]
        self.refusals = [
            (i, n) for i in self.admitted_classes for n in range(self.min_limits[i], window.max_servers + 1)
        ]
        self.choices = [(i, n) for i, n in self.refusals if n < window.max_servers]

        model = pyo.ConcreteModel("reservation")
        self.model = model
        with PauseGC():
            model.servers = pyo.Var(within=pyo.Integers, bounds=(window.min_servers, window.max_servers))
            model.limit = pyo.Var(
                self.classes, within=pyo.Integers, bounds=lambda _, i: (self.min_limits[i], self.max_limits[i])
            )
            model.admits = pyo.Var(self.choices, within=pyo.Binary)
            model.state = pyo.Var(self.states, bounds=(0, 1))
            model.refused = pyo.Var(self.refusals, bounds=(0, 1))
            # Plain dictionaries are faster to index than Pyomo's components.
            self.admits = dict(model.admits.items())
            self.state = dict(model.state.items())
            self.refused = dict(model.refused.items())
            model.rejection = pyo.Expression(self.classes, rule=lambda _, i: self.build_rejection(i))
            loss_costs = enumerate(problem.total_loss_cost.tolist())
            loss = sum(loss_cost * model.rejection[i] for i, loss_cost in loss_costs if loss_cost)
            add_cost_objective(model, {"capacity": problem.server_price * model.servers, "rejections": loss})
            self._add_constraints(budget)

    def _add_constraints(self, budget: Budget) -> None:
        families = {
            "balance": self.generate_balance(),
            "total": self.generate_total(),
            "target": self.generate_target(),
            "refuse_within_state": self.generate_refuse_within_state(),
            "refuse_only_from_limit": self.generate_refuse_only_from_limit(),
            "admit_only_below_limit": self.generate_admit_only_below_limit(),
            "threshold": self.generate_threshold(),
            "count_limit": self.generate_count_limit(),
            "largest_limit": self.generate_largest_limit(),
            "fewest_servers": self.generate_fewest_servers(),
        }
        add_constraints(self.model, families, budget)
        self.model.cuts = pyo.ConstraintList()

    def build_formulation(self, excluded_bound: float) -> Formulation:
        """Tie `servers` to the largest limit, which minimising does not ensure under users' added constraints."""
        model = self.model
        model.has_largest_limit = pyo.Var(self.classes, within=pyo.Binary)
        model.one_largest_limit = pyo.Constraint(expr=pyo.quicksum(model.has_largest_limit.values()) == 1)
        model.servers_at_largest_limit = pyo.Constraint(pyo.Any)
        for i in self.classes:
            slack = (self.window.max_servers - self.min_limits[i]) * (1 - model.has_largest_limit[i])
            model.servers_at_largest_limit[i] = model.servers <= model.limit[i] + slack
        model.violations = pyo.Expression(expr=0)  # A plan that misses a target is not valid.
        model.classes = pd.DataFrame({"class": self.problem.names})
        model.states = pd.DataFrame({"busy_servers": self.states, "scale": self.scale.values()}, index=self.states)
        return Formulation(
            model,
            self.decode_plan,
            self.encode_plan,
            excluded_bound=excluded_bound,
            exclude_plan=self.exclude_plan,
            highs_options=HIGHS_OPTIONS,
            omitted_plans=f"plans that cost more than {excluded_bound:,.6g}" if excluded_bound < math.inf else None,
        )

    def decode_plan(self) -> Plan:
        """Return the plan in the variables' current values."""
        return self.problem.plan_of([round(self.model.limit[i].value or self.min_limits[i]) for i in self.classes])

    def encode_plan(self, plan: Plan) -> None:
        """Set the variables' values to the valid `plan`. Raises `InputError` if it is outside the window."""
        model = self.model
        limits = self.problem.get_limits(plan)
        servers = max(limits)
        self._validate_limits(limits)
        # The birth-death chain's product form, in logarithms because its terms overflow.
        states = np.arange(self.window.max_servers)
        with np.errstate(divide="ignore"):
            log_ratios = np.log((states[:, None] < limits) @ self.problem.load / (states + 1))
        log_weights = np.append(0, log_ratios.cumsum())
        probability = np.exp(log_weights - np.logaddexp.reduce(log_weights)).tolist()
        set_values([model.servers], [servers])
        set_values(model.limit.values(), limits)
        set_values(model.has_largest_limit.values(), [int(i == limits.index(servers)) for i in self.classes])
        set_values(self.admits.values(), [int(n < limits[i]) for i, n in self.admits])
        set_values(self.state.values(), [probability[n] / self.scale[n] for n in self.state])
        refused = [probability[n] / self.get_refusal_scale(i, n) if n >= limits[i] else 0 for i, n in self.refused]
        set_values(self.refused.values(), refused)

    def _validate_limits(self, limits: tuple[int, ...]) -> None:
        window = self.window
        rejection = self.problem.compute_rejection(np.array([limits]))[0]
        is_outside = (rejection > self.max_rejection) | (window.min_limits > limits)
        if not window.min_servers <= max(limits) <= window.max_servers:
            cause = (
                f"it has {max(limits):,} servers, and the model has {window.min_servers:,} to {window.max_servers:,}"
            )
        elif is_outside.any():
            name = self.problem.names[is_outside.argmax()]
            cause = f"the rejections of class {name!r} cost more than any plan of the model"
        else:
            return
        remedy = "Use a cheaper plan, or set servers to this plan's number of servers."
        raise InputError(Fault(f"The model cannot represent the plan: {cause}.", remedy=remedy))

    def get_admission(self, i: int, n: int) -> Expression:
        """Return the binary variable, or the constant, that is 1 if class i's limit is above n."""
        if n < self.min_limits[i]:
            return 1
        return 0 if n >= self.max_limits[i] else self.admits[i, n]

    def get_refusal_scale(self, i: int, n: int) -> float:
        """Return the probability that a value of 1 in `refused[i, n]` stands for."""
        return min(self.scale[n], self.max_rejection[i])

    def build_rejection(self, i: int) -> Expression:
        """Return the rejection probability of class i."""
        if i not in self.admitted_classes:
            return 1
        states = range(self.min_limits[i], self.states.stop)
        return build_weighted_sum([self.get_refusal_scale(i, n) for n in states], [self.refused[i, n] for n in states])

    def generate_balance(self) -> Constraints:
        """Require that the flow from state n to n + 1, which is the offered less the refused, equals the flow back."""
        total_load = sum(self.load)
        for n in self.states[:-1]:
            classes = [i for i in self.admitted_classes if n >= self.min_limits[i]]
            offered = total_load * self.scale[n]
            leaving = (n + 1) * self.scale[n + 1]
            flows = [offered, -leaving, *(-self.load[i] * self.get_refusal_scale(i, n) for i in classes)]
            variables = [self.state[n], self.state[n + 1], *(self.refused[i, n] for i in classes)]
            unit = max(offered, leaving)
            net_flow = build_weighted_sum([flow / unit for flow in flows], variables)
            yield n, (-EQUATION_TOLERANCE, net_flow, EQUATION_TOLERANCE)

    def generate_total(self) -> Constraints:
        """Require that the probabilities sum to 1, with the states up to the first modelled one as an Erlang term."""
        weights = list(self.scale.values())
        weights[0] /= max(compute_erlang_loss(sum(self.load), self.window.first_state), MIN_SCALE)
        yield 0, (1 - EQUATION_TOLERANCE, build_weighted_sum(weights, self.state.values()), 1 + EQUATION_TOLERANCE)

    def generate_target(self) -> Constraints:
        """Require that each class's rejection probability is at most its target."""
        for i in self.admitted_classes:
            yield i, self.model.rejection[i] / self.max_rejection[i] <= 1

    def generate_refuse_within_state(self) -> Constraints:
        """Require that a class's refused probability in a state is at most that state's probability."""
        for (i, n), refused in self.refused.items():
            share = self.get_refusal_scale(i, n) / self.scale[n]
            yield (i, n), build_weighted_sum((share, -1), (refused, self.state[n])) <= 0

    def generate_refuse_only_from_limit(self) -> Constraints:
        """Require that a class is not refused below its limit."""
        for index, admits in self.admits.items():
            yield index, build_sum((self.refused[index], admits)) <= 1

    def generate_admit_only_below_limit(self) -> Constraints:
        """Require that a class is always refused at or above its limit."""
        for (i, n), refused in self.refused.items():
            weights = [1, -self.get_refusal_scale(i, n) / self.scale[n]]
            variables = [self.state[n], refused]
            if n < self.window.max_servers:
                weights.append(-1)
                variables.append(self.admits[i, n])
            yield (i, n), build_weighted_sum(weights, variables) <= EQUATION_TOLERANCE

    def generate_threshold(self) -> Constraints:
        """Require that a class that is admitted in a state is admitted in the state below."""
        for i, n in self.choices:
            if n > self.min_limits[i]:
                yield (i, n), self.admits[i, n] <= self.admits[i, n - 1]

    def generate_count_limit(self) -> Constraints:
        """Require that a class's limit is the number of states in which it is admitted."""
        for i in self.classes:
            steps = build_sum([self.admits[i, n] for n in range(self.min_limits[i], self.max_limits[i])])
            yield i, self.model.limit[i] == self.min_limits[i] + steps

    def generate_largest_limit(self) -> Constraints:
        """Require that no limit exceeds the number of servers."""
        for i in self.classes:
            yield i, self.model.limit[i] <= self.model.servers

    def generate_fewest_servers(self) -> Constraints:
        """Require that some limit reaches the window's minimum number of servers."""
        if self.window.min_servers > max(self.min_limits):
            yield 0, sum(self.get_admission(i, self.window.min_servers - 1) for i in self.classes) >= 1

    def exclude_plan(self, plan: Plan) -> bool:
        """Add cuts that exclude `plan`, and return whether any plan remains.

        A class that misses its target also misses it with a limit no higher and the others' limits no lower, so the
        cuts exclude all those plans.
        """
        limits = self.problem.get_limits(plan)
        higher = [self.get_admission(i, limit) for i, limit in enumerate(limits)]
        lower = [1 - self.get_admission(i, limit - 1) for i, limit in enumerate(limits)]
        violations = np.flatnonzero(
            self.problem.compute_rejection(np.array([limits]))[0] > self.problem.tolerated_rejection
        )
        cuts = [higher[i] + sum(lower[:i] + lower[i + 1 :]) for i in violations] or [sum(higher + lower)]
        if any(isinstance(cut, int) for cut in cuts):
            return False
        for cut in cuts:
            self.model.cuts.add(cut >= 1)
        return True
