"""The interface for plugins that add layers and rewrites. docs/nets.md has an example.

The package names its module as an entry point of the group "demitasse.plugins", and every command then loads it.
"""

from ..kernels.ir.expr import Expr, exp, floor, log, maximum, minimum, sqrt, tanh, where
from ..layers.declarations import Fusion, Port, Setting
from ..layers.dtypes import FLOATS, DType, Signature, alike
from ..layers.elementwise import Elementwise, absolute
from ..layers.node import Node, Parameter, register
from ..layers.operators.composites import Composite
from ..nets.graph.rewrites import Refusal, Rewrite, register_rewrite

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
    "exp",
    "floor",
    "log",
    "maximum",
    "minimum",
    "register",
    "register_rewrite",
    "sqrt",
    "tanh",
    "where",
]
