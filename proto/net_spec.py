"""Writing nets as Python expressions: pycaffe's NetSpec."""

from __future__ import annotations

import functools
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from ..common.errors import DemitasseError, suggestion
from . import caffe_pb2 as pb
from . import plugins

_INTEGERS = range(FieldDescriptor.CPPTYPE_INT32, FieldDescriptor.CPPTYPE_UINT64 + 1)  # Signed or not, of either size.


class Top:
    """Top number `n` of the layer `fn`."""

    def __init__(self, fn: Function, n: int) -> None:
        self.fn, self.n = fn, n

    def to_proto(self) -> pb.NetParameter:
        """The net that computes this top."""
        return to_proto(self)


class Function:
    """A layer applied to the tops `inputs`. Of its `params`, `ntop` and `in_place` are not settings.

    `blocks` tells which blocks of settings the type reads. It is asked only about settings that are found neither in
    the block named after the type nor in the layer itself.
    """

    def __init__(
        self,
        type_name: str,
        inputs: Iterable[Top],
        params: Mapping[str, Any],
        blocks: Callable[[str], Iterable[str]] = lambda _: (),
    ) -> None:
        self.type_name, self.inputs, self.params, self._blocks = type_name, tuple(inputs), dict(params), blocks
        for index, bottom in enumerate(self.inputs):
            if not isinstance(bottom, Top):
                raise TypeError(f"{type_name} input {index} is not a Top (type is {type(bottom)})")
        self.ntop, self.in_place = self.params.pop("ntop", 1), self.params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(self.ntop))

    def configure(self, layer: pb.NodeParameter) -> None:
        """Put each setting where it belongs."""
        added = plugins.settings_of(layer)
        for name, value in self.params.items():
            try:
                assign_proto(self._owner(layer, added, name), name, value)
            except DemitasseError as error:
                raise DemitasseError(error.cause, at=layer, found=error.found, fix=error.fix) from None
        plugins.add_settings(layer, added)

    def _owner(self, layer: pb.NodeParameter, added: Message, name: str) -> Message:
        known: list[str] = []
        for owner in self._owners(layer, added):
            if name in owner.DESCRIPTOR.fields_by_name:
                return owner
            known += owner.DESCRIPTOR.fields_by_name
        raise _unknown(name, known)

    def _owners(self, layer: pb.NodeParameter, added: Message) -> Iterator[Message]:
        if own := param_name_dict().get(self.type_name):
            yield getattr(layer, f"{own}_param")
        yield layer
        yield added
        blocks = self._blocks(self.type_name)
        yield from (getattr(each, name) for name in blocks for each in (layer, added) if hasattr(each, name))


class NetSpec:
    """Names for tops: assign them as attributes or items, as in `n.relu = L.ReLU(n.conv)`.

    A layer takes the name of its first top. Tops without a name are numbered by type: Convolution1, Convolution2.
    """

    tops: dict[str, Any]

    def __init__(self) -> None:
        vars(self)["tops"] = {}

    def __setattr__(self, name: str, top: Top | Function) -> None:
        self.tops[name] = top

    def __getattr__(self, name: str) -> Any:
        if name in (tops := vars(self).get("tops", {})):
            return tops[name]
        methods: dict[str, Callable[..., object]] = {  # SSD's, which must not hide tops of these names.
            "keys": lambda: list(tops),
            "vals": lambda: list(tops.values()),
            "update": lambda top, settings: tops[top].fn.params.update(settings),
        }
        if name not in methods:
            raise AttributeError(f'the NetSpec has no top named "{name}"')
        return methods[name]

    __setitem__ = __setattr__

    def __getitem__(self, name: str) -> Any:
        return self.tops[name]

    def __delitem__(self, name: str) -> None:
        del self.tops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tops)

    def to_proto(self) -> pb.NetParameter:
        """The net that computes all the named tops."""
        for name, top in self.tops.items():
            if not isinstance(top, Top | Function):
                fix = "give each top a name of its own: n.a, n.b = L.Slice(n.x, ntop=2)"
                raise DemitasseError(f'"{name}" in the NetSpec is not a top', found=type(top).__name__, fix=fix)
        return _write(self.tops.values(), {top: name for name, top in self.tops.items()})


