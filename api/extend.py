"""The interface for plugins that add layers and rewrites. docs/nets.md has an example.

A plugin is a file that --plugin or `load_plugin` names, or an entry point of the group "demitasse.plugins".
"""

from ..kernels.ir.expr import Expr, exp, floor, log, maximum, minimum, sqrt, tanh, where
from ..layers.composite import Composite
from ..layers.declarations import Fusion, Port, Setting
from ..layers.dtypes import FLOATS, DType, Signature, alike
from ..layers.elementwise import Elementwise, absolute
from ..layers.node import Node, Parameter
from ..layers.registry import load_plugin, register
from ..nets.graph.rewrites import Refusal, Rewrite, register_rewrite
from .gradient_check import check_gradient

__all__ = [
    "FLOATS",
    "Composite",
    "DType",
    "Elementwise",
    "Expr",
    "Fusion",
    "Node",
    "Parameter",
    "Port",
    "Refusal",
    "Rewrite",
    "Setting",
    "Signature",
    "absolute",
    "alike",
    "check_gradient",
    "exp",
    "floor",
    "load_plugin",
    "log",
    "maximum",
    "minimum",
    "register",
    "register_rewrite",
    "sqrt",
    "tanh",
    "where",
]
