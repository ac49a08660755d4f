"""Layers that compare predictions with labels or targets."""
