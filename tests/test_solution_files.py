"""Solution files of an exported model.

The files in cases/solutions are named SOLVER-FORMAT.sol. Each solver wrote its file for the MPS or LP export of
`build_problem()`, or with "infeasible" and "relaxed" for a variant of it.
"""

from pathlib import Path

import pyomo.core as pyo
import pyscipopt
import pytest
from leases.instances import build_problem as build_leases

import slaplan
from slaplan import InputError

SOLUTIONS = Path(__file__).parent / "cases" / "solutions"


def build_problem(payments=(10, 20)):
    return build_leases([{}], [{"deadline": 10, "payment": payment} for payment in payments])


def solve_file(path):
    scip = pyscipopt.Model()
    scip.hideOutput()
    scip.readProblem(str(path))
    scip.optimize()
    scip.writeBestSol(str(path.with_suffix(".sol")))
    return path.with_suffix(".sol")


@pytest.mark.parametrize("path", sorted(SOLUTIONS.glob("*.sol")), ids=lambda path: path.stem)
def test_file_of_each_solver_is_read(path):
    if path.stem.startswith("infeasible"):
        with pytest.raises(InputError, match="holds no solution"):
            slaplan.check(build_problem(), path)
    elif path.stem.startswith("relaxed"):
        with pytest.raises(InputError, match="fractional value"):
            slaplan.check(build_problem(), path)
    else:
        result = slaplan.check(build_problem(), path)
        assert (result.valid, result.cost, result.notes) == (True, 10, ())


def test_byte_order_mark_and_windows_line_ends_are_read(tmp_path):
    for name in ("cplex-mps.sol", "glpk-report-lp.sol", "cbc-mps.sol"):
        (tmp_path / name).write_text((SOLUTIONS / name).read_text(), encoding="utf-8-sig", newline="\r\n")
        assert slaplan.evaluate(build_problem(), tmp_path / name).cost == 10


def test_file_of_another_model_is_refused():
    for name, payments, message in [
        ("gurobi-mps.sol", (10,), "solution of another model"),
        ("scip-mps.sol", (10, 20, 30), r"constraint one_outcome\[2\] is violated"),
        ("glpk-raw-mps.sol", (10,), "columns, but the model has"),
    ]:
        with pytest.raises(InputError, match=message):
            slaplan.check(build_problem(payments), SOLUTIONS / name)
    result = slaplan.check(build_problem((15, 20)), SOLUTIONS / "highs-mps.sol")
    assert result.cost == 15 and "states the objective value 10" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no variable"),
        ("refused(0) 1\nrefused(1) nan\n", "row 2: Expected a variable's name and its value"),
        ("refused(0) 1\nrefused(0) 0\n", "two values"),
        ("refused(0) 2\nrefused(1) 1\n", "outside its bounds"),
        ("<CPLEXSolution><variables>", "XML is malformed"),
    ],
)
def test_malformed_file_is_refused(text, message, tmp_path):
    (tmp_path / "a.sol").write_text(text)
    with pytest.raises(InputError, match=message):
        slaplan.check(build_problem(), tmp_path / "a.sol")


def test_commands_export_and_check(cli, tmp_path):
    scenario = slaplan.new("placement", tmp_path / "scenario", size=4, seed=1)
    assert cli("export", scenario, tmp_path / "model.lp").exit_code == 0
    assert cli("check", scenario, solve_file(tmp_path / "model.lp")).exit_code == 0
    assert cli("check", scenario, tmp_path / "absent.sol").exit_code == 2


@pytest.mark.parametrize("suffix", ["mps", "lp"])
def test_changed_model_is_exported_and_decoded(suffix, tmp_path):
    model = slaplan.build_model(build_problem())
    model.bonus = pyo.Var(bounds=(0, 4))
    model.earn = pyo.Constraint(expr=model.bonus <= 3 * model.refused[1])
    model.most_bonus = pyo.Objective(expr=model.bonus - model.refusals, sense=pyo.maximize)
    path = tmp_path / f"model.{suffix}"
    with pytest.raises(InputError, match="has 2 active"):
        slaplan.export(model, path)
    model.cost.deactivate()
    slaplan.export(model, path)
    plan = slaplan.decode_plan(model, solve_file(path))
    assert (slaplan.evaluate(build_problem(), plan).cost, model.bonus.value) == (20, 3)
