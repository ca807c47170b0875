"""The charts of a federation result."""
