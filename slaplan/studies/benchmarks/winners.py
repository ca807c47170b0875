"""The winner of a benchmark: the method that is significantly cheaper than each rival, after the Holm correction."""

from dataclasses import dataclass

import pandas as pd

from slaplan.core.formatting import format_value
from slaplan.studies.benchmarks.paired_tests import CostSamples, tabulate_tests
from slaplan.studies.statistics import TEST_TITLES, TestName, compute_confidence_interval


def describe_winners(runs: pd.DataFrame, test: TestName) -> list[str]:
    """Return one sentence for the online methods and one for those that see the future, which do not compete.

    `runs` is `Benchmark.scored_runs`. Only methods whose runs are all ranked compete. The leader is selected from the
    data, so the correction covers all comparable pairs, and not only those of the leader.
    """
    if runs["method"].nunique() < 2:
        return []
    is_single_instance = runs["base_instance"].nunique() == 1
    # Seeds are no evidence about other instances. They only show whether a lead on this one is due to chance.
    samples = CostSamples.from_runs(runs, "seed" if is_single_instance else "base_instance")
    if len(samples.methods) < 2:
        return ["There is no winner: fewer than two methods finished every run with a valid plan."]
    tests = tabulate_tests(samples, samples.list_comparable_pairs(), "t" if is_single_instance else test)
    ranking = _Ranking(samples, tests, is_single_instance)

    online_methods = [method for method in samples.methods if not samples.sees_future[method]]
    # A sole online method has no rival of its kind, but may beat methods that have the advantage of hindsight.
    is_sole_leader = online_methods == ranking.sort_methods(samples.methods)[:1]
    methods_by_scope = {"": samples.methods}
    if runs.groupby("method")["sees_future"].any().nunique() > 1 and not is_sole_leader:
        methods_by_scope = {
            " among the online methods": online_methods,
            " among the methods that see the future": [name for name in samples.methods if name not in online_methods],
        }
    sentences = [ranking.describe_winner(names, scope) for scope, names in methods_by_scope.items() if len(names) > 1]
    return sentences or ["There is no winner: seeing the future wins nothing against an online method."]


@dataclass(frozen=True)
class _Ranking:
    samples: CostSamples
    tests: pd.DataFrame  # from `tabulate_tests`, for all comparable pairs
    is_single_instance: bool

    def sort_methods(self, methods: list[str]) -> list[str]:
        """Return `methods` in increasing order of their mean score."""
        return list(self.samples.scores[methods].mean().sort_values(kind="stable").index)

    def describe_winner(self, methods: list[str], scope: str) -> str:
        leader, *rivals = self.sort_methods(methods)
        rivals = [rival for rival in rivals if self.samples.compute_leads(leader, rival).any()]
        leaders = [method for method in methods if method not in rivals]
        names = ", ".join(leaders)
        if not rivals:
            return f"There is no winner{scope}: {names} give plans of the same cost."
        if len(self.samples.costs) > 1:
            for rival in rivals:
                if objection := self._describe_insignificant_lead(leader, rival):
                    return f"There is no clear winner{scope}: {objection}."
        verb = "gives" if len(leaders) == 1 else "give"
        if self.is_single_instance:
            return f"{names} {verb} the cheapest plans{scope} on this one instance."
        return f"{names} {verb} the cheapest plans on average{scope}."

    def _describe_insignificant_lead(self, leader: str, rival: str) -> str | None:
        """Return the lead with its test, or None if the test shows that `leader` is cheaper than `rival`."""
        row = self.tests[self.tests[["method", "rival"]].isin([leader, rival]).all(axis="columns")].iloc[0]
        if row["verdict"] == ("cheaper" if row["method"] == leader else "dearer"):
            return None
        lead = compute_confidence_interval(self.samples.compute_leads(leader, rival))
        unit = "saving" if self.samples.is_relative else "cost"
        # The signed ranks can point the other way than the mean.
        finding = "which is within chance" if row["verdict"] == "undecided" else f"but the ranks favour {rival}"
        return (
            f"{leader} leads {rival} by {format_value(lead.mean, unit)} ± {format_value(lead.high - lead.mean, unit)}, "
            f"{finding} ({TEST_TITLES[row['test']]}, Holm-adjusted p = {format_value(row['p_holm'], 'p_holm')})"
        )
