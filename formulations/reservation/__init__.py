"""The reservation MILP."""
