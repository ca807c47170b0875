"""The flags `cut_off`, `sees_future` and `fixed_policy` of run records that release 0.2.0 stored without them."""

from slaplan.core.problem_registry import load_spec
from slaplan.studies.records import Record

# Release 0.2.0 recorded a cut-off run only in these notes, each of which follows the method's name.
_CUT_OFF_NOTES = (" stopped early: ", " was stopped before it had scheduled", " was stopped at tick ")


def add_missing_flags(record: Record, method_name: str) -> Record:
    """Return the record with all flags. A user's method counts as an online policy, because its record does not say.

    `method_name` is the method's own name, whereas the record has the label that the study gave it.
    """
    if record.keys() >= {"cut_off", "sees_future", "fixed_policy"}:
        return record
    methods = {method.name: method for method in load_spec(record["problem"]).methods}
    method = methods.get(method_name.partition(":")[0])
    is_anytime = method is not None and method.anytime
    is_offline = method is not None and not method.online and any(other.online for other in methods.values())
    has_perfect_forecast = record["options"].get("forecast") == "perfect"
    inferred_flags = {
        "cut_off": not is_anytime and any(text in note for note in record["notes"] for text in _CUT_OFF_NOTES),
        "sees_future": (is_offline and record["cost"] is not None) or has_perfect_forecast,
        "fixed_policy": False,  # so that the study keeps the limits and verdicts with which it was stored
    }
    return inferred_flags | record
