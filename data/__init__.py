"""From files to batches: sources, their order, transforms and prefetching."""

from .classes import class_names
from .feed import Feed
from .opening import open_feed
from .preprocessor import Preprocessor

__all__ = ["Feed", "Preprocessor", "class_names", "open_feed"]
