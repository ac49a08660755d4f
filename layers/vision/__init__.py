"""Layers that slide a window over their input."""
