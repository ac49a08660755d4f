"""Convolution's three passes. `passes` chooses among the kernels."""
