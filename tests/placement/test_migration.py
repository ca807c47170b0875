"""The steps from today's fleet to a snapshot's plan, checked by a plain replay of the table."""

import json
import random
import shlex
from collections import Counter
from itertools import product
from operator import ne

import pandas as pd
import pytest

import slaplan
from slaplan.placement import Placement, front
from slaplan.problems.placement.migration.steps import BlockedMigration

ZONES = ["a", "b", "c"]
HOURS = 730


def build_plan_tables(vms, tenant_vm):
    vm_table = pd.DataFrame([(name, *vms[name]) for name in vms], columns=["vm", "type", "zone"])
    stays = pd.DataFrame(tenant_vm.items(), columns=["tenant", "vm"])
    return {"vms": vm_table.assign(launch=0, stop=HOURS), "stays": stays.assign(start=0, end=HOURS)}


def build_migration(requests, types, today, goal, edits=None, **rules):
    """Return the migration between two states, each a pair of {VM: (type, zone)} and {tenant: VM}."""
    rows = [(vm, *today[0][vm], tenant) for tenant, vm in today[1].items()]
    rows += [(vm, *offering, None) for vm, offering in today[0].items() if vm not in today[1].values()]
    fleet = pd.DataFrame(rows, columns=["vm", "type", "zone", "tenant"])
    problem = Placement(requests=requests, vm_types=types, today=fleet, resources=["cpu"], zones=ZONES, rules=rules)
    problem = problem.replace(edits=edits) if edits else problem
    return problem.find_migration(problem.read_plan(build_plan_tables(*goal)))


def find_broken_rules(requests, types, vms, memberships):
    """Return the names of the rules that a set of (tenant, VM) pairs breaks."""
    tenants = requests.set_index("tenant").to_dict("index")
    limits = types.set_index("type").to_dict("index")
    broken = set()
    for vm, (vm_type, _) in vms.items():
        hosted = [tenants[tenant] for tenant, host in memberships if host == vm]
        if sum(tenant["cpu"] for tenant in hosted) > limits[vm_type]["cpu"]:
            broken.add("capacity")
        if sum(tenant.get("apart") == "db" for tenant in hosted) > 1:
            broken.add("apart")
        if any(tenant.get("needs") == "type=large" for tenant in hosted) and vm_type != "large":
            broken.add("needs")
        if sum(other == vm_type for other, _ in vms.values()) > limits[vm_type].get("quota", len(vms)):
            broken.add("quota")
    zone_members = {(tenant, vms[vm][1]) for tenant, vm in memberships if tenants[tenant].get("group") == "web"}
    counts = [sum(zone == name for _, zone in zone_members) for name in ZONES]
    max_skew = max(tenant.get("max_skew", 0) if tenant.get("group") == "web" else 0 for tenant in tenants.values())
    return broken | ({"max_skew"} if max(counts) - min(counts) > max_skew else set())


def replay_steps(migration, requests, types, today, goal, max_parallel_moves=10):
    """Check every wave and the final state, and return the rules that were broken on the way."""
    vms, tenant_vm = map(dict, today)
    prices = dict(zip(types["type"], types["price"], strict=True))
    broken = set()
    fleets = []
    assert list(migration.steps["wave"].unique()) == list(range(1, migration.wave_count + 1))
    for _, wave in migration.steps.groupby("wave"):
        launches, moves, stops = (wave[wave["action"] == action] for action in ("launch", "move", "stop"))
        assert len(moves) <= max_parallel_moves and moves["tenant"].is_unique
        assert set(moves["vm"]) <= set(vms) - set(stops["vm"]) and not set(launches["vm"]) & set(vms)
        assert list(moves["from_vm"]) == [tenant_vm[tenant] for tenant in moves["tenant"]]
        assert not set(stops["vm"]) & set(tenant_vm.values())
        vms |= {row.vm: (row.type, row.zone) for row in launches.itertuples()}
        fleets.append([prices[vm_type] * HOURS for vm_type, _ in vms.values()])
        arrivals = dict(zip(moves["tenant"], moves["vm"], strict=True))
        broken |= find_broken_rules(requests, types, vms, {*tenant_vm.items(), *arrivals.items()})
        tenant_vm |= arrivals
        broken |= find_broken_rules(requests, types, vms, set(tenant_vm.items()))
        for vm in stops["vm"]:
            del vms[vm]
    assert (vms, tenant_vm) == goal
    assert migration.peak_vms == max(map(len, fleets))
    assert migration.peak_cost == pytest.approx(max(map(sum, fleets)))
    return broken


