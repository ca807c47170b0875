"""How the methods honour `rules.survive`."""
