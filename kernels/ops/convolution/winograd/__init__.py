"""Winograd's algorithm, for all three passes of a convolution at stride 1."""
