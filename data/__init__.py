"""From files to batches: sources, their order, transforms and prefetching."""

from .feed import Feed
from .opening import open_feed
from .preparation import Preprocessor
from .sources.classes import class_names

__all__ = ["Feed", "Preprocessor", "class_names", "open_feed"]
