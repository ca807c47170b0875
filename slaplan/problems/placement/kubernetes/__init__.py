"""Translates the output of `kubectl get nodes,pods` to an ordinary placement scenario."""
