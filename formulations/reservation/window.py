"""The states and limits that the MILP includes, and the inequalities that exclude the others."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.problem import TOLERANCE
from slaplan.problems.reservation.bounds import compute_min_limits
from slaplan.problems.reservation.instance import Instance
from slaplan.problems.reservation.trunk_reservation import compute_erlang_loss

MIN_SCALE = 1e-300
MARGIN = 1e-7  # relative, on every bound: the solver must never exclude a plan that the evaluator accepts


@dataclass(frozen=True)
class Window:
    """Ranges that contain a cheapest valid plan on these servers, if one costs no more than a known plan."""

    min_limits: Ints  # (classes,)
    max_limits: Ints
    min_servers: int
    max_servers: int
    max_rejection: Floats  # (classes,) the maximum rejection in such a plan

    @classmethod
    def from_server_range(
        cls, instance: Instance, servers: range, known_cost: float, prune_classes: bool = True
    ) -> "Window":
        """Build the window. With `prune_classes`, a class with neither a target nor a cost gets a limit of 0."""
        # A class's rejections cost at most the known cost minus the cost of the servers.
        max_loss_cost = max(known_cost * (1 + TOLERANCE) - instance.server_price * servers[0], MIN_SCALE)
        max_rejection = np.minimum(instance.tolerated_rejection, 1.0)
        is_expensive = instance.total_loss_cost > max_loss_cost
        max_rejection[is_expensive] = np.minimum(
            max_rejection[is_expensive], np.maximum(max_loss_cost / instance.total_loss_cost[is_expensive], MIN_SCALE)
        )
        min_limits = np.minimum(compute_min_limits(instance, max_rejection, servers[-1]), servers[-1])
        # Admitting a class that has neither a target nor a cost can only raise the others' rejections.
        is_relevant = (max_rejection < 1) | (instance.total_loss_cost > 0) | (not prune_classes)
        return cls(
            min_limits,
            np.where(is_relevant | ~is_relevant.any(), servers[-1], 0),
            servers[0],
            servers[-1],
            max_rejection,
        )

    @property
    def first_state(self) -> int:
        """The model's lowest state. No decision affects the lower states, so they form one Erlang term."""
        return int(self.min_limits[self.max_limits == self.max_servers].min())

    @property
    def size(self) -> int:
        """The number of states times the number of classes."""
        return (self.max_servers - self.first_state + 1) * len(self.min_limits)

    def compute_state_bounds(self, instance: Instance) -> Floats:
        """Return an upper bound on each modelled state's probability, which is the minimum of three bounds."""
        load = np.where(self.max_limits > 0, instance.load, 0.0)
        states = np.arange(self.first_state, self.max_servers + 1)
        is_always_admitted = states[:-1, None] < self.min_limits

        # Erlang's B formula is the state's share of the states up to it, if every class is admitted.
        total = float(load.sum())
        scale = [max(compute_erlang_loss(total, self.first_state), MIN_SCALE)]
        for state in states[1:].tolist():
            scale.append(total * scale[-1] / (state + total * scale[-1]))

        # Higher limits shift probability upwards, so the cumulative probability under the lowest limits is a bound.
        with np.errstate(divide="ignore"):
            log_cumulative = np.logaddexp.accumulate(
                np.append(-np.log(scale[0]), np.log(is_always_admitted @ load / states[1:]).cumsum())
            )
        scales = np.minimum(scale, np.exp(log_cumulative - log_cumulative[-1]))

        # In a state, a class is either rejected, which its target bounds, or it flows into the next state.
        arriving_load = np.maximum(
            (is_always_admitted @ load)[:, None] + np.where(is_always_admitted, 0.0, load), MIN_SCALE
        )
        if_rejected = np.where(is_always_admitted, 0.0, np.where(load > 0, self.max_rejection, 1.0))
        scales[-1] = min(scales[-1], self.max_rejection.min())
        with np.errstate(over="ignore"):
            for k in reversed(range(len(states) - 1)):
                if_admitted = max(scales[k + 1], MIN_SCALE) * states[k + 1] / arriving_load[k]
                scales[k] = min(scales[k], np.maximum(if_rejected[k], if_admitted).min())
        return np.maximum(scales * (1 + MARGIN), MIN_SCALE)
