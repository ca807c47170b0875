"""The network flow model: a VM is a path through the sets of segments that it hosts, and a plan is an integer flow."""
