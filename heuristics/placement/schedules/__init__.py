"""Heuristic column generation over VM schedules. A schedule is a VM's type and all the requests that it ever hosts."""

from slaplan.problems.placement.primitives import Feature, Primitive

# They are declared here because the modules import SciPy, which is slow.
SUPPORTED_FEATURES = (
    Primitive.CAPACITY.value
    | Primitive.ELIGIBILITY.value
    | Feature.BOOT_TIMES
    | Feature.LAUNCH_FEES
    | Feature.PRELAUNCH
    | Feature.RESPONSE_LIMITS
    | Feature.MOVE_FEES
    | Feature.TRANSFER_TIMES
)
