"""The nets that `demitasse bench` times by default. Each is fed by an Input layer.

Beside six well-known ones, three have shapes that kernels are rarely tuned for: `oddnet` (odd sizes and batch, channel
counts that fill no block), `densenet` (dense concatenation) and `resnext` (groups of 4 and 8 channels).
"""