def pack_randomly(generator, requests, types, reusable_vms, prefix):
    """Return a valid state from first fit in random order, with the group `web` dealt to the zones in turn."""
    capacity = dict(zip(types["type"], types["cpu"], strict=True))
    vms = {vm: offering for vm, offering in reusable_vms.items() if generator.random() < 0.7}
    zones = iter(generator.sample(ZONES, len(ZONES)) * len(requests))
    loads = Counter()
    tenant_vm = {}
    for row in generator.sample(list(requests.itertuples()), len(requests)):
        zone = next(zones) if row.group == "web" else None
        vms[f"{prefix}-{row.tenant}"] = (
            generator.choice(["large", "small"]) if pd.isna(row.needs) else "large",
            zone or "a",
        )
        vm = next(
            vm
            for vm, (vm_type, vm_zone) in vms.items()
            if loads[vm] + row.cpu <= capacity[vm_type]
            and zone in (None, vm_zone)
            and (pd.isna(row.needs) or vm_type == "large")
            and not (row.apart == "db" and loads[vm, "db"])
        )
        if vm != f"{prefix}-{row.tenant}":
            del vms[f"{prefix}-{row.tenant}"]
        tenant_vm[row.tenant] = vm
        loads.update({vm: row.cpu, (vm, row.apart): 1})
    return {vm: offering for vm, offering in vms.items() if loads[vm]}, tenant_vm


@pytest.mark.parametrize("seed", range(30))
def test_every_wave_keeps_the_rules_or_the_required_overrides(seed):
    generator = random.Random(seed)
    count = 9
    requests = pd.DataFrame(
        {
            "tenant": [f"t{index}" for index in range(count)],
            "cpu": [generator.randint(1, 4) for _ in range(count)],
            "apart": [generator.choice(["db", None, None, None]) for _ in range(count)],
            "needs": [generator.choice(["type=large", None, None, None]) for _ in range(count)],
            "group": ["web" if index < seed % 5 else None for index in range(count)],
            "max_skew": [1 if index < seed % 5 else None for index in range(count)],
        }
    )
    types = pd.DataFrame({"type": ["small", "large"], "cpu": [4, 8], "price": [1, 1.8]})
    today = pack_randomly(generator, requests, types, {}, "old")
    goal = pack_randomly(generator, requests, types, today[0], "new")
    if seed % 2:
        counts = [Counter(vm_type for vm_type, _ in state[0].values()) for state in (today, goal)]
        types["quota"] = [max(counts[0][name], counts[1][name]) for name in types["type"]]
    max_parallel_moves = generator.choice([1, 3, 10])
    migration = build_migration(requests, types, today, goal, max_parallel_moves=max_parallel_moves)
    if isinstance(migration, BlockedMigration):
        overrides = migration.overrides
        migration = build_migration(requests, types, today, goal, overrides, max_parallel_moves=max_parallel_moves)
        requests["max_skew"] += int(overrides.get("requests.max_skew", 0))
        if seed % 2:
            types["quota"] = [overrides.get(f"vm_types.{row.type}.quota", row.quota) for row in types.itertuples()]
    assert not replay_steps(migration, requests, types, today, goal, max_parallel_moves)
    changed_count = sum(today[1][tenant] != vm for tenant, vm in goal[1].items())
    assert (migration.steps["action"] == "move").sum() == changed_count + migration.detour_count


