"""Placement heuristics: online policies, offline constructions and large neighbourhood search."""
