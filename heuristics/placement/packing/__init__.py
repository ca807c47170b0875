"""The constructions and local searches of the packing engine."""
