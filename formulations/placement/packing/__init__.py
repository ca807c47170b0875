"""The linear programs and exact pricing algorithms of the packing engine."""
