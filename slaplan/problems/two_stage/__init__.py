"""The two-stage problem: the cost of a plan in one future, given what was decided before it was known."""
