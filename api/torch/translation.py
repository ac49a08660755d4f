"""From traced calls to layers. Tensors may share memory and change in place; layers' tops never do."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array
from ...layers.dtypes import DType
from ...nets.importing import moves
from ...nets.importing.arithmetic import convert
from ...nets.importing.symbols import Operand, Symbol, check_constant, name_layers
from ...nets.importing.weight import Weight
from . import strides
from .pointwise import detach
from .tracing import OPERATORS, TracedCall, table_name, tensors_in

_TYPES = {torch.float32: DType.FLOAT32, torch.bool: DType.BOOL, torch.int32: DType.INT32, torch.int64: DType.INT32}
_WEIGHT_PLACES = "weight", "bias", "running_mean", "running_var", "params"
_FAILURES = ArithmeticError, LookupError, RuntimeError, TypeError, ValueError
"""What a translation raises on arguments that it was not written for."""


def storage_of(tensor: Any) -> int:
    """Equal for tensors that share memory."""
    return int(tensor.untyped_storage()._cdata)


def to_array(tensor: Any) -> Array:
    """The values of a real tensor, if possible in its own memory."""
    return np.asarray((tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True))


def blob_type(tensor: Any) -> DType:
    if tensor.dtype == torch.bfloat16:
        return DType.FLOAT32
    if tensor.dtype not in _TYPES or tensor.device.type != "cpu":
        raise DemitasseError(f"{tensor.dtype if tensor.device.type == 'cpu' else tensor.device} is not supported")
    return _TYPES[tensor.dtype]


def to_tensor(array: Array, like: Any) -> Any:
    """A real tensor with a copy of these values, and the type of `like`."""
    return torch.from_numpy(np.array(array, order="C")).to(like.dtype)


@dataclass(frozen=True)
class Contents:
    """What one storage holds now."""

    base: Any
    """The tensor that it was made for."""
    values: Operand | None
    """Of `base`. None if the storage was made outside the calls."""
    views: dict[int, Operand]
    """By `id`: those of the tensors in it that have been read since it was last written to."""
    differentiates: bool = True
    """Whether it was made with autograd on."""
    detached: frozenset[int] = frozenset()
    """By `id`: the views that autograd does not follow back to the base."""


class Translator:
    """Translates calls in order. The caller must keep them, since tensors are known by their `id`.

    `outside(tensor, as_weight)` gives the operand for a tensor that no call has made.
    """

    def __init__(self, outside: Callable[[Any, bool], Operand]) -> None:
        self._outside = outside
        self.contents: dict[int, Contents] = {}
        """By storage."""

    def add(self, calls: Iterable[TracedCall]) -> None:
        """Translate all the calls or, if one is refused, none. The error's cause is then the operator's name."""
        before = dict(self.contents)
        for call in calls:
            try:
                self._add(call)
            except (DemitasseError, *_FAILURES) as error:
                self.contents = before
                reason = error.cause if isinstance(error, DemitasseError) else "this use is not supported"
                raise DemitasseError(f"{call.name} ({reason})" if reason else call.name) from error

    def hold(self, tensor: Any, values: Operand, *, differentiates: bool = True) -> None:
        """Give a tensor with a storage of its own its first values."""
        self.contents[storage_of(tensor)] = Contents(tensor, values, {id(tensor): values}, differentiates)

    def operand(self, tensor: Any, *, as_weight: bool = False, differentiating: bool = False) -> Operand:
        """The values that a tensor has now. If `differentiating`, they take a gradient only as the tensor would."""
        if not tensor.numel():
            return np.zeros(tensor.shape, bool)
        contents = self._contents(tensor)
        if (x := contents.views.get(id(tensor))) is None:
            if contents.values is None:
                return self._outside(tensor, as_weight)
            x = contents.views[id(tensor)] = strides.read(contents.values, contents.base, tensor)
        stops = differentiating and (id(tensor) in contents.detached or not contents.differentiates)
        x = detach(x) if stops and tensor.is_floating_point() else x
        name_layers([x], "view")
        return x

    def _contents(self, tensor: Any) -> Contents:
        return self.contents.get(storage_of(tensor)) or Contents(tensor, None, {})

    def _add(self, call: TracedCall) -> None:
        arguments = {name: self._argument(call, name) for name in call.arguments}
        results = call.written or tensors_in(call.result)
        is_constant = not any(isinstance(x, Symbol | Weight) for x in tree_leaves(arguments))
        if is_constant and call.name == "detach_":  # The last step of `torch.tensor`.
            return
        values = (_evaluated if is_constant and _is_repeatable(call) else _translated)(call, arguments)
        name_layers(values, call.scope or call.name.strip("_"))
        shared = {storage_of(x): x for x in tensors_in(call.arguments)}
        if call.op.is_view and call.name != "lift_fresh":  # That of a real tensor lies in a fake storage.
            shared |= dict.fromkeys(map(storage_of, results), next(iter(call.arguments.values())))
        for tensor, new in zip(results, values, strict=True):
            if call.written:
                self._write(tensor, new, call.differentiates)
            elif (viewed := shared.get(storage_of(tensor))) is None:
                self.hold(tensor, new, differentiates=call.differentiates)
            elif tensor is not viewed:
                old = self._contents(tensor)
                stops = call.name == "detach" or old.differentiates > call.differentiates or id(viewed) in old.detached
                detached = old.detached | {id(tensor)} if stops else old.detached
                self.contents[storage_of(tensor)] = replace(old, views=old.views | {id(tensor): new}, detached=detached)

    def _argument(self, call: TracedCall, name: str) -> Any:
        read = partial(self.operand, as_weight=name in _WEIGHT_PLACES, differentiating=call.differentiates)
        return tree_map_only(torch.Tensor, read, call.arguments[name])

    def _write(self, tensor: Any, new: Operand, differentiates: bool) -> None:
        old = self._contents(tensor)
        if old.values is None:
            if tensor.is_floating_point():  # Integers are counters, such as batch norm's.
                raise DemitasseError("it changes a parameter or a buffer")
            return
        is_followed = old.differentiates == differentiates and id(tensor) not in old.detached
        if not (is_followed or isinstance(old.values, np.ndarray)):
            raise DemitasseError("it changes a tensor where autograd does not see it")
        values = strides.write(old.values, old.base, tensor, new)
        name_layers([values], "view")
        changed = replace(old, values=values, views={id(tensor): new}, differentiates=differentiates)
        self.contents[storage_of(tensor)] = changed


def _is_repeatable(call: TracedCall) -> bool:
    """Whether its results are tensors that follow from the values of its arguments, and it has no other effect."""
    is_random = torch.Tag.nondeterministic_seeded in call.op.tags
    by_memory = "empty" in call.name or "strided" in call.name or torch.Tag.inplace_view in call.op.tags
    return call.op.namespace == "aten" and bool(tensors_in(call.result)) and not (is_random or by_memory)


def _evaluated(call: TracedCall, arguments: dict[str, Any]) -> list[Operand]:
    """The results of a call on constants, from PyTorch itself."""
    real = tree_map(lambda x, fake: to_tensor(x, fake) if isinstance(x, np.ndarray) else x, arguments, call.arguments)
    check_constant(*(x.shape for x in tensors_in(call.result)))
    named = {each.name: real.pop(each.name) for each in call.op._schema.arguments if each.kwarg_only}
    with torch.autocast("cpu", enabled=False):
        return [to_array(x) for x in tensors_in(call.op(*real.values(), **named))]


def _is_wide(x: object) -> bool:
    if not isinstance(x, int | np.ndarray) or (values := np.asarray(x)).dtype.kind != "i":
        return False
    return bool((values != values.astype(np.int32)).any())


@np.errstate(all="ignore")
def _translated(call: TracedCall, arguments: dict[str, Any]) -> list[Operand]:
    if not (name := table_name(call.op)):
        raise DemitasseError("")
    results = tensors_in(call.result)
    dtypes = list(map(blob_type, results))
    if not all(x.numel() for x in results):
        raise DemitasseError("a result is empty")
    if DType.INT32 in dtypes and not call.op.is_view and any(map(_is_wide, tree_leaves(arguments))):
        raise DemitasseError("its integers need more than 32 bits")
    values = OPERATORS[name](call.result, *arguments.values())
    listed = zip(values if isinstance(values, list) else [values], results, dtypes, strict=True)
    return [convert(moves.reshape(x, tuple(result.shape)), dtype) for x, result, dtype in listed]