class Parameters:
    """The schema's constants by layer type, as in `params.Pooling.MAX`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(pb, f"{name}Parameter")


params = Parameters()


@functools.cache
def param_name_dict() -> dict[str, str]:
    """For each type that has a block named after it, that block without "_param": InnerProduct has inner_product."""
    return {
        field.message_type.name.removesuffix("Parameter"): field.name.removesuffix("_param")
        for field in pb.NodeParameter.DESCRIPTOR.fields
        if field.message_type and field.name.endswith("_param")
    }


def layer_function(type_name: str, blocks: Callable[[str], Iterable[str]]) -> Callable[..., Any]:
    """What `layers.TYPE` is. It returns the top, a tuple if `ntop` is above 1, and the layer itself if it is 0."""

    def add_layer(*bottoms: Top, **settings: Any) -> Any:
        layer = Function(type_name, bottoms, settings, blocks)
        return layer.tops[0] if layer.ntop == 1 else layer.tops or layer

    return add_layer


def to_proto(*tops: Top | Function) -> pb.NetParameter:
    """The net that computes these tops, with numbered names."""
    return _write(tops, {})


def assign_proto(message: Message, name: str, value: Any) -> None:
    """Set a field. A dict fills a block; a repeated field takes several values, or just one."""
    if (field := message.DESCRIPTOR.fields_by_name.get(name)) is None:
        raise _unknown(name, message.DESCRIPTOR.fields_by_name)
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    target = getattr(message, name)
    try:
        for item in value if several and field.is_repeated else [value]:
            if field.message_type:
                _fill(target.add() if field.is_repeated else target, item)
                continue
            # Scripts written for Python 2 say `channels / 2`.
            if field.cpp_type in _INTEGERS and isinstance(item, numbers.Real) and float(item).is_integer():
                item = int(item)  # type: ignore[call-overload]
            if field.is_repeated:
                target.append(item)
            else:
                setattr(message, name, item)
    except (TypeError, ValueError) as error:
        raise DemitasseError(f"cannot set {name} to {value!r}", found=str(error)) from None


def _fill(block: Message, settings: Any) -> None:
    if isinstance(settings, Message):
        block.MergeFrom(settings)
    elif isinstance(settings, Mapping):
        if not isinstance(block, pb.FillerParameter):  # As in pycaffe, an empty filler leaves the layer's default.
            block.SetInParent()
        for name, value in settings.items():
            assign_proto(block, name, value)
    else:
        raise TypeError(f"a {type(settings).__name__}, where a dict of settings is needed")


def _unknown(name: str, known: Iterable[str]) -> DemitasseError:
    return DemitasseError(f'there is no setting "{name}"', fix=suggestion(name, known))


def _write(ends: Iterable[Top | Function], names: dict[Top | Function, str]) -> pb.NetParameter:
    net, counts = pb.NetParameter(), Counter[str]()
    written: dict[Function, pb.NodeParameter] = {}

    def name_of(part: Top | Function, kind: str) -> str:
        if part not in names:
            counts[kind] += 1
            names[part] = f"{kind}{counts[kind]}"
        return names[part]

    # Depth first, on a stack of our own: nets are deeper than Python's.
    pending = [end.fn if isinstance(end, Top) else end for end in ends][::-1]
    while pending:
        fn = pending.pop()
        if missing := [bottom.fn for bottom in fn.inputs if bottom.fn not in written]:
            pending += [fn, *reversed(missing)]
        elif fn not in written:
            bottoms = [written[bottom.fn].top[bottom.n] for bottom in fn.inputs]
            tops = bottoms if fn.in_place else [name_of(top, fn.type_name) for top in fn.tops]
            name = name_of(fn.tops[0] if fn.tops else fn, fn.type_name)
            written[fn] = layer = net.layer.add(name=name, type=fn.type_name, bottom=bottoms, top=tops)
            if len(tops) < fn.ntop:
                raise DemitasseError("in_place needs a bottom for each top", at=layer)
            fn.configure(layer)
    return net
