"""Exact models, matheuristics and LP bounds for placement."""
