"""Methods compared over many instances."""
