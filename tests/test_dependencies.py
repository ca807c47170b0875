"""Each input of a user's method is recorded, so that a study does not reuse a run after that input changes."""

import os
import subprocess
from pathlib import Path

import pytest

from slaplan.methods.dependencies import are_unchanged, record_dependencies

READ_FILE = "read line < cfg/type.txt"  # a shell builtin


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cfg").mkdir()


def record_call(function):
    dependencies = {}
    with record_dependencies(dependencies.setdefault):
        function()
    assert are_unchanged(dependencies)
    return dependencies


@pytest.mark.parametrize("test_path", [Path.exists, Path.is_file, os.path.exists, os.path.isfile])
def test_optional_file_that_appears_or_disappears_is_a_change(test_path):
    path = Path("cfg") / "override.txt"
    dependencies = record_call(lambda: test_path(path))
    path.write_text("small")
    assert not are_unchanged(dependencies)
    dependencies = record_call(lambda: test_path(path))
    path.unlink()
    assert not are_unchanged(dependencies)


@pytest.mark.parametrize("read_variable", [os.environ.get, os.getenv, lambda name: name in os.environ])
def test_environment_variable_that_is_set_later_is_a_change(read_variable, monkeypatch):
    dependencies = record_call(lambda: read_variable(f"vm_type_{1}"))
    assert list(dependencies) == ["environment:vm_type_1"]
    monkeypatch.setenv("vm_type_1", "small")
    assert not are_unchanged(dependencies)


@pytest.mark.parametrize("run_command", [lambda: subprocess.run(READ_FILE, shell=True), lambda: os.system(READ_FILE)])
def test_file_within_a_shell_command_is_recorded(run_command):
    Path("cfg/type.txt").write_text("large\n")
    dependencies = record_call(run_command)
    assert "file:cfg/type.txt" in dependencies
    Path("cfg/type.txt").write_text("small\n")
    assert not are_unchanged(dependencies)


def test_intercepted_functions_are_restored():
    originals = (os.stat, type(os.environ).__getitem__)
    record_call(lambda: record_call(os.getcwd))
    assert (os.stat, type(os.environ).__getitem__) == originals
