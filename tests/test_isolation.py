"""A user's method under a time limit, in a child process, behaves as it does in the caller's process."""

import multiprocessing
import random
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import slaplan

SCRIPT = """
import multiprocessing, pickle, slaplan
class Limit(int): pass
def set_offset(value):
    global OFFSET
    OFFSET = value
def add_offset(value):
    return Limit(value + OFFSET)
def map_with_initializer(problem):
    with multiprocessing.get_context("fork").Pool(1, set_offset, (100,)) as pool:
        limits = pool.map(add_offset, [300] * len(problem.names))
    assert type(pickle.loads(pickle.dumps(limits))[0]) is Limit
    return problem.plan_of(limits)
print(slaplan.solve(slaplan.load("reservation"), map_with_initializer, time_limit=30).metrics["servers"])
"""


@pytest.fixture(scope="module")
def problem():
    return slaplan.load("reservation")


def square(value):
    return value * value


def map_with_executor(problem):
    with ProcessPoolExecutor(1) as executor:
        return problem.plan_of(list(executor.map(square, [20] * len(problem.names))))


def map_with_pool(problem):
    with multiprocessing.Pool(1) as pool:
        return problem.plan_of(pool.map(square, [20] * len(problem.names)))


def read_standard_input(problem):
    return problem.plan_of([400 + len(sys.stdin.read())] * len(problem.names))


def draw_limits(problem):
    limit = random.randrange(300, 900) + np.random.randint(1000)  # noqa: NPY002
    return problem.plan_of([limit] * len(problem.names))


@pytest.mark.parametrize("method", [map_with_executor, map_with_pool, read_standard_input])
def test_method_can_use_process_pools_and_standard_input(problem, method):
    assert slaplan.solve(problem, method, time_limit=30).metrics["servers"] == 400


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="the script forks its workers")
def test_definitions_of_a_script_work_with_pickle_and_pool_initializers():
    assert subprocess.check_output([sys.executable, "-P", "-c", SCRIPT], text=True).strip() == "400"


def test_global_random_generators_continue_across_runs(problem):
    def run_twice(time_limit):
        random.seed(1)
        np.random.seed(1)  # noqa: NPY002
        return [slaplan.solve(problem, draw_limits, time_limit=time_limit).metrics["servers"] for _ in range(2)]

    expected = run_twice(None)
    assert expected[0] != expected[1]
    assert run_twice(30) == expected
