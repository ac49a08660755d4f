"""pycaffe's module `net_spec`, which joins `proto.net_spec` and `layers`."""

from types import ModuleType

from .. import layers
from ..proto.net_spec import *  # noqa: F403


def Layers() -> ModuleType:
    """Return the module `layers`, which stands for every instance of pycaffe's class of this name."""
    return layers
