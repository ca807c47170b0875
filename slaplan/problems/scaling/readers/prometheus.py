"""Prometheus range queries, as the HTTP API returns them or as their bare result list."""

import numpy as np

from slaplan.core.errors import Fault, InputError
from slaplan.problems.scaling.readers.load_series import LoadSeries, build_export_table

REMEDY = "Save the response of Prometheus's /api/v1/query_range, or of CloudWatch's get-metric-data."


def parse_response(response: object, source: str) -> list[LoadSeries]:
    """Return the series of a decoded response."""
    envelope = response if isinstance(response, dict) else {}
    if envelope.get("status") == "error":
        message = f"the query failed with {envelope.get('error')!r}."
        raise InputError(Fault(message, source, remedy="Correct it and export again."))
    results = response
    for key in ("data", "result"):
        results = results.get(key, results) if isinstance(results, dict) else results
    if not isinstance(results, list) or not all(
        isinstance(result, dict) and "values" in result and isinstance(result.get("metric", {}), dict)
        for result in results
    ):
        raise InputError(Fault("this is not a range query's list of series with 'values'.", source, remedy=REMEDY))
    partial_reason = _get_partial_reason(envelope)
    return [_parse_series(result, source, number, partial_reason) for number, result in enumerate(results, 1)]


def _get_partial_reason(envelope: dict) -> str:
    """Prometheus and Thanos report an unreachable store in `warnings`; VictoriaMetrics sets `isPartial`."""
    warnings = envelope.get("warnings") or []
    for warning in warnings if isinstance(warnings, list) else [warnings]:
        if not str(warning).startswith("PromQL info"):  # a lint of the query, with complete data
            return f"it has the warning {str(warning)[:200]!r}"
    return "isPartial is true" if envelope.get("isPartial") else ""


def _parse_series(result: dict, source: str, number: int, partial_reason: str) -> LoadSeries:
    try:
        samples = np.array(result["values"], dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        message = f"a sample of series {number} is not a time and a number ({error})."
        raise InputError(Fault(message, source, remedy=REMEDY)) from None
    if samples.ndim != 2 or samples.shape[1] != 2:
        message = f"'values' of series {number} holds no pairs of a time and a number."
        raise InputError(Fault(message, source, remedy=REMEDY))
    labels = {name: str(value) for name, value in result.get("metric", {}).items() if value != ""}
    rates = np.where(samples[:, 1] == np.inf, np.nan, samples[:, 1])  # like NaN, +Inf comes from a division by zero
    table = build_export_table(source, samples[:, 0], rates, "rate", number)
    return LoadSeries(table, labels, "prometheus", labels.get("__name__", ""), partial_reason=partial_reason)
