"""What kernels are described with: layouts, tensors and formulas."""
