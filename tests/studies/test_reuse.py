"""A stored run is reused only while everything that it depends on is unchanged."""

import pickle
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest

import slaplan
from slaplan.methods.serialization import serialize_by_value
from slaplan.methods.sources import MethodSource
from slaplan.studies.execution import engine, inputs
from slaplan.studies.execution.checksums import compute_checksum
from slaplan.studies.study import Study

METHOD_TEMPLATE = """
import functools, glob, importlib, os, pathlib, slaplan
{setup}
def solve_with_selected(problem):
    return slaplan.solve(problem, {expression}).plan
"""
# The module's top level, the expression that gives a method's name, and the file that holds that name.
CASES = {
    "data file": ("", "open('sel' + str(1)).read()", "sel1"),
    "data read on import": ("NAME = open('sel' + str(1)).read()", "NAME", "sel1"),
    "cached data": ("read = functools.cache(lambda: open('sel' + str(1)).read())", "read()", "sel1"),
    "package on the path": ("from user_package.selection import NAME", "NAME", "src/user_package/selection.py"),
    "import by name": ("", "importlib.import_module('sel' + str(1)).NAME", "sel1.py"),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src/user_package").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "src")
    monkeypatch.setattr(Study, "save", lambda self, directory: None)  # the runs are stored as they finish


def run_sweep(method, **keywords):
    study = slaplan.sweep("placement", methods=method, out="out", jobs=1, **keywords)
    return study.reused, study.records[0]["cost"]


def assert_changes_invalidate(method, select_method, **keywords):
    for name in ("dedicated", "best-fit"):
        select_method(name)
        expected = slaplan.solve(slaplan.load("placement"), name).cost
        assert [run_sweep(method, **keywords) for _ in range(2)] == [(0, expected), (1, expected)]


@pytest.mark.parametrize(("case", "time_limit"), [*((case, None) for case in CASES), ("cached data", 100)])
def test_changed_dependency_invalidates_the_run(case, time_limit):
    setup, expression, file_name = CASES[case]
    Path("method.py").write_text(METHOD_TEMPLATE.format(setup=setup, expression=expression))

    def select_method(name):  # the size of a module stays the same, so its cached bytecode looks current
        Path(file_name).write_text(f"NAME = {name!r:20}" if file_name.endswith(".py") else name)

    assert_changes_invalidate("method.py:solve_with_selected", select_method, time_limit=time_limit)


def test_changed_environment_variable_invalidates_the_run(monkeypatch):
    Path("method.py").write_text(METHOD_TEMPLATE.format(setup="", expression="os.environ['SELECTED_METHOD']"))
    assert_changes_invalidate("method.py:solve_with_selected", lambda name: monkeypatch.setenv("SELECTED_METHOD", name))


def test_module_imported_within_a_closure_invalidates_the_run():
    def solve_with_selected(problem):
        from user_package import selection

        return slaplan.solve(problem, selection.NAME).plan

    path = Path("src/user_package/selection.py")
    assert_changes_invalidate(solve_with_selected, lambda name: path.write_text(f"NAME = {name!r:20}"))


def test_changed_input_notes_invalidate_the_run(monkeypatch):
    run_sweep("best-fit")
    read_problem = inputs._read_problem

    def read_with_note(loader_pickle):
        properties, problem_pickle = read_problem(loader_pickle)
        return properties._replace(notes=("A new note.",)), problem_pickle

    monkeypatch.setattr(inputs, "_read_problem", read_with_note)
    study = slaplan.sweep("placement", methods="best-fit", out="out", jobs=1)
    assert study.reused == 0 and "A new note." in study.notes


def test_other_software_invalidates_the_run(monkeypatch):
    assert [run_sweep("best-fit")[0] for _ in range(2)] == [0, 1]
    monkeypatch.setattr(engine, "compute_package_checksum", lambda: "another release")
    monkeypatch.setattr(engine, "compute_software_checksum", engine.compute_software_checksum.__wrapped__)
    assert run_sweep("best-fit")[0] == 0


def test_package_on_the_path_is_pickled_with_the_method():
    path = Path("src/user_package/selection.py")
    path.write_text("NAME = 'sent'")
    Path("method.py").write_text("from user_package.selection import NAME")
    payload = serialize_by_value(MethodSource.from_file("method.py", "NAME"))
    path.unlink()
    assert pickle.loads(payload).load() == "sent"


def test_library_on_the_path_is_pickled_by_reference(monkeypatch):
    Path("libraries/locking-1.0.dist-info").mkdir(parents=True)
    Path("libraries/locking-1.0.dist-info/RECORD").write_text("locking.py,,\n")
    Path("libraries/locking.py").write_text("import threading\nLOCK = threading.Lock()\ndef get_lock(): return LOCK")
    monkeypatch.syspath_prepend(Path("libraries").resolve())
    import locking

    assert pickle.loads(serialize_by_value(locking.get_lock)) is locking.get_lock
    del sys.modules["locking"]


def test_closure_with_an_unassigned_variable_runs():
    def create_method(is_dedicated):
        if is_dedicated:
            name = "dedicated"
        return lambda problem: slaplan.solve(problem, name if is_dedicated else "best-fit").plan

    expected = slaplan.solve(slaplan.load("placement"), "best-fit").cost
    assert [run_sweep(create_method(False)) for _ in range(2)] == [(0, expected), (1, expected)]


def create_default_dict(value):
    return defaultdict(lambda: value)


def create_named_tuple(value):
    class Selector(NamedTuple):
        index: int

        def __call__(self):
            return value

    return Selector(0)


def create_dict_subclass(value):
    class Settings(dict):
        pass

    settings = Settings()
    settings.value = value
    return settings


@pytest.mark.parametrize("create_container", [create_default_dict, create_named_tuple, create_dict_subclass])
def test_checksum_covers_container_state_beside_the_items(create_container):
    first, repeated, changed = (compute_checksum(create_container(value)) for value in (1, 1, 2))
    assert first == repeated != changed
