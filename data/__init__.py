"""Bundled example scenarios, one directory each. All of them are synthetic."""
