"""A builder of studies from given costs, which runs no method."""

from slaplan.studies.execution.engine import StudyRecords
from slaplan.studies.records import create_empty_record


def build_study(kind, costs, *, flags=None, proven=False, baseline=None, axis="generate.seed"):
    """A study of the runs in `costs`, which maps a method to its cost for each value of `axis`.

    `flags` maps a method, or a method and an index, to fields that replace those of the records.
    """
    flags = flags or {}
    entries = []
    records = {}
    for method, values in costs.items():
        for index, cost in enumerate(values):
            key = f"{method}-{index}"
            is_instance = axis != "seed"
            entries.append(
                {"method": method, "key": key, "size": 1, "reference": False}
                | {"values": {axis: index} if is_instance else {}, "input": str(index) if is_instance else "only"}
                | {"limits": {"seed": 0 if is_instance else index}}
            )
            bound = min(method_costs[index] for method_costs in costs.values()) if proven else None
            record = create_empty_record("feasible") | {"cost": cost, "bound": bound, "seconds": 1.0}
            records[key] = record | flags.get(method, {}) | flags.get((method, index), {})
    index_header = {"problem": "scaling", "baseline": baseline, "headline": [], "source": "", "overrides": {}}
    return kind(StudyRecords(index_header | {"started": "", "machine": "", "versions": {}, "runs": entries}, records))
