"""Vector bin packing with several bin types, as arrays: the input of the packing engine, and its bounds."""
