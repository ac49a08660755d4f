"""Tests during a run: scoring a net, and what follows from the scores."""
