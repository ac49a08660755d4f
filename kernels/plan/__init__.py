"""From formulas and kernels to a program: placing formulas, the memory plan, and tuning."""
