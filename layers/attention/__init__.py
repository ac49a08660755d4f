"""Attention between tokens, and the positions that it sees."""
