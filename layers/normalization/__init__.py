"""Layers that divide each element by a measure of its neighbours."""
