"""All that scripts take from pycaffe's module `net_spec`. It joins `proto.net_spec` and `layers`."""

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
    """A class in pycaffe, all of whose instances are like `layers`."""
    return layers
