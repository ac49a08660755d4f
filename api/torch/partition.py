"""Cutting one of Dynamo's graphs into nets, and the nodes that run in PyTorch before and between them.

Nodes join the open part for as long as they can. One that stays in PyTorch goes before that part, unless it needs a
result of it or disturbs it. Tensors are known by the `id` of their fakes.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._pytree import tree_map_only

from ...common.errors import DemitasseError
from ...nets.importing.symbols import Operand
from .function import NetFunction
from .graphs import TracedNode
from .part import Part
from .tracing import table_name, tensors_in
from .translation import Translator, storage_of, to_array, to_tensor

_ON_IMAGES = "convolution", "batch_norm", "group_norm", "instance_norm", "pool", "upsample"
_PRODUCTS = {"addmm", "baddbmm", "bmm", "convolution", "linear", "matmul", "mm", "scaled_dot_product_attention"}


class Partitioner:
    """Makes `module`, which does what the traced one does. `lacking` names what runs in PyTorch for want of a layer."""

    def __init__(self, module: Any, traced: dict[Any, TracedNode], args: Sequence[Any]) -> None:
        self._traced, self._graph, self._plan = traced, torch.fx.Graph(), object()
        self._translator = Translator(self._outside)
        self._copies: dict[Any, Any] = {}
        """The new node for each that runs in PyTorch."""
        self._homes: dict[int, Any] = {}
        """The new node for each tensor that PyTorch has."""
        self._bases: dict[int, tuple[Any, Any]] = {}
        """By storage: the tensor that a net or a constant has given to PyTorch, and its node."""
        self._waiting = set(traced)
        self._members: list[Any] = []
        self._learning = {id(x) for node, each in traced.items() for x in _requiring_grad(node, each)}
        placeholders = zip(module.graph.find_nodes(op="placeholder"), args, strict=True)
        given = {storage_of(y): _is_stored(node, x) for node, x in placeholders for y in tensors_in(traced[node].value)}
        self._given = {storage for storage, is_stored in given.items() if not is_stored}
        self._stored = given.keys() - self._given
        """The storages of parameters and buffers, and of what PyTorch computes from those alone."""
        calls = [call for each in traced.values() for call in each.calls]
        self._image_ranks = {
            x.ndim for c in calls if any(n in c.name for n in _ON_IMAGES) for x in tensors_in(c.result)
        }
        self._autocast = any(each.autocast for each in traced.values())
        self._part = self._new_part()
        self.lacking: dict[str, None] = {}
        for node, each in traced.items():
            self._place(node, each)
            self._waiting.remove(node)
        self.module = torch.fx.GraphModule(module, self._graph)

    def _place(self, node: Any, each: TracedNode) -> None:
        if node.op == "output" or not self._part.updates.isdisjoint(map(storage_of, each.operands)):
            self._close()
        needs_part = any(map(self._is_pending, each.operands))
        if each.opaque or needs_part or (each.calls and not self._stays(each)):
            try:
                self._check(each)
                if not self._touches_pytorchs(each):
                    return self._join(node, each)
            except DemitasseError as error:
                self.lacking[error.cause] = None
        written = {storage_of(x) for call in each.calls for x in (*call.written, *call.statistics)}
        if needs_part or each.opaque or (written and self._is_disturbed(written)):
            self._close()
        return self._copy(node, each, written)

    # Where a node belongs

    def _values(self, tensor: Any) -> Operand | None:
        contents = self._translator.contents.get(storage_of(tensor))
        return contents.values if contents else None

    def _is_pending(self, tensor: Any) -> bool:
        """Whether the open part computes it."""
        return not isinstance(self._values(tensor), np.ndarray | None)

    def _variables(self, each: TracedNode) -> list[Any]:
        return [x for x in each.operands if not isinstance(self._values(x), np.ndarray)]

    def _stays(self, each: TracedNode) -> bool:
        """Whether a node that needs nothing of the open part is better off in PyTorch, or there already.

        Views cost nothing there, and a lookup spares copying its table. Integers keep their 64 bits and random masks
        their draws. What comes of parameters alone is then a weight to the layer that reads it.
        """
        variables, names = self._variables(each), {call.name for call in each.calls}
        if not variables:
            return any(torch.Tag.nondeterministic_seeded in call.op.tags for call in each.calls)
        on_floats = all(
            any(x.is_floating_point() for x in xs) for xs in (variables, tensors_in(each.value) or variables)
        )
        prepares = self._stored.issuperset(map(storage_of, variables)) and names.isdisjoint(_PRODUCTS)
        return not on_floats or prepares or "embedding" in names or all(call.op.is_view for call in each.calls)

    def _touches_pytorchs(self, each: TracedNode) -> bool:
        """Whether it writes to memory that PyTorch holds, or gives a new view of that."""
        held = {storage_of(x) for x in each.operands if self._values(x) is None}
        written = {storage_of(x) for call in each.calls for x in call.written}
        viewed = {storage_of(x) for x in tensors_in(each.value) if id(x) not in self._homes}
        return not (held.isdisjoint(written | viewed) and written.isdisjoint(self._bases))

    def _is_disturbed(self, written: set[int]) -> bool:
        """Whether the open part may read what is written. Two of the graph's inputs may be the same memory."""
        return not written.isdisjoint(self._part.reads | self._given)

    def _check(self, each: TracedNode) -> None:
        """Refuse what the translator would take, but a net would not compute as PyTorch does."""
        if each.opaque:
            raise DemitasseError(each.opaque)
        if each.calls and any(id(x) in self._learning and not x.numel() for x in each.operands):
            raise DemitasseError(f"{each.calls[-1].name} (an empty tensor takes a gradient)")
        for call in each.calls if self._variables(each) else ():
            given, results = tensors_in(call.arguments), tensors_in(call.result)
            if not (table_name(call.op) or call.name == "detach_") and any(map(self._is_variable, given)):
                raise DemitasseError(call.name)
            if not self._autocast and any(x.dtype == torch.bfloat16 for x in given + results):
                raise DemitasseError(f"{call.name} (bfloat16 is supported under autocast only)")
            may_grow = call.name.startswith("mul") or (call.name == "_to_copy" and given[0].is_floating_point())
            if may_grow and results[0].dtype == torch.int64:
                raise DemitasseError(f"{call.name} (its integers may need more than 32 bits)")

    def _is_variable(self, tensor: Any) -> bool:
        return id(tensor) in self._homes or self._is_pending(tensor)

    # The open part

    def _new_part(self) -> Part:
        return Part(self._image_ranks, lambda tensor: id(tensor) in self._learning)

    def _outside(self, tensor: Any, as_weight: bool) -> Operand:
        if not is_fake(tensor):  # The argument of `torch.tensor`.
            return to_array(tensor)
        self._home(tensor)
        is_weight = tensor.is_floating_point() and (as_weight or storage_of(tensor) in self._stored)
        return self._part.weight(tensor) if is_weight else self._part.input(tensor)

    def _join(self, node: Any, each: TracedNode) -> None:
        if self._variables(each) and any(call.name in _PRODUCTS for call in each.calls):
            if self._part.autocast not in (None, each.autocast):
                self._close()
            self._part.autocast = each.autocast
        before = dict(self._translator.contents)
        self._translator.add(each.calls)
        learning = (x for x in (*each.operands, *tensors_in(each.value)) if id(x) in self._learning)
        if each.calls and any(isinstance(self._values(x), np.ndarray) for x in learning):
            self._translator.contents = before
            raise DemitasseError(f"{each.calls[-1].name} (a constant takes a gradient)")
        self._members.append(node)
        for call in (call for call in each.calls if call.statistics):
            self._part.add_norm(call.statistics, call.result, self._translator.operand(call.result))

    def _close(self) -> None:
        """Add the open part as a net, which gives each storage that later nodes need."""
        contents, part = self._translator.contents, self._part
        self._members = [node for node in self._members if not self._waiting.isdisjoint(node.users)]
        live = [x for node in self._members for x in tensors_in(self._traced[node].value) if self._is_pending(x)]
        bases = {storage_of(x): contents[storage_of(x)].base for x in live}
        learning = {storage_of(x) for x in live if id(x) in self._learning}
        results = [
            (base, self._translator.operand(base, differentiating=storage in learning), storage in learning)
            for storage, base in bases.items()
        ]
        if results or part.updates:
            blueprint, tensors = part.finish(results)
            net = self._call(NetFunction(blueprint, self._plan), *map(self._home, tensors))
            for index, (storage, base) in enumerate(bases.items()):
                self._bases[storage] = base, self._graph.call_function(operator.getitem, (net, index))
        self._translator.contents = {key: each for key, each in contents.items() if isinstance(each.values, np.ndarray)}
        self._part = self._new_part()

    # The new graph

    def _copy(self, node: Any, each: TracedNode, written: set[int]) -> None:
        def argument(other: Any) -> Any:
            return self._copies.get(other) or tree_map_only(torch.Tensor, self._home, self._traced[other].value)

        self._copies[node] = copy = self._graph.node_copy(node, argument)
        variables = self._variables(each)
        if isinstance(each.value, torch.Tensor) and node.op != "output":
            self._homes[id(each.value)] = copy
            if variables and self._stored.issuperset(map(storage_of, variables)):
                self._stored.add(storage_of(each.value))
        for storage in written:
            self._translator.contents.pop(storage, None)

    def _home(self, tensor: Any) -> Any:
        """The node that gives a tensor in PyTorch. If a net or a constant has its values, it is a view of those."""
        if id(tensor) not in self._homes:
            if (storage := storage_of(tensor)) not in self._bases:
                base = self._translator.contents[storage].base
                constant = torch.empty_strided(base.shape, base.stride(), dtype=base.dtype, device=base.device)
                constant.copy_(to_tensor(np.asarray(self._values(base)), base))
                self._bases[storage] = base, self._call(constant.clone)
            base, node = self._bases[storage]
            place = tensor.shape, tensor.stride(), tensor.storage_offset()
            is_whole = place == (base.shape, base.stride(), base.storage_offset())
            self._homes[id(tensor)] = self._call(
                partial(_view, None if is_whole else place, id(tensor) in self._learning), node
            )
        return self._homes[id(tensor)]

    def _call(self, function: Callable[..., Any], *nodes: Any) -> Any:
        def demitasse(*tensors: Any) -> Any:  # A node's target must have a name.
            return function(*tensors)

        return self._graph.call_function(demitasse, nodes)


def _view(place: tuple[Any, ...] | None, requires_grad: bool, base: Any) -> Any:
    with torch.enable_grad():
        base = base.detach() if base.requires_grad > requires_grad else base
        return base.as_strided(*place) if place else base


def _requiring_grad(node: Any, each: TracedNode) -> list[Any]:
    """Those of a node's tensors that require a gradient, as Dynamo found. Ours were traced without autograd."""
    if node.op == "output" or not (tensors := tensors_in(each.value)):
        return []
    return [
        x for x, example in zip(tensors, tensors_in(node.meta["example_value"]), strict=True) if example.requires_grad
    ]


def _is_stored(node: Any, x: Any) -> bool:
    """Whether an input is a parameter or a buffer."""
    return isinstance(x, torch.nn.Parameter) or "_dynamo_static_input_type" in node.meta.get("tensor_dict", ())
