"""Fixes the zones of spread tenants and the base types, so that heuristics without those primitives can run."""
