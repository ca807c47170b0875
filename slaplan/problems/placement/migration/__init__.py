"""The waves of launches, moves and stops that lead from today's fleet to a snapshot's plan."""
