"""The extensive form of the two-stage problem, and the master problems of its decomposition."""
