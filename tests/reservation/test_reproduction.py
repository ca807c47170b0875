"""The reproduction of the reservation paper."""

import numpy as np
import pytest
from reservation.reference import compute_recursive_rejection

import slaplan
from slaplan.reproductions.reservation import claims, experiments
from slaplan.reproductions.reservation.assumptions import Assumptions


def reserve_three(request_class, busy, servers):
    return busy < servers - (3 if request_class == "low" else 0)


@pytest.fixture(scope="module")
def reproduction():
    return slaplan.reproduce("reservation", quick=True, jobs=1, methods={"three": slaplan.online(reserve_three)})


def test_quick_run_has_every_figure_and_the_cause_of_each_difference(reproduction):
    differences = reproduction.claims[reproduction.claims["verdict"] != "holds"]
    assert dict(zip(differences["paper"], differences["cause"], strict=True)) == {
        "more than 4": "the paper contradicts itself",
        "it happens": "our assumption",
        "2, 1": "unexplained",
        "19, 63": "our assumption",
    }
    assert reproduction.tables["table-i"]["rate_step=0"].tolist() == [12, 55, 10, 31, 104]
    assert list(reproduction.tables) == ["fig-4", "fig-5", "fig-6", "fig-7", "fig-8", "table-i"]
    assert (reproduction.distances["mean_distance_share"] > 0).all()


def test_user_policy_matches_the_papers_curves_for_the_same_reserve(reproduction):
    servers = reproduction.tables["fig-5"]
    assert servers["three"].tolist() == servers["reserved_3"].tolist()
    rates = reproduction.tables["fig-6"].query("reserved == 3").dropna()
    assert len(rates) and rates["three"].tolist() == pytest.approx(rates["rate"].tolist(), rel=1e-3)
    assert reproduction.tables["fig-7"]["three"].dropna().tolist() == [3, 3]
    for name in ("fig-5", "fig-6", "fig-8"):
        assert reproduction.plot(name).legends[0].get_texts()[-1].get_text() == "three"


def test_unknown_method_is_refused():
    with pytest.raises(slaplan.InputError, match="no method 'shard'"):
        slaplan.reproduce("reservation", methods=["shard"], jobs=1)


@pytest.mark.parametrize(("tie_break", "select"), [("fewest", min), ("most", max)])
def test_rate_grid_matches_exhaustive_search(tie_break, select):
    table = experiments.compute_max_rates(0.6, range(10, 22), Assumptions(rate_step=1, tie_break=tie_break))
    for row in table.itertuples():
        valid = [
            (rate, reserved)
            for rate in range(1, row.servers)
            for reserved in range(1, row.servers)
            if np.less_equal(
                compute_recursive_rejection([0.6 * rate, 0.4 * rate], [row.servers, row.servers - reserved]),
                experiments.TARGETS,
            ).all()
        ]
        assert row.rate == max(valid)[0]
        assert row.reserved == select(reserved for rate, reserved in valid if rate == row.rate)


def test_require_reserve_lowers_the_rate_on_two_servers():
    required = experiments.compute_max_rates(0.6, [2], Assumptions()).iloc[0]
    optional = experiments.compute_max_rates(0.6, [2], Assumptions(require_reserve=False)).iloc[0]
    assert (required["reserved"], optional["reserved"]) == (1, 0)
    assert required["rate"] < optional["rate"]


def test_idle_class_target_changes_only_the_ends_of_fig_5(reproduction):
    servers = experiments.compute_min_servers(Assumptions(idle_class_has_target=False)).set_index("high_rate")
    is_changed = servers["reserved_0"] != reproduction.tables["fig-5"].set_index("high_rate")["reserved_0"]
    assert servers.index[is_changed].tolist() == [0]


def test_verdicts_follow_the_data(reproduction):
    servers = reproduction.tables["fig-5"].copy()
    servers[["reserved_1", "reserved_5"]] = servers[["reserved_5", "reserved_1"]] + 20
    servers["reserved_3"] += 20
    assert {claim.verdict for claim in claims.build_sizing_claims(servers, {})} == {"differs"}
