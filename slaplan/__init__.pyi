from . import federation as federation
from . import leases as leases
from . import placement as placement
from . import reservation as reservation
from . import scaling as scaling
from .core.errors import ExecutionError as ExecutionError
from .core.errors import InputError as InputError
from .core.problem import Evaluation as Evaluation
from .core.result import Result as Result
from .io.scenario import load as load
from .io.scenario import new as new
from .methods.models import build_model as build_model
from .methods.models import export as export
from .methods.models import solve_model as solve_model
from .methods.registry import Method as Method
from .methods.solving import check as check
from .methods.solving import evaluate as evaluate
from .methods.solving import solve as solve
from .methods.user_methods import online as online
from .reproductions.reproduction import reproduce as reproduce
from .studies.benchmarks.benchmark import benchmark as benchmark
from .studies.comparison import compare as compare
from .studies.opening import open_study as open_study
from .studies.sweeps.sweep import sweep as sweep

__version__: str
