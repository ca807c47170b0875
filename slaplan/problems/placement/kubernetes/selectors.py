"""Evaluates and validates label selectors, and names the well-known labels."""

import re
from collections.abc import Iterable, Mapping

from slaplan.problems.placement.kubernetes.objects import LabelSelector, PodSpec, Requirement

HOSTNAME = "kubernetes.io/hostname"
ARCHITECTURE = "kubernetes.io/arch"
OPERATING_SYSTEM = "kubernetes.io/os"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
REGION = "topology.kubernetes.io/region"
ZONE = "topology.kubernetes.io/zone"
LABEL_ALIASES = {
    "beta.kubernetes.io/arch": ARCHITECTURE,
    "beta.kubernetes.io/os": OPERATING_SYSTEM,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.ebs.csi.aws.com/zone": ZONE,
    "topology.gke.io/zone": ZONE,
}
OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")

Term = tuple[Requirement, ...]  # All of its requirements must hold.

_LABEL_TEXT = re.compile(r"[A-Za-z0-9._/-]*")
_INTEGER = re.compile(r"-?\d{1,19}")


def resolve_label_key(key: str) -> str:
    """Return the current name of a node label that has a deprecated or a provider's name."""
    return LABEL_ALIASES.get(key, key)


def is_label_text(text: str) -> bool:
    """Return whether `text` has only the characters that Kubernetes allows in the keys and values of labels."""
    return bool(_LABEL_TEXT.fullmatch(text))


def validate_requirements(requirements: Iterable[Requirement]) -> None:
    """Raise `ValueError` for a requirement that the API server refuses."""
    for requirement in requirements:
        if not requirement.key or not all(map(is_label_text, (requirement.key, *requirement.values))):
            raise ValueError("a selector has a key or a value that is not valid in a label")
        if requirement.operator not in OPERATORS:
            raise ValueError(f"the operator for {requirement.key!r} is not one of {', '.join(OPERATORS)}")
        if requirement.operator in ("In", "NotIn") and not requirement.values:
            raise ValueError(f"the operator {requirement.operator} for {requirement.key!r} has no values")
        if requirement.operator in ("Gt", "Lt") and not _INTEGER.fullmatch(" ".join(requirement.values)):
            raise ValueError(f"the operator {requirement.operator} for {requirement.key!r} needs one integer")


def is_term_satisfied(term: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    """Return whether `labels` satisfy every requirement of `term`."""
    return all(is_requirement_satisfied(requirement, labels.get(requirement.key)) for requirement in term)


def is_requirement_satisfied(requirement: Requirement, value: str | None) -> bool:
    """Return whether `requirement` holds for the `value` of its label, which is None if the label is absent."""
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    if value is None or not _INTEGER.fullmatch(value):
        return False
    threshold = int(requirement.values[0])
    return int(value) > threshold if requirement.operator == "Gt" else int(value) < threshold


def convert_to_term(selector: LabelSelector) -> Term:
    """Return the requirements of `selector`, with an `In` for each of its `matchLabels`."""
    equalities = (Requirement(key, "In", (value,)) for key, value in sorted(selector.match_labels.items()))
    return (*equalities, *selector.match_expressions)


def list_node_terms(spec: PodSpec) -> tuple[Term, ...]:
    """Return the alternatives that `nodeSelector` and the required node affinity allow together.

    A term without requirements matches no node. A requirement on the node's name becomes one on `HOSTNAME`.
    """
    affinity = spec.affinity.node_affinity.required
    alternatives: list[Term] = [()]
    if affinity is not None:
        alternatives = [
            (*term.match_expressions, *(Requirement(HOSTNAME, "Exists") for _ in term.match_fields))
            for term in affinity.node_selector_terms
            if term.match_expressions or term.match_fields
        ]
    selector = convert_to_term(LabelSelector(spec.node_selector))
    return tuple(
        tuple(Requirement(resolve_label_key(item.key), item.operator, item.values) for item in (*selector, *term))
        for term in alternatives
    )
