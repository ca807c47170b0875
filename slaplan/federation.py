"""Federation: which VMs migrate between hosts, data centres and partners."""

from pathlib import Path

from slaplan.core.settings import validate_settings
from slaplan.heuristics.federation.headroom import Headroom
from slaplan.heuristics.federation.levels import ThreeLevels
from slaplan.heuristics.federation.paper import Broker, Scheduler
from slaplan.heuristics.federation.residents import Residents
from slaplan.heuristics.federation.site import Site
from slaplan.heuristics.federation.strategy import Quote, Strategy
from slaplan.io.scenario import generate_arguments
from slaplan.methods.federation.heuristic import simulate
from slaplan.problems.federation import FAMILIES, Federation
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.readers import traces
from slaplan.problems.federation.settings import Settings, Trace
from slaplan.problems.federation.usage import Usage

__all__ = [
    "Broker",
    "Federation",
    "Headroom",
    "Plan",
    "Quote",
    "Residents",
    "Scheduler",
    "Site",
    "Strategy",
    "ThreeLevels",
    "Usage",
    "generate",
    "read_trace",
    "simulate",
]


def generate(family: str = "small", **parameters: object) -> Federation:
    """Generate a synthetic problem.

    Parameters
    ----------
    family : {"small", "paper"}
        Three providers and a broker, or the five providers of the paper.
    **parameters
        `size` (the number of VMs), `ticks` and `seed`. The family "paper" also takes `power_price`.

    Returns
    -------
    Federation
        The problem, which is the same for the same parameters.

    Raises
    ------
    InputError
        If the family or a parameter is invalid.
    """
    return Federation(**generate_arguments(FAMILIES, {"family": family, **parameters}, "generate"))


def read_trace(
    folder: str | Path,
    format: str,
    *,
    tick_seconds: float = 300,
    gaps: str | None = None,
    max_gap_seconds: float | None = None,
    **keys: object,
) -> Usage:
    """Read a published trace.

    Parameters
    ----------
    folder : str or Path
        The directory that has a file for each VM.
    format : {"bitbrains", "materna", "planetlab"}
        The format of the files.
    tick_seconds : float
        The tick length to which the samples are resampled.
    gaps : {"hold", "interpolate", "zero"}, optional
        A VM's use where samples are missing.
    max_gap_seconds : float, optional
        A VM is not live during a longer gap.
    **keys
        Further keys of `[[traces]]`: `prefix`, and for PlanetLab `cpu_ghz` and `ram_gb`.

    Returns
    -------
    Usage
        The use of each VM in each tick.

    Raises
    ------
    InputError
        If an argument is invalid or a file cannot be read.
    """
    trace = validate_settings(Trace, {"folder": folder, "format": format, **keys}, "read_trace")
    resampling = {"tick_seconds": tick_seconds, "gaps": gaps, "max_gap_seconds": max_gap_seconds}
    settings = validate_settings(Settings, resampling, "read_trace")
    return traces.read_trace(trace, settings)
