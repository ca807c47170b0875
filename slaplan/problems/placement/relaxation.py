"""The relaxation without the cross-offering features, whose bounds and proofs of infeasibility carry over."""

from dataclasses import replace

import numpy as np

from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_GROUP


def relax_cross_offering_features(instance: Instance) -> Instance:
    """Return the instance without zone spread and type limit, in which each offering has a type's whole quota.

    The evaluator of the result omits those rules too.
    """
    requests = instance.request_arrays
    source = instance.source
    return replace(
        instance,
        request_arrays=replace(requests, spread_group=np.full(len(requests), NO_GROUP)),
        types=replace(instance.types, base_type=np.arange(len(instance.types))),
        max_types=None,
        source=replace(
            source,
            requests=source.requests.assign(max_skew=np.nan),
            types=replace(source.types, type_name=source.types.name),
            rules=source.rules.model_copy(update={"max_types": None}),
        ),
    ).without_dominated_types
