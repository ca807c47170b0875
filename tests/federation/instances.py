"""Builders of small test instances, explicit or random."""

import numpy as np
import pandas as pd

from slaplan.federation import Federation, Usage

# Ticks last an hour and hosts have 10 GHz and 10 GB, so that expected values are easy to derive.
CATEGORIES = pd.DataFrame(
    {
        "category": ["gold", "bronze"],
        "availability": [0.999, 0.99],
        "max_migrations": [1, None],
        "price": [2, 1],
        "cpu_price": [0.5, 0],
        "ram_price": [0.25, 0],
        "downtime_penalty": [60, 6],
        "migration_penalty": [7, 1],
        "cpu_penalty": [10, 2],
        "ram_penalty": [20, 3],
    }
)
MEASURES = ["CPU cores", "CPU capacity provisioned [MHZ]", "CPU usage [MHZ]", "CPU usage [%]"]
MEASURES += ["Memory capacity provisioned [KB]", "Memory usage [KB]"]


def write_bitbrains_file(path, samples, separator=";\t"):
    """From pairs of seconds and MHz. Each VM has 5.2 GHz and 4 GB, and uses 1 GB."""
    rows = [["Timestamp [ms]", *MEASURES]]
    rows += [[1375308176 + seconds, 2, 5200.0, mhz, 1.5, 4 * 2**20, 2**20] for seconds, mhz in samples]
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def build_federation(hosts, vms, terms=(), providers=None, ticks=3, **settings):
    """Hosts are "provider/centre/name"; VMs are name: (owner, category, first host, GHz, GB), constant or by tick."""
    host_table = pd.DataFrame([host.split("/") for host in hosts], columns=["provider", "data_centre", "host"])
    vm_table = pd.DataFrame([vm[:3] for vm in vms.values()], columns=["provider", "category", "host"]).assign(
        vm=list(vms)
    )
    cpu, ram = (np.array([np.broadcast_to(vm[column], ticks) for vm in vms.values()], float) for column in (3, 4))
    names = pd.unique(pd.concat([host_table["provider"], vm_table["provider"]]))
    tables = {
        "providers": pd.DataFrame({"provider": names} | (providers or {})),
        "hosts": host_table.assign(cores=4, ghz=2.5, ram_gb=10, price=1, power_price=0.5),
        "categories": CATEGORIES,
        "terms": pd.DataFrame(list(terms), columns=["seller", "cpu_price", "ram_price", "compensation"]),
        "vms": vm_table,
        "usage": Usage.of(list(vms), cpu, np.where(np.isnan(cpu), np.nan, ram)),
    }
    return Federation(**({"tick_seconds": 3600} | tables | settings))


def build_plan_tables(placement, migrations=()):
    """From rows of (tick, VM, host) or (tick, VM, host, True) for an auction."""
    return {
        name: pd.DataFrame([(*row, False)[:4] for row in rows], columns=["tick", "vm", "host", "auction"])
        for name, rows in (("placement", placement), ("migrations", migrations))
    }


def get_plan_rows(plan):
    return list(zip(plan.tick.tolist(), plan.vm.tolist(), plan.host.tolist(), plan.auction.tolist(), strict=True))


def build_random_federation(seed, vms=24, ticks=30, hosts=9, **settings):
    """Build a loaded instance with a broker, several data centres, missing terms, and transient and oversized VMs."""
    rng = np.random.default_rng(seed)
    names = ["a", "b", "c", "d", "broker"]
    level = rng.uniform(0, 38 * hosts / vms / 3, (2, vms, 1))
    cpu, ram = level * np.where(rng.random((2, vms, ticks)) < 0.15, 2.5, rng.uniform(0.6, 1, (2, vms, ticks)))
    is_absent = np.cumsum(rng.random((vms, ticks)) < 0.05 + 0.3 / ticks, axis=1) % 3 == 1
    is_absent[0] = False
    usage = Usage.of([f"v{vm}" for vm in range(vms)], *np.where(is_absent, np.nan, [cpu, ram]))
    host_table = pd.DataFrame({"host": [f"h{h}" for h in range(hosts)], "provider": np.resize([*"abacad"], hosts)})
    host_table = host_table.assign(data_centre=rng.choice(["x", "y"], hosts), ghz=2.5, price=rng.random(hosts))
    host_table = host_table.assign(cores=rng.integers(4, 9, hosts), ram_gb=rng.integers(10, 24, hosts))
    pairs = [(s, b) for s in names[:4] for b in names if s != b and (s == "a" or rng.random() < 0.8)]
    terms = pd.DataFrame(pairs, columns=["seller", "buyer"])
    terms[["cpu_price", "ram_price", "compensation"]] = rng.random((len(terms), 3))
    owner = rng.choice(["a", "a", "b", "broker"], vms)
    providers = {
        "provider": names,
        "scheduler": rng.choice(["first-fit", "mmwf"], 5),
        "broker": rng.choice(["first-fit", "mmlt", "lslt", "ltlt"], 5),
        "cloud_broker": rng.choice(["first-fit", "fair-fit", "cheapest-fit", "mrq", "auction"], 5),
        "idle_bid": rng.uniform(0.3, 1, 5),
        "full_bid": rng.uniform(0.8, 2, 5),
    }
    vm_table = {
        "vm": usage.names,
        "provider": owner,
        "category": rng.choice(["gold", "bronze"], vms),
        "host": np.where(rng.random(vms) < 0.2, "h0", ""),
        "cpu_ghz": 2.5 * level[0, :, 0],
    }
    return Federation(
        providers=pd.DataFrame(providers),
        hosts=host_table.assign(power_price=rng.choice([0, 0.5, 4], hosts)),
        categories=CATEGORIES,
        terms=terms,
        vms=pd.DataFrame(vm_table),
        usage=usage,
        **({"tick_seconds": 900, "downtime": {"per_gb": 0.5}} | settings),
    )
