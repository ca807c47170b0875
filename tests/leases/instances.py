"""Builders of small leases problems."""

import random

import pandas as pd

from slaplan.leases import Leases

NODE = {"site": "a", "speed": 2000, "memory": 8, "slots": 1}
LEASE = {"site": "a", "arrival": 0, "duration": 10, "machines": 1, "cpu": 2000, "memory": 2, "payment": 100}


def build_problem(nodes, leases, policy="live", **values):
    """Build a problem from each row's differences from NODE or LEASE. Rows are named n0, n1, ... and l0, l1, ..."""
    return Leases(
        nodes=pd.DataFrame([NODE | {"node": f"n{i}"} | row for i, row in enumerate(nodes)]),
        leases=pd.DataFrame([LEASE | {"lease": f"l{i}"} | row for i, row in enumerate(leases)]),
        monitoring={"policy": policy},
        **values,
    )


def build_random_problem(seed, leases=4):
    """Build a problem with up to three nodes on the sites a and b, where b cannot forward to a."""
    rng = random.Random(seed)

    def draw_value(*choices):
        return rng.choice(choices)

    nodes = [
        {
            "site": site,
            "speed": draw_value(1000, 1600, 2000, 2000),
            "memory": draw_value(3, 4, 6),
            "slots": draw_value(1, 2, 3),
        }
        | {"os": draw_value("x", "x", "y"), "software": draw_value("", "db", "db"), "precedence": draw_value(1, 9)}
        for site in draw_value("a", "aa", "ab", "aab")
    ]
    rows = []
    for _ in range(leases):
        arrival = rng.randint(0, leases // 2)
        duration = rng.randint(1, 3)
        rows.append(
            {
                "site": draw_value("a", "a", "a", "b"),
                "arrival": arrival,
                "duration": duration,
                "machines": draw_value(1, 1, 2, 3),
            }
            | {"cpu": draw_value(1000, 2000), "memory": draw_value(1, 2, 4), "max_wait": draw_value(0, 0, 1, None)}
            | {
                "deadline": draw_value(
                    *range(arrival + duration, arrival + duration + 3), None if leases > 4 else arrival + 3
                )
            }
            | {"os": draw_value("", "", "x"), "software": draw_value("", "", "db"), "payment": rng.randint(5, 20)}
            | {"flexibility": draw_value(0, 0.25, 0.6), "pays": rng.random() < 0.8}
            | {f"penalty_{kind}": rng.randint(0, 12) for kind in ("wait", "memory", "cpu", "machines", "payment")}
        )
    sites = pd.DataFrame({"site": ["a", "b"], "neighbours": ["b", ""]})
    return build_problem(
        nodes, rows, draw_value("pbm", "actc", "live"), sites=sites, rules={"memory_steps": draw_value(1, 2)}
    )
