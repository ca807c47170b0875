"""One decision for several futures."""
