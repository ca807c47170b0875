"""The MILPs of a federation: the rebalancing in one tick, and the whole period."""
