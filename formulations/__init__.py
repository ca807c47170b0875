"""Exact models, LP bounds and the solver layer."""
