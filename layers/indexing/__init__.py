"""Layers that pick, reorder and gather elements."""
