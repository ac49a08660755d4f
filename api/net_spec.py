"""pycaffe's module `net_spec`, which joins `proto.net_spec` and `layers`."""

from types import ModuleType

from .. import layers
from ..proto.net_spec import Function, NetSpec, Parameters, Top, assign_proto, param_name_dict, params, to_proto

__all__ = [
    "Function",
    "Layers",
    "NetSpec",
    "Parameters",
    "Top",
    "assign_proto",
    "layers",
    "param_name_dict",
    "params",
    "to_proto",
]


def Layers() -> ModuleType:
    """Return the module `layers`, which stands for every instance of pycaffe's class of this name."""
    return layers
