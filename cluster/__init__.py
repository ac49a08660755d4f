"""Ranks under MPI: joining them, placing them, combining their arrays, and ending them. One process needs no MPI."""

from .joining import join
from .world import SharedError, World

__all__ = ["SharedError", "World", "join"]
