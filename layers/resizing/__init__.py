"""Layers that change the height and width of an image."""
