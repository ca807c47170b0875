"""Commitments in placement: the spend of a plan, and the bounds from linearized prices."""
