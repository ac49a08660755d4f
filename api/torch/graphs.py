"""Tracing one of Dynamo's graphs at fixed shapes: what each node gives, and which operators it calls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake

from ...common.errors import DemitasseError
from .tracing import TracedCall, Tracer, tensors_in

_TRANSFORMS = "torch._C._functorch", "torch._functorch.predispatch", "torch.autograd.forward_ad"


class TracedNode(NamedTuple):
    value: Any
    """With fake tensors."""
    operands: list[Any]
    calls: list[TracedCall]
    autocast: bool
    opaque: str | None
    """Its name, if it does more than its calls show, as a function with a backward pass of its own does."""


def is_number(node: Any) -> bool:
    """Whether an input is a Python float, which Dynamo has wrapped in a tensor since it varies."""
    return bool(node.users) and all(user.op == "call_method" and user.target == "item" for user in node.users)


def trace_graph(module: Any, args: Sequence[Any]) -> dict[Any, TracedNode]:
    """By node, in order. The error's cause is what stands in the way, if the graph cannot be traced."""
    nodes, autocast = module.graph.nodes, torch.is_autocast_enabled("cpu")
    if any(getattr(node.target, "__module__", None) in _TRANSFORMS for node in nodes):
        raise DemitasseError("torch.func's transforms")
    for x in tensors_in(args):
        if type(x) not in (torch.Tensor, torch.nn.Parameter) or x.layout != torch.strided or x.is_nested:
            raise DemitasseError(f"{type(x).__name__} of layout {x.layout}")
    numbers = {
        node: x.item()
        for node, x in zip(module.graph.find_nodes(op="placeholder"), args, strict=True)
        if is_number(node)
    }
    interpreter = _Interpreter(module, numbers)
    # The graph may stop midway through its own changes to these.
    modes = torch.set_grad_enabled(torch.is_grad_enabled()), torch.autocast("cpu", enabled=autocast)
    with modes[0], modes[1], FakeTensorMode(allow_non_fake_inputs=True):
        interpreter.run(*args)
    return interpreter.traced


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any, numbers: dict[Any, float]) -> None:
        super().__init__(module, garbage_collect_values=False)
        self._numbers, self.extra_traceback = numbers, False
        self.traced: dict[Any, TracedNode] = {}

    def run_node(self, node: Any) -> Any:
        tracer, differentiates = Tracer(), torch.is_grad_enabled()
        name = getattr(node.target, "__name__", str(node.target))
        opaque = node.op == "call_module" or isinstance(node.target, torch._ops.HigherOrderOperator)
        try:
            if node.all_input_nodes and node.all_input_nodes[0] in self._numbers:
                value = self._numbers[node.all_input_nodes[0]]
            elif opaque:
                value = super().run_node(node)
            else:
                with tracer.recording():
                    value = super().run_node(node)
        except Exception as error:  # Such as a shape that depends on values. Any true fault shows again in PyTorch.
            raise DemitasseError(name) from error
        if any(x.layout != torch.strided or x.is_nested for call in tracer.calls for x in tensors_in(call.result)):
            raise DemitasseError(name)
        if reshaping := [
            call for call in tracer.calls if _reshapes_operand(call, self.fetch_args_kwargs_from_env(node))
        ]:
            raise DemitasseError(reshaping[0].name)
        if node.op in ("placeholder", "get_attr") and isinstance(value, torch.Tensor) and not is_fake(value):
            value = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)
        opaque = (
            opaque
            or name in ("requires_grad_", "detach_")
            or any(c.differentiates != differentiates for c in tracer.calls)
        )
        opaque = opaque or (
            value is None and not tracer.calls and bool(tensors_in(self.fetch_args_kwargs_from_env(node)))
        )
        operands = tensors_in([self.env[each] for each in node.all_input_nodes])
        autocast = torch.is_autocast_enabled("cpu")
        self.traced[node] = TracedNode(
            value, operands, tracer.calls, autocast, name if opaque and node.op != "output" else None
        )
        return value


def _reshapes_operand(call: TracedCall, arguments: object) -> bool:
    """Whether it changes the shape of a tensor that earlier nodes have seen, as `unsqueeze_` does."""
    changes = torch.Tag.inplace_view in call.op.tags and call.name != "detach_"
    return changes and any(x is call.written[0] for x in tensors_in(arguments))
