"""Columns and names of leases, federation and reservation that must not be passed over."""

import pandas as pd
import pytest

import slaplan


@pytest.mark.parametrize(
    ("kind", "table", "column", "value"),
    [
        ("leases", "leases", "gpus", 1),
        ("leases", "leases", "replicas", 3),
        ("leases", "nodes", "price", 0.5),
        ("federation", "vms", "gpu", 1),
        ("federation", "vms", "end_date", "2027-01-31"),
        ("reservation", "classes", "holding_time", 5),
        ("reservation", "classes", "servers_per_request", 2),
    ],
)
def test_a_column_that_can_change_the_cost_must_be_dismissed(tmp_path, kind, table, column, value):
    slaplan.new(kind, tmp_path)
    path = tmp_path / f"{table}.csv"
    pd.read_csv(path).assign(**{column: value}).to_csv(path, index=False)
    with pytest.raises(slaplan.InputError, match=f"{column!r} is not used"):
        slaplan.load(tmp_path)
    assert any(column in note for note in slaplan.load(tmp_path, {"ignore_columns": [f"{table}.{column}"]}).notes)


def test_sites_and_data_centres_that_differ_only_by_case_are_refused():
    leases = slaplan.load("leases")
    with pytest.raises(slaplan.InputError, match="'Site-1', and 'site-1'"):
        slaplan.leases.Leases(leases=leases.leases, nodes=leases.nodes.assign(site=["site-1", "Site-1", "site-2"] * 2))
    with pytest.raises(slaplan.InputError, match="'Oslo', and 'oslo'"):
        slaplan.load("federation", {"hosts.bergen.data_centre": "Oslo"})
