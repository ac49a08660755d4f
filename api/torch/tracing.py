"""Listing the operators that PyTorch code calls, by running it on fake tensors, and finding them in our table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .networks import NETWORKS
from .pointwise import POINTWISE
from .structure import STRUCTURE

OPERATORS = {name: entry for names, entry in (POINTWISE | STRUCTURE | NETWORKS).items() for name in names.split()}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class TracedCall(NamedTuple):
    """One call of an ATen operator."""

    op: Any
    arguments: dict[str, Any]
    """All that its schema has, in that order."""
    result: Any
    differentiates: bool
    """Whether autograd was on."""
    scope: str

    @property
    def name(self) -> str:
        return str(self.op.overloadpacket).removeprefix("aten.")

    @property
    def written(self) -> list[Any]:
        """The tensors that its schema says it writes to."""
        changed = (each.name for each in self.op._schema.arguments if each.alias_info and each.alias_info.is_write)
        return tensors_in([self.arguments[name] for name in changed])

    @property
    def statistics(self) -> list[Any]:
        """The running statistics that it updates, of which its schema says nothing."""
        updates = self.arguments.get("training") or self.arguments.get("use_input_stats")
        return tensors_in([self.arguments.get(name) for name in ("running_mean", "running_var")]) if updates else []


def tensors_in(tree: object) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


@cache
def _is_composite(op: Any) -> bool:
    known = torch._C._dispatch_has_kernel(op.name())
    return bool(known and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE))


@cache
def table_name(op: Any) -> str | None:
    """The operator's key in `OPERATORS`, if it has one."""
    namespace, name, overload = str(op).split(".")
    name = name if name.endswith("__") else name.removesuffix("_")
    if namespace != "aten" or torch.Tag.inplace_view in op.tags or any(each.is_out for each in op._schema.arguments):
        return None
    keys = [f"{name}.{overload}", *[name] * (overload == "default" or not _is_composite(op))]
    return next((key for key in keys if key in OPERATORS), None)


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """Records calls. One that our table lacks is taken apart, if autograd too would differentiate its parts."""

    def __init__(self, scope: Callable[[], str] = str) -> None:
        super().__init__()
        self._scope = scope
        self.calls: list[TracedCall] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        with torch._C._AutoDispatchBelowAutograd(), self:  # Autograd's layer would take all composites apart.
            yield

    def __torch_dispatch__(self, op: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not table_name(op) and _is_composite(op):
            with self:
                return op._op_dk(_COMPOSITE, *args, **kwargs)
        # The fake mode would really add to a real tensor.
        spared = op._schema.is_mutable and isinstance(args[0], torch.Tensor) and not is_fake(args[0])
        first = [torch.empty_like(args[0])] if spared else args[:1]
        result, schema = op(*first, *args[1:], **kwargs), op._schema.arguments
        if op.namespace != "prim":
            arguments = {each.name: kwargs.get(each.name, each.default_value) for each in schema}
            arguments |= zip(list(arguments), args, strict=False)
            self.calls.append(TracedCall(op, arguments, result, torch.is_grad_enabled(), self._scope()))
        return result
