"""Blobs, and what each type of layer computes.

It exports no classes, because pycaffe gives these names to NetSpec: `layers.ReLU(x)` adds a layer to a description.
"""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from ..proto.net_spec import layer_function


def __getattr__(name: str) -> Callable[..., Any]:
    if not name.isidentifier() or name.startswith("_") or find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return layer_function(name, _blocks)


def _blocks(type_name: str) -> list[str]:
    from .registry import layer_types

    kind = layer_types().get(type_name)
    blocks = [attribute.path.partition(".")[0] for attribute in kind.attributes().values()] if kind else []
    return [block for block in blocks if block.endswith("_param")]
