"""The kernels themselves: convolution, pooling, work across channels, and moves."""
