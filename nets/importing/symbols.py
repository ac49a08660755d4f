"""The graph that an importer builds: layers, and tensors whose shapes and types are known but not their values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...common.errors import DemitasseError
from ...common.limits import Limit
from ...kernels.ir.layout import Array, Shape
from ...layers.composite import Composite
from ...layers.dtypes import DType
from ...layers.node import Clock
from ...layers.registry import layer_types, make_spec
from ...proto import caffe_pb2 as pb
from ..graph.steps import Step, Value
from .weight import Weight

CONSTANT_VALUES = Limit(2**28, "values")
_numbers = itertools.count()


class BatchAxis(NamedTuple):
    """The axis of a tensor that grows with the batch. It is `outer` runs, in each of which the samples take turns."""

    axis: int
    outer: int = 1


@dataclass(eq=False)
class Symbol:
    """A top of a layer."""

    shape: Shape
    dtype: DType
    layer: Layer = field(repr=False)
    batch: BatchAxis | None = None
    """Known once `free_batch` has passed."""


Operand: TypeAlias = Symbol | Weight | Array
"""An array is a constant, which never learns."""


@dataclass(eq=False)
class Layer:
    """A layer whose bottoms may yet be constants and weights. Its `settings` are as `make_spec` takes them."""

    kind: str
    bottoms: list[Operand]
    weights: list[Weight | Array]
    settings: dict[str, Any]
    node: Any
    """The layer's class at work, which has every setting, defaults included."""
    tops: list[Symbol] = field(default_factory=list)
    name: str = ""
    number: int = 0
    """Its place in the model."""

    @property
    def x(self) -> Operand:
        return self.bottoms[0]

    def changed(
        self, name: str, *bottoms: Operand, weights: Sequence[Weight | Array] | None = None, **settings: Any
    ) -> Operand:
        """The top of a layer like this one and in its place, with another name, bottoms, weights or settings."""
        weights = self.weights if weights is None else weights
        top = apply(self.kind, *bottoms or self.bottoms, weights=weights, **self.settings | settings)
        if isinstance(top, Symbol):
            top.layer.name, top.layer.number = name, self.number
        return top


def source(name: str, shape: Shape, dtype: DType = DType.FLOAT32) -> Symbol:
    """An input of the net."""
    top = apply("Input", shape=[{"dim": shape}], dtype=None if dtype is DType.FLOAT32 else dtype)
    assert isinstance(top, Symbol)
    name_layers([top], name)
    return top


def apply(kind: str, /, *bottoms: Operand, weights: Sequence[Weight | Array] = (), **settings: Any) -> Operand:
    """The top of a new layer or, if its bottoms are all constants, its values. A setting of None is left out.

    Weights that are arrays stay fixed. A layer that only takes floats gets integers or truth values by way of float32.
    """
    return apply_many(1, kind, *bottoms, weights=weights, **settings)[0]


def apply_many(
    count: int, kind: str, /, *bottoms: Operand, weights: Sequence[Weight | Array] = (), **settings: Any
) -> list[Operand]:
    settings = {name: value for name, value in settings.items() if value is not None}
    names, dtypes = [f"input {index + 1}" for index in range(len(bottoms))], list(map(dtype_of, bottoms))
    node = layer_types()[kind](make_spec(kind, kind, names, ["output"] * count, settings), pb.TEST, Clock())
    if bottoms and not any(signature.takes(dtypes) for signature in node.legal_types()):
        if len(set(dtypes)) > 1 or dtypes[0].is_float:
            raise DemitasseError("its inputs cannot have these types", found=", ".join(dtypes))
        tops = apply_many(count, kind, *(cast(x, DType.FLOAT32) for x in bottoms), weights=weights, **settings)
        return [cast(top, dtypes[0]) if dtype_of(top).is_float else top for top in tops]
    inputs = [Value(name, x.shape, dtype) for name, x, dtype in zip(names, bottoms, dtypes, strict=True)]
    step = Step(node, inputs, [Value("output") for _ in range(count)])
    step.infer()
    if (declared := [each.shape for each in step.declared]) != (found := [each.shape for each in weights]):
        raise DemitasseError("the weights do not fit the layer", found=f"shapes {found}", expected=f"{declared}")
    constants = [x for x in bottoms if isinstance(x, np.ndarray)]
    if len(constants) == len(bottoms) > 0 and not (
        weights or "dropout_ratio" in settings or isinstance(node, Composite)
    ):
        check_constant(*(top.shape for top in step.tops))
        with np.errstate(all="ignore"):
            arrays = node.forward([x.astype(np.float64) for x in constants])
        return [cast(np.asarray(array), top.dtype) for array, top in zip(arrays, step.tops, strict=True)]
    if any(0 in x.shape for x in (*bottoms, *step.tops)):
        raise DemitasseError("tensors without values are not supported")
    layer = Layer(kind, list(bottoms), list(weights), settings, node)
    layer.tops = [Symbol(top.shape, top.dtype, layer) for top in step.tops]
    return [*layer.tops]


