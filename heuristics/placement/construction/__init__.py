"""Offline construction heuristics."""
