"""Running compiled kernels: the thread team, checked mode, and the machine's capacity."""
