"""The correspondence between the MILP's offers and the user's leases, nodes and SLA terms."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyomo.core import ConcreteModel

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import TOLERANCE
from slaplan.formulations.leases.grid import Assignment, Grid, Offer
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import LOWER_TOLERANCE
from slaplan.problems.leases.plan import Plan, Sla


@dataclass(frozen=True)
class OfferTerms:
    """What the offers concede and breach. Each array is (offers,), in the order of the variables `takes`."""

    row: Ints  # in `Grid.offers`
    lease: Ints
    agreed_share: Floats  # of the payment
    breaches_cpu: Bools
    breaches_memory: Bools
    breaches_machines: Bools

    @classmethod
    def from_grid(cls, problem: Leases, grid: Grid) -> "OfferTerms":
        """Compare each offer's agreed terms with the request and with the grant."""
        row = np.array([offer.row for lease in grid.leases for offer in lease.offers], dtype=np.int64)
        offers = grid.offers.select_rows(row)
        requests = problem.requests
        cpu_share = offers.agreed_cpu / requests.cpu[offers.lease]
        memory_share = offers.agreed_memory / requests.memory[offers.lease]
        return cls(
            row,
            offers.lease,
            agreed_share=cpu_share * memory_share * (offers.agreed_machines / requests.machines[offers.lease]),
            breaches_cpu=offers.cpu < offers.agreed_cpu * LOWER_TOLERANCE,
            breaches_memory=offers.memory < offers.agreed_memory * LOWER_TOLERANCE,
            breaches_machines=offers.machines < offers.agreed_machines,
        )


def add_index_tables(model: ConcreteModel, problem: Leases, grid: Grid, terms: OfferTerms) -> None:
    """Add a DataFrame for each index of the model, whose row labels are the values of that index."""
    requests = problem.requests
    model.leases = pd.DataFrame(
        {
            "lease": requests.name,
            "site": problem.site_names[requests.origin_site],
            "arrival": problem.to_scenario_times(requests.arrival),
            "arrival_tick": ((requests.arrival - grid.origin) // grid.tick).astype(np.int64),
            "duration_ticks": (requests.duration // grid.tick).astype(np.int64),
        }
    )
    model.nodes = pd.DataFrame({"node": problem.fleet.name, "site": problem.site_names[problem.fleet.site]})
    model.sites = pd.DataFrame({"site": problem.site_names})
    offers = grid.offers.select_rows(terms.row)
    offer_numbers = [o for _, o in model.takes]
    model.offers = pd.DataFrame(
        {
            "lease": requests.name[terms.lease],
            "cpu": offers.cpu,
            "memory": offers.memory,
            "machines": offers.machines,
            "agreed_cpu": offers.agreed_cpu,
            "agreed_memory": offers.agreed_memory,
            "agreed_machines": offers.agreed_machines,
        }
    ).set_axis(pd.MultiIndex.from_arrays([terms.lease, offer_numbers], names=["i", "o"]))
    sizes = [offer.memory for lease in grid.leases for offer in lease.offers]
    model.memory_sizes = pd.DataFrame({"memory": offers.memory}, index=sizes).groupby(level=0).first()


def match_assignments(problem: Leases, grid: Grid, plan: Plan) -> Iterator[tuple[int, Assignment]]:
    """Yield each served lease's row and the assignment that has its SLA. Raises `InputError` if there is none.

    A grant that breaches a term between two of the model's steps is reduced to the lower step, which costs the same.
    """
    leases = {lease.row: lease for lease in grid.leases}
    for row, sla in plan.to_slas().items():
        subject = f"The model cannot represent the plan: lease {problem.requests.name[row]!r}"
        offers = leases[row].offers if row in leases else []
        matches = [offer for offer in offers if _is_equivalent_offer(problem, grid, offer, sla)]
        offer = max(matches, key=lambda offer: (offer.machines, offer.memory), default=None)
        if offer is None:
            message = f"{subject} has agreed terms that model.offers does not list."
            raise InputError(Fault(message, remedy="Give it the terms of one of its offers, or refuse it."))
        start, remainder = divmod(sla.start - grid.origin, grid.tick)
        if remainder or start > leases[row].latest_start:
            cause = "between two ticks of the model" if remainder else "after its deadline or the horizon allows"
            valid_start = grid.origin + min(start, leases[row].latest_start) * grid.tick
            message = f"{subject} starts at {problem.format_time(sla.start)}, {cause}."
            remedy = f"Start it at {problem.format_time(valid_start)}, or refuse it."
            raise InputError(Fault(message, remedy=remedy))
        machines = dict.fromkeys(leases[row].nodes, 0)
        # The slowest nodes come first, so that a reduced grant keeps its breach of the CPU term.
        for node, count, _ in sorted(sla.grants, key=lambda grant: problem.fleet.speed[grant[0]]):
            machines[node] += min(count, offer.machines - sum(machines.values()))
        yield row, Assignment(offer, int(start), machines)


def _is_equivalent_offer(problem: Leases, grid: Grid, offer: Offer, sla: Sla) -> bool:
    """Return whether `offer` has the agreed terms and the breaches of `sla`, and fits within its grants."""
    offers = grid.offers
    row = offer.row
    nodes, counts, sizes = zip(*sla.grants, strict=True)
    agreed = np.array([sla.cpu, sla.memory, sla.machines])
    granted = np.array([problem.fleet.speed[list(nodes)].min(), min(sizes), sum(counts)])
    offer_agreed = np.array([offers.agreed_cpu[row], offers.agreed_memory[row], offers.agreed_machines[row]])
    offer_granted = np.array([offers.cpu[row], offers.memory[row], offers.machines[row]])
    return (
        np.allclose(offer_agreed, agreed, rtol=TOLERANCE, atol=0)
        and np.array_equal(offer_granted < agreed * LOWER_TOLERANCE, granted < agreed * LOWER_TOLERANCE)
        and bool((offer_granted * LOWER_TOLERANCE <= granted).all())
        and offer.nodes.issuperset(nodes)
    )
