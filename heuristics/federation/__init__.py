"""The simulation of a federation, the strategies of the paper, and the headroom strategy."""
