"""The answer as users get it: the shopping list, the moves and the page."""

import json
import re

import pandas as pd
import pytest
from placement.instances import build_from_dicts, generate_scenario

import slaplan
from slaplan.reports.placement import page


def test_solve_command_reports_shopping_list_moves_and_stops(cli, tmp_path):
    arguments = "solve", "placement-catalogue", "--method", "search", "--iterations", 300, "--threads", 1
    output = cli(*arguments, "--out", tmp_path).stdout
    record = json.loads(cli(*arguments, "--json").stdout)
    assert record.keys() == json.loads((tmp_path / "result.json").read_text()).keys()
    shopping = pd.DataFrame(record["shopping_list"])
    metrics = record["metrics"]
    assert shopping["today"].sum() == 8 and shopping["stop"].sum() == len(record["stops"]) > 0
    assert metrics["cost_today"] == pytest.approx(730 * shopping["price"] @ shopping["today"])
    assert record["could_still_save"] == pytest.approx(record["cost"] - record["bound"])
    for name in ("shopping_list", "moves", "stops"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / f"{name}.csv"), pd.DataFrame(record[name]))
    assert output.startswith(record["answer"][0]) and f"{metrics['saving']:,.2f} (" in record["answer"][0]
    assert re.search(rf"^saving +{metrics['saving']:,.2f} *$", output, re.MULTILINE)
    for text in (output, (tmp_path / "report.html").read_text()):
        assert all(word in text for word in ("Shopping list", "Moves", "VMs to stop", record["moves"][0]["tenant"]))


@pytest.mark.parametrize("seed", range(15))
def test_the_lists_agree_with_the_plan_and_its_price(seed):
    for attempt in range(20):
        problem = build_from_dicts(generate_scenario(f"lists-{seed}-{attempt}", tenants=5))
        if (result := slaplan.solve(problem, "reschedule")).valid:
            break
    shopping = problem.shopping_list(result.plan)
    stays = result.plan.stays
    assert shopping["cost"].sum() == pytest.approx(result.breakdown["vm"] + result.breakdown["peak"])
    assert shopping[["keep", "launch"]].sum(axis=None) == len(result.plan.vms)
    assert set(problem.stops(result.plan)["vm"]) == set(problem.instance.initial_fleet.name) - set(
        result.plan.vms["vm"]
    )
    has_initial_vm = problem.instance.request_arrays.initial_vm_index >= 0
    before = {(stay.tenant, stay.end): stay.vm for stay in stays.itertuples()}
    for tenant, vm in zip(
        problem.tenants[problem.instance.request_arrays.tenant[has_initial_vm]],
        problem.instance.request_arrays.initial_vm_index[has_initial_vm],
        strict=True,
    ):
        before[tenant, problem.instance.first_instant] = problem.instance.initial_fleet.name[vm]
    steps = {(s.tenant, s.start, before.get((s.tenant, s.start), s.vm), s.vm) for s in stays.itertuples()}
    moves = problem.moves(result.plan)[["tenant", "time", "from_vm", "to_vm"]]
    assert set(moves.itertuples(index=False, name=None)) == {step for step in steps if step[2] != step[3]}
    assert f"{result.cost:,.2f}" in page.describe_result(result)[0] or result.cost < 0.1
