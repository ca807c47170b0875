"""The chart of a leases plan: bars for a small plan, and densities for a large one."""
