"""From the graph that a user describes to the one that runs: expanded, simplified, and without dead steps."""

from .rewriter import Event, Rewritten, rewrite
from .rules import Refusal, Rewrite, register_rewrite

__all__ = ["Event", "Refusal", "Rewrite", "Rewritten", "register_rewrite", "rewrite"]
