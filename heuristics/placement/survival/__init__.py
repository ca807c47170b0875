"""Heuristics for `rules.survive`: the completion of a plan with backups, and a local search on a fixed fleet."""
