"""Placement: which VMs to rent, and which tenant goes on which."""

from pathlib import Path

from slaplan.core.settings import validate_settings
from slaplan.heuristics.placement.online import simulation
from slaplan.heuristics.placement.online.fleet import Fleet
from slaplan.heuristics.placement.online.request import Request
from slaplan.io.scenario import generate_arguments
from slaplan.methods.placement.params import SearchParams
from slaplan.problems.placement import FAMILIES, Placement
from slaplan.problems.placement.bounds import compute_paper_bound, compute_time_slice_bound
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.readers.public_formats import Objective, PublicInstance
from slaplan.problems.placement.settings import Kind
from slaplan.studies.front import front

__all__ = [
    "Fleet",
    "Kind",
    "Placement",
    "Plan",
    "Request",
    "SearchParams",
    "front",
    "generate",
    "paper_bound",
    "read_bpplib",
    "read_tbpp",
    "simulate",
    "time_slice_bound",
]


def simulate(problem: Placement, policy: simulation.Policy) -> Plan:
    """Run an online policy without checking its decisions.

    Parameters
    ----------
    problem : Placement
        The problem.
    policy : callable
        `policy(request, fleet)` returns the VM for each `Request` in turn.

    Returns
    -------
    Plan
        The resulting plan, which may violate rules.
    """
    return simulation.simulate(problem.instance, policy)


def paper_bound(problem: Placement) -> float:
    """Compute the paper's lower bound (eq. 22), which prices the load at the lowest price per unit.

    Parameters
    ----------
    problem : Placement
        The problem.

    Returns
    -------
    float
        A lower bound on the cost of every valid plan.
    """
    return compute_paper_bound(problem.instance)


def time_slice_bound(problem: Placement) -> float:
    """Compute the cost of the cheapest whole VMs for each time slice's load, plus the launches for the peak load.

    Parameters
    ----------
    problem : Placement
        The problem.

    Returns
    -------
    float
        A lower bound on the cost of every valid plan.
    """
    return compute_time_slice_bound(problem.instance)


def generate(family: str = "paper-like", **parameters: object) -> Placement:
    """Generate a seeded problem.

    Parameters
    ----------
    family : {"paper-like", "paper", "snapshot"}
        The generator.
    **parameters
        The generator's parameters, such as `size` and `seed`.

    Returns
    -------
    Placement
        The problem.

    Raises
    ------
    InputError
        If the family or a parameter is unknown, or a value is out of range.
    """
    return Placement(**generate_arguments(FAMILIES, {"family": family, **parameters}, "generate"))


def read_bpplib(file: str | Path) -> Placement:
    """Read a bin packing instance in BPPLIB's format.

    Parameters
    ----------
    file : str or pathlib.Path
        A text file with the item count, the capacity, and one size on each line.

    Returns
    -------
    Placement
        A problem whose cost is the number of bins.

    Raises
    ------
    InputError
        If the file cannot be read in this format.
    """
    return _read_benchmark(file, format="bpplib")


def read_tbpp(file: str | Path, objective: Objective = "fire-ups") -> Placement:
    """Read a temporal bin packing instance.

    Parameters
    ----------
    file : str or pathlib.Path
        A text file with `items capacity 0 0`, and then lines of `id start end size`.
    objective : {"fire-ups", "busy-time"}
        The cost is the number of servers plus the number of fire-ups, or the servers' total busy time.

    Returns
    -------
    Placement
        The problem.

    Raises
    ------
    InputError
        If the file cannot be read in this format.
    """
    return _read_benchmark(file, format="tbpp", objective=objective)


def _read_benchmark(file: str | Path, **keys: str) -> Placement:
    benchmark = validate_settings(PublicInstance, {"file": file, **keys}, str(file))
    return Placement(**benchmark.build_arguments(Path()))
