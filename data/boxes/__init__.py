"""Boxes around objects: their geometry, matching, random crops and average precision."""
