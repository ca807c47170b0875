"""Translates node selectors, node affinity and tolerations to `needs` and `tolerates`."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from slaplan.core.arrays import Bools
from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.cluster import NO_ZONE, Template
from slaplan.problems.placement.kubernetes.new_types import HARDWARE_LABEL
from slaplan.problems.placement.kubernetes.node_types import NodeType
from slaplan.problems.placement.kubernetes.objects import Requirement
from slaplan.problems.placement.kubernetes.selectors import Term

NEW_TYPE_LABEL = "slaplan/new"  # marks the types whose hardware labels are unknown
_SCENARIO_KEYS = {selectors.ZONE: "zone", selectors.ARCHITECTURE: "arch"} | {
    key: f"label/{key}" for key in ("type", "zone", "market", "arch")
}


class TemplateRules(NamedTuple):
    """A template's rules for nodes. `needs` is None if no conditions express them."""

    needs: tuple[str, ...] | None
    tolerates: tuple[str, ...]
    is_eligible: Bools  # (types, zones) whether an empty node could host the pod, in whatever state or market


def format_labels(node_type: NodeType, label_keys: Collection[str]) -> str:
    """Return the cell `labels` with those of `label_keys` that the type has."""
    words = [f"{_SCENARIO_KEYS.get(key, key)}={value}" for key, value in node_type.profile.labels if key in label_keys]
    if node_type.is_new and any(map(HARDWARE_LABEL.fullmatch, label_keys)):
        words.append(NEW_TYPE_LABEL)
    return " ".join(words)


class EligibilityTranslator:
    """Evaluates templates on all types and zones, and each distinct requirement only once."""

    def __init__(self, types: Sequence[NodeType], zones: Sequence[str], resources: Sequence[str]) -> None:
        self._resources = resources
        self._zones = [None if zone == NO_ZONE else zone for zone in zones]
        self._labels = [dict(node_type.profile.labels) for node_type in types]
        self._is_new = np.array([node_type.is_new for node_type in types])
        self._usable = np.array([[node_type.usable[name] for name in resources] for node_type in types], dtype=float)
        self._is_offered = np.array([[zone in node_type.zones for zone in zones] for node_type in types])
        self._taints = sorted({taint for node_type in types for taint in node_type.profile.taints})
        has_taint = [[taint in node_type.profile.taints for taint in self._taints] for node_type in types]
        self._has_taint = np.array(has_taint, dtype=bool)  # (types, taints)
        self._masks: dict[Requirement, Bools] = {}
        self._rules: dict[Template, TemplateRules] = {}

    def translate_template(self, template: Template) -> TemplateRules:
        """Return the rules of `template`."""
        if template not in self._rules:
            tolerations = template.spec.tolerations
            is_tolerated = [any(entry.is_matched_by(taint) for entry in tolerations) for taint in self._taints]
            size = np.array([template.requests[name] for name in self._resources], dtype=float)
            is_suitable = (self._usable >= size).all(axis=1)
            is_suitable &= ~(self._has_taint & ~np.array(is_tolerated, dtype=bool)).any(axis=1)
            term = self._merge_terms(template.node_terms)
            self._rules[template] = TemplateRules(
                needs=None if term is None else self._format_term(term),
                tolerates=tuple(str(taint) for taint, flag in zip(self._taints, is_tolerated, strict=True) if flag),
                is_eligible=self._evaluate_terms(template.node_terms) & is_suitable[:, None],
            )
        return self._rules[template]

    def _evaluate_terms(self, terms: Iterable[Term]) -> Bools:
        """Return whether any of `terms` holds, as (types, zones)."""
        is_selected = np.zeros_like(self._is_offered)
        for term in terms:
            is_satisfied = self._is_offered
            for requirement in term:
                is_satisfied = is_satisfied & self._evaluate_requirement(requirement)
            is_selected |= is_satisfied
        return is_selected

    def _evaluate_requirement(self, requirement: Requirement) -> Bools:
        if requirement not in self._masks:
            is_zonal = requirement.key == selectors.ZONE
            values = self._zones if is_zonal else [labels.get(requirement.key) for labels in self._labels]
            mask = np.array([selectors.is_requirement_satisfied(requirement, value) for value in values])
            if HARDWARE_LABEL.fullmatch(requirement.key):
                mask &= ~self._is_new
            self._masks[requirement] = mask[None, :] if is_zonal else mask[:, None]
        return self._masks[requirement]

    def _merge_terms(self, terms: tuple[Term, ...]) -> Term | None:
        """Return one term that selects the same types and zones as the alternatives `terms`, or None."""
        if any(requirement.key == selectors.HOSTNAME for term in terms for requirement in term):
            return None
        if len(terms) == 1:
            return terms[0]
        is_selected = self._evaluate_terms(terms)
        terms = tuple(term for term in terms if self._evaluate_terms([term]).any())
        candidates = list(terms)
        if terms:
            common = tuple(requirement for requirement in terms[0] if all(requirement in term for term in terms))
            others = [item for term in terms for item in term if item not in common and item.operator == "In"]
            candidates.append(common)
            for key in dict.fromkeys(item.key for item in others):
                values = dict.fromkeys(value for item in others if item.key == key for value in item.values)
                candidates.append((*common, Requirement(key, "In", tuple(values))))
        return next((term for term in candidates if np.array_equal(self._evaluate_terms([term]), is_selected)), None)

    def _format_term(self, term: Term) -> tuple[str, ...] | None:
        conditions = []
        for requirement in term:
            key = _SCENARIO_KEYS.get(requirement.key, requirement.key)
            values = requirement.values
            if requirement.operator in ("Gt", "Lt"):
                known = sorted({labels[requirement.key] for labels in self._labels if requirement.key in labels})
                values = tuple(value for value in known if selectors.is_requirement_satisfied(requirement, value))
            if requirement.key == selectors.ZONE:
                mask = self._evaluate_requirement(requirement)[0]
                zones = [zone or NO_ZONE for zone, flag in zip(self._zones, mask, strict=True) if flag]
                conditions += [] if mask.all() else [f"zone={'|'.join(zones)}"]
            elif requirement.operator in ("Exists", "DoesNotExist"):
                conditions.append(key if requirement.operator == "Exists" else f"!{key}")
            elif not values or ("" in values and len(values) > 1):
                return None
            else:
                conditions.append(f"{key}{'!=' if requirement.operator == 'NotIn' else '='}{'|'.join(values)}")
            if HARDWARE_LABEL.fullmatch(requirement.key):
                conditions.append(f"!{NEW_TYPE_LABEL}")
        return tuple(dict.fromkeys(conditions))
