"""The structure of the package: its imports, its files and what a command loads."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

from slaplan.core.problem_registry import PROBLEM_NAMES, load_spec

ROOT = Path(__file__).parents[1]
LINKED_DIRECTORIES = ("formulations", "heuristics", "data")  # imported as subpackages of slaplan
STANDARD_MODULES = {
    "slaplan/problems": [
        "problem",
        "instance",
        "settings",
        "plan",
        "evaluator",
        "bounds",
        "generators",
        "readers/scenario",
    ],
    "formulations": ["milp"],
    "slaplan/methods": ["__init__", "heuristic", "exact", "user_policy"],
    "slaplan/reports": ["page", "charts"],
    "tests": [
        "reference",
        "instances",
        "test_evaluator",
        "test_exact",
        "test_reading",
        "test_heuristics",
        "test_edits",
        "test_user_policies",
        "test_reports",
    ],
}


def list_source_files():
    """Return the path of each module, by its name."""
    paths = [path for directory in ("slaplan", *LINKED_DIRECTORIES) for path in (ROOT / directory).rglob("*.py")]
    names = (".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths)
    return {
        f"slaplan.{name}" if name.startswith(LINKED_DIRECTORIES) else name: path
        for name, path in zip(names, paths, strict=True)
    }


@pytest.fixture(scope="module")
def import_graph():
    """Return the modules that each module imports unconditionally at its top level."""
    source_files = list_source_files()
    graph = {name: set() for name in source_files}
    for name, path in source_files.items():
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import):
                graph[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                submodules = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name].update(module if module in source_files else node.module for module in submodules)
    return graph


def list_loaded_modules(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return subprocess.run(
        [sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()


def test_module_level_imports_form_no_cycle(import_graph):
    assert "slaplan.methods.run" in import_graph["slaplan.methods.solving"]
    graphlib.TopologicalSorter(import_graph).prepare()


def test_exceptions_to_the_layers_are_imported_lazily(import_graph):
    upward_imports = [
        (name, imported)
        for name, imports in import_graph.items()
        for imported in imports
        if name.startswith(("slaplan.core", "slaplan.studies"))
        and imported.startswith(("slaplan.reports", "slaplan.specs"))
    ]
    assert upward_imports == []


def test_no_symbolic_link_is_committed():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    index = subprocess.check_output(["git", "ls-files", "--stage"], cwd=ROOT, text=True)
    assert [line for line in index.splitlines() if line.startswith("120000")] == []


@pytest.mark.parametrize("kind", PROBLEM_NAMES)
def test_problem_has_the_standard_modules_in_every_layer(kind):
    paths = [ROOT / layer / kind / name for layer, names in STANDARD_MODULES.items() for name in names]
    assert [path for path in paths if not (path.with_suffix(".py").is_file() or (path / "__init__.py").is_file())] == []


@pytest.mark.parametrize("kind", PROBLEM_NAMES)
def test_spec_is_consistent(kind):
    spec = load_spec(kind)
    names = [method.name for method in spec.methods]
    assert "auto" in names
    assert len(set(names)) == len(names)
    assert set(spec.json_table_names) <= spec.report_tables.keys()


def test_command_line_starts_without_numerical_libraries():
    assert not {"numpy", "pandas", "pydantic"} & set(list_loaded_modules("import slaplan.cli"))


def test_solve_imports_no_other_problem():
    modules = list_loaded_modules("import slaplan; slaplan.solve(slaplan.load('placement'), 'best-fit').record()")
    other_problems = set(PROBLEM_NAMES) - {"placement"}
    assert [name for name in modules if name.startswith("slaplan.") and other_problems & set(name.split("."))] == []


def test_specs_import_no_charts_models_or_reproductions():
    modules = list_loaded_modules("\n".join(f"import slaplan.specs.{kind}" for kind in PROBLEM_NAMES))
    assert not {"matplotlib", "pyomo", "sklearn", "slaplan.reproductions"} & set(modules)
