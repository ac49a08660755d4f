"""`Composite`, the base of layers that only expand into others, and the `op` with which they name those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from ..common.errors import did_you_mean
from ..kernels.ir.layout import Shape
from .dtypes import DType
from .node import Node, Parameter, Shapes
from .registry import layer_types, make_spec


class Typed(Protocol):
    """A blob, as far as it is known while a net is built."""

    name: str
    shape: Shape
    dtype: DType


class Ops:
    """The `op` of composites and rewrites: `op.Type(bottoms..., setting=value...)` adds a layer, and gives its top."""

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind not in layer_types():
            guess = did_you_mean(kind, layer_types())
            raise AttributeError(f'there is no layer type "{kind}"' + (f'; did you mean "{guess}"?' if guess else ""))
        return partial(self.add, kind)

    def add(self, kind: str, /, *bottoms: Any, **settings: Any) -> Any:
        raise NotImplementedError


def make_part(whole: Node, kind: str, name: str, bottoms: Sequence[Typed], settings: dict[str, Any]) -> Node:
    """A layer that does some of the work of `whole`, and is blamed on its line. Its one top is also called `name`."""
    spec = make_spec(kind, name, [bottom.name for bottom in bottoms], [name], settings)
    spec.origin.file, spec.origin.line = whole.spec.origin.file, whole.spec.origin.line
    return layer_types()[kind](spec, whole.phase, whole.clock)


class Composite(Node):
    """A layer without a definition of its own: `expand` says what to compute, and `reshape` may check the bottoms.

    Its parameters are those of the layers that it expands into, in their order.
    """

    def expand(self, op: Any, bottoms: Sequence[Typed]) -> Sequence[Typed]:
        """The tops, from calls such as `op.Power(x, power=2)`. Each is then cast to the layer's declared type."""
        raise NotImplementedError

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        self._bottom_types = bottoms
        return super().top_types(bottoms)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.reshape(bottoms)
        return _Outline(self, bottoms).parameters

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        """By default, the shapes that the expansion gives."""
        tops = _Outline(self, bottoms).tops
        self.check_count("tops", "top", len(self.top_ports), [len(tops)], f"the {len(tops)} that expand gives")
        return [top.shape for top in tops]

    _bottom_types: Sequence[DType] = ()


@dataclass
class _OutlinedBlob:
    name: str
    shape: Shape
    dtype: DType


class _Outline(Ops):
    """Expands a composite only to learn the shapes of its tops, and its parameters."""

    def __init__(self, whole: Composite, shapes: Shapes) -> None:
        self._whole, self.parameters = whole, list[Parameter]()
        types = whole._bottom_types or [DType.FLOAT32] * len(shapes)
        self.tops = whole.expand(self, list(map(_OutlinedBlob, whole.spec.bottom, shapes, types)))
        if not isinstance(self.tops, Sequence):
            raise whole.error("expand must return a list of the tops")

    def add(self, kind: str, /, *bottoms: Typed, **settings: Any) -> Typed:
        part = make_part(self._whole, kind, f"{self._whole.name}/{kind}", bottoms, settings)
        (dtype,), shapes = part.top_types([x.dtype for x in bottoms]), [x.shape for x in bottoms]
        parameters = part.setup(shapes) or []
        keeps_state = any(each.statistic for each in parameters) or type(part).carried is not Node.carried
        if keeps_state or part.dynamic:
            raise self._whole.error(f"a composite cannot hold a {kind} layer", fix="make that a layer of the net")
        self.parameters += parameters
        return _OutlinedBlob(part.name, part.reshape(shapes)[0], dtype)
