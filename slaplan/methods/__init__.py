"""solve(), the method registry, and hybrids of heuristics and formulations."""