@pytest.mark.parametrize(("spare_cpu", "quota"), [(4, 2), (0, 3)])
def test_cycle_goes_through_spare_capacity_or_a_temporary_vm(spare_cpu, quota):
    requests = pd.DataFrame({"tenant": ["x", "y"], "cpu": 4})
    types = pd.DataFrame({"type": ["small"], "cpu": 4 + spare_cpu, "price": 1, "quota": quota})
    vms = {"first": ("small", "a"), "second": ("small", "a")}
    states = (vms, {"x": "first", "y": "second"}), (vms, {"x": "second", "y": "first"})
    migration = build_migration(requests, types, *states)
    assert not replay_steps(migration, requests, types, *states)
    assert migration.peak_vms == quota


def test_tenant_on_its_target_makes_room_for_a_swap():
    requests = pd.DataFrame({"tenant": ["x", "y", "p", "q"], "cpu": [3, 3, 2, 2]})
    types = pd.DataFrame({"type": ["small"], "cpu": 4, "price": 1, "quota": 4})
    vms = dict.fromkeys(["v1", "v2", "v3", "v4"], ("small", "a"))
    unmoved = {"p": "v3", "q": "v4"}
    states = (vms, {"x": "v1", "y": "v2"} | unmoved), (vms, {"x": "v2", "y": "v1"} | unmoved)
    migration = build_migration(requests, types, *states)
    assert not replay_steps(migration, requests, types, *states)
    assert migration.detour_count == 3
    assert isinstance(
        build_migration(requests.assign(pinned=[False, False, True, True]), types, *states), BlockedMigration
    )


def test_blocked_migration_has_no_steps_and_its_remedy_writes_them(cli, tmp_path):
    (tmp_path / "requests.csv").write_text("tenant,cpu\nx,3\ny,3\np,1\nq,1\n")
    (tmp_path / "types.csv").write_text("type,cpu,price,quota\nm5.large,4,1,2\n")
    (tmp_path / "today.csv").write_text("vm,type,tenant\nu,m5.large,x\nu,m5.large,p\nv,m5.large,y\nv,m5.large,q\n")
    keys = 'problem = "placement"\nrequests = "requests.csv"\nvm_types = "types.csv"\ntoday = "today.csv"\n'
    (tmp_path / "scenario.toml").write_text(keys + 'resources = ["cpu"]\n')
    problem = slaplan.load(tmp_path)
    tables = build_plan_tables(dict.fromkeys("uv", ("m5.large", None)), {"x": "v", "p": "u", "y": "u", "q": "v"})
    plan = problem.read_plan({**tables, "vms": tables["vms"].drop(columns="zone")})
    with pytest.raises(slaplan.InputError, match="keeps the quotas") as error:
        problem.plan_migration(plan)
    slaplan.check(problem, plan).save(tmp_path / "plan")
    assert not (tmp_path / "plan" / "steps.csv").exists()
    record = json.loads((tmp_path / "plan" / "result.json").read_text())
    assert record["migration"] == {"required_overrides": {"vm_types.m5.large.quota": 3}}
    paths = {"SCENARIO": tmp_path, "PLAN_DIR": tmp_path / "plan", "DIR": tmp_path / "raised"}
    command = shlex.split(error.value.details[0].remedy.partition(": slaplan ")[2])
    assert cli(*(paths.get(word, word) for word in command)).exit_code == 0
    assert "temporary-1" in (tmp_path / "raised" / "steps.csv").read_text()


