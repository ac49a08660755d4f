"""Layers that compare scores with labels."""