def cast(x: Operand, dtype: DType) -> Operand:
    """x as float32, int32 or bool. Constant integers have 64 bits until a layer reads them."""
    if isinstance(x, np.ndarray):
        with np.errstate(all="ignore"):
            return x.astype(np.int64 if dtype is DType.INT32 else dtype.numpy, copy=False)
    return x if dtype_of(x) is dtype else apply("Cast", x, dst_type=dtype)


def dtype_of(x: Operand) -> DType:
    if isinstance(x, np.ndarray):
        return {"b": DType.BOOL, "i": DType.INT32, "u": DType.INT32}.get(x.dtype.kind, DType.FLOAT32)
    return x.dtype if isinstance(x, Symbol) else DType.FLOAT32


def check_constant(*shapes: Shape) -> None:
    """Refuse to compute a constant that would fill the memory."""
    CONSTANT_VALUES.check(sum(map(prod, shapes)), "its result")


def made_by(x: Operand, *kinds: str) -> Layer | None:
    """The layer that makes x, if it is of one of these types."""
    return x.layer if isinstance(x, Symbol) and x.layer.kind in kinds else None


def name_layers(results: Iterable[Operand], name: str, number: int | None = None, *, alike: bool = False) -> None:
    """Name the nameless layers that lead to these results, and put them last in the model, or at `number`.

    Those that make the results get the name itself, and the others their type after it, unless all are named `alike`.
    But a BatchNorm gets the name, and its Scale that with ".scale".
    """
    number = next(_numbers) if number is None else number
    waiting = [(x, True) for x in results]
    for x, is_result in waiting:
        if isinstance(x, Symbol) and not x.layer.name:
            scales = x.layer.kind == "Scale" and bool(made_by(x.layer.x, "BatchNorm"))
            x.layer.name = f"{name}.scale" if scales else name if is_result else f"{name}/{x.layer.kind}"
            x.layer.number = number
            waiting += [(bottom, scales or alike) for bottom in x.layer.bottoms]


def layers_for(outputs: Iterable[Operand]) -> list[Layer]:
    """The layers that the outputs depend on, in the model's order, and each after those that it reads."""

    def makers(operands: Iterable[Operand]) -> list[Layer]:
        return [x.layer for x in operands if isinstance(x, Symbol)]

    needed: dict[Layer, None] = {}
    waiting = makers(outputs)
    while waiting:
        if (layer := waiting.pop()) not in needed:
            needed[layer] = None
            waiting += makers(layer.bottoms)
    ordered: dict[Layer, None] = {}
    waiting = sorted(needed, key=lambda layer: -layer.number)
    while waiting:  # On a stack of our own: nets are deeper than Python's.
        if missing := [layer for layer in makers(waiting[-1].bottoms) if layer not in ordered]:
            waiting += reversed(missing)
        else:
            ordered[waiting.pop()] = None
    return list(ordered)


def rewritten(outputs: Sequence[Operand], rule: Callable[[Layer], Sequence[Operand]]) -> list[Operand]:
    """The outputs, once each layer's readers have been given what `rule` makes in place of its tops."""
    replaced: dict[Symbol, Operand] = {}

    def current(operands: Sequence[Operand]) -> list[Operand]:
        return [replaced.get(x, x) if isinstance(x, Symbol) else x for x in operands]

    for layer in layers_for(outputs):
        layer.bottoms = current(layer.bottoms)
        tops = rule(layer)
        name_layers(tops, layer.name, layer.number)
        replaced.update(zip(layer.tops, tops, strict=True))
    return current(outputs)