def test_vm_with_the_largest_saving_for_each_move_is_emptied_first():
    requests = pd.DataFrame({"tenant": list("wxyz"), "cpu": 1})
    types = pd.DataFrame({"type": ["small", "large"], "cpu": [4, 8], "price": [1, 3]})
    vms = {"kept": ("small", "a"), "cheap": ("small", "a"), "expensive": ("large", "a")}
    today = (vms, {"w": "kept", "x": "cheap", "y": "expensive", "z": "expensive"})
    goal = ({"kept": vms["kept"]}, dict.fromkeys("wxyz", "kept"))
    steps = build_migration(requests, types, today, goal, max_parallel_moves=1).steps
    assert list(steps.loc[steps["action"] == "stop", "vm"]) == ["expensive", "cheap"]


def test_saved_snapshot_has_its_steps_and_peak(cli, tmp_path):
    (tmp_path / "requests.csv").write_text("tenant,cpu\nx,1\ny,1\npending,1\n")
    (tmp_path / "types.csv").write_text("type,cpu,price\nsmall,4,1\nlarge,8,3\n")
    (tmp_path / "today.csv").write_text("vm,type,tenant\nold,large,x\nold,large,y\n")
    keys = 'problem = "placement"\nrequests = "requests.csv"\nvm_types = "types.csv"\ntoday = "today.csv"\n'
    keys += 'resources = ["cpu"]\n'
    (tmp_path / "scenario.toml").write_text(keys)
    assert "peaks at 2 VMs" in cli("solve", tmp_path, "--out", tmp_path / "plan", "--threads", 1).output
    assert (tmp_path / "plan" / "steps.csv").read_text().splitlines() == [
        "wave,action,vm,type,tenant,from_vm",
        "1,launch,vm-1,small,,",
        "2,move,vm-1,small,x,old",
        "2,move,vm-1,small,y,old",
        "2,move,vm-1,small,pending,",
        "3,stop,old,large,,",
    ]
    assert json.loads((tmp_path / "plan" / "result.json").read_text())["migration"]["peak_cost"] == 4 * HOURS


def test_plan_over_time_has_no_migration():
    problem = slaplan.load("placement")
    with pytest.raises(slaplan.InputError, match="Only a snapshot"):
        problem.plan_migration(slaplan.solve(problem, "best-fit").plan)


@pytest.mark.parametrize("seed", range(3))
def test_front_against_moves_matches_exhaustive_search(seed, tmp_path):
    generator = random.Random(seed)
    sizes = [generator.randint(1, 3) for _ in range(5)]
    types = pd.DataFrame({"type": ["small", "large"], "cpu": [4, 8], "price": [1, 1.7], "quota": 2})
    vm_types = ["small", "small", "large", "large"]  # the quotas leave no room for a new VM
    source_vms = [0, 1, 2, 3, 3]
    today = pd.DataFrame({"vm": [f"v{vm}" for vm in source_vms], "tenant": list("abcde")})
    problem = Placement(
        requests=pd.DataFrame({"tenant": list("abcde"), "cpu": sizes}),
        vm_types=types,
        today=today.assign(type=[vm_types[vm] for vm in source_vms]),
        resources=["cpu"],
    )
    expected = {}
    for move_count, cost in sorted(
        (sum(map(ne, vms, source_vms)), HOURS * sum(1 if vm < 2 else 1.7 for vm in set(vms)))
        for vms in product(range(4), repeat=5)
        if all(sum(size for size, host in zip(sizes, vms, strict=True) if host == vm) <= 4 + 4 * (vm > 1) for vm in vms)
    ):
        if cost < min(expected.values(), default=float("inf")) - 1e-9:
            expected[move_count] = cost
    result = front(problem, against="moves", threads=1)
    assert result.complete
    assert dict(zip(result.table["moves"], result.table["cost"], strict=True)) == pytest.approx(expected)
    assert list(result.table["saving"]) == pytest.approx([expected[0] - cost for cost in expected.values()])
    if not seed:
        result.save(tmp_path)
        assert slaplan.evaluate(problem, tmp_path / f"moves-{max(expected)}").metrics["moves"] == max(expected)
