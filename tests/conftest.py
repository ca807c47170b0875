import gc
import math
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from slaplan.cli import app
from slaplan.core.garbage_collection import GC_ALLOCATION_THRESHOLD

SHARED_DIRECTORY = Path(os.environ.get("SLAPLAN_SHARED", Path(__file__).parents[2] / "shared"))
MIN_SEED_COUNT = 4
DEFAULT_SEED_FRACTION = 0.25


def pytest_addoption(parser):
    parser.addoption("--all-seeds", action="store_true", help="run the property tests on every seed of their ranges")


def pytest_configure():
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all-seeds"):
        config.hook.pytest_deselected(items=[item for item in items if has_optional_seed(item)])
        items[:] = [item for item in items if not has_optional_seed(item)]
    gc.freeze()  # the collector would otherwise scan the imported libraries again and again


def has_optional_seed(item):
    """Return whether the test's `seed` is past the first part of a `range`. A list of seeds always runs whole."""
    for marker in item.iter_markers("parametrize"):
        names, values = marker.args[:2]
        if names == "seed" and isinstance(values, range):
            return item.callspec.params["seed"] not in shorten_seed_range(values)
    return False


def shorten_seed_range(seeds):
    return seeds[: max(MIN_SEED_COUNT, math.ceil(DEFAULT_SEED_FRACTION * len(seeds)))]


@pytest.fixture
def select_seeds(request):
    """Return a function that shortens a `range` of seeds unless --all-seeds is given, for a loop within one test."""
    return (lambda seeds: seeds) if request.config.getoption("--all-seeds") else shorten_seed_range


@pytest.fixture
def cli():
    """Return a function that runs a command in this process; an exception that would be a traceback fails the test."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def shared():
    """Return the directory of external data, which is not part of the project."""
    if not (SHARED_DIRECTORY / "data").is_dir():
        pytest.skip("the external data is not available")
    return SHARED_DIRECTORY


@pytest.fixture(params=["highs", "cpsat"])
def solver(request):
    return request.param
