"""Running a graph: on NumPy or as a program of kernels."""
