"""From files to batches: sources, their order, transforms and prefetching."""

from .feed import Feed, open_feed

__all__ = ["Feed", "open_feed"]
