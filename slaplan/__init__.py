"""SLA-aware cloud capacity planning: least-cost plans with a proven gap.

Each problem's own names are in the module of its name, such as `slaplan.placement`.
"""

import os

import lazy_loader

# Python imports this directory, not the installed package, when it is started in a clone. Without the links that
# `make setup` creates, the subpackages formulations, heuristics and data are then beside it.
if not os.path.isdir(os.path.join(__path__[0], "data")):
    __path__.append(os.path.dirname(__path__[0]))

# The public names are listed in __init__.pyi and imported on first use, so that the command line starts quickly.
_import_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("slaplan")
    return _import_attribute(name)
