"""The parts of `decide` that depend on what is decided: a fleet, or commitment levels."""
