"""Simulates the default scheduler of Kubernetes on a planned fleet, and adds the VMs that it needs."""
