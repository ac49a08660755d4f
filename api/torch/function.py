"""A net as a function that autograd differentiates, and the runners that hold its pending forward passes."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from ...common.errors import DemitasseError
from ...kernels.runtime.capacity import memory_limit
from ...kernels.runtime.team import openmp_threads
from ...nets.importing.weight import Weight
from .runner import Blueprint, Runner, Terminal

MOST_RUNNERS, MOST_MEMORY = 32, 0.5
"""Of one net: their number, and their share of memory. Further forward passes are repeated when their turn comes."""
_PARALLEL = (
    getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if torch.backends.openmp.is_available() else None
)
_lock = threading.RLock()
_slots: weakref.WeakSet[_Slot] = weakref.WeakSet()


@dataclass(eq=False)
class _PendingPass:
    """A forward pass, with what it takes to repeat it. Only autograd's graph keeps it alive."""

    operands: Sequence[Any]
    seed: int
    versions: list[int] = field(default_factory=list)


@dataclass(eq=False)
class _Slot:
    runner: Runner
    holder: Callable[[], _PendingPass | None] = lambda: None
    plan: object = None
    weights: int | None = None
    """The address of the first that it last ran with."""


class NetFunction:
    """Takes a tensor for each of the blueprint's inputs and sources, and gives its outputs.

    Functions of one `plan` run in the same step, so none makes another give back its memory.
    """

    def __init__(self, blueprint: Blueprint, plan: object) -> None:
        self.blueprint, self._plan, self._slots = blueprint, plan, list[_Slot]()
        self._arrangements = list(map(_arrangement, self._new_slot().runner.weights.values()))
        self._differentiates = any(each.requires_grad for each in blueprint.outputs)
        layers = blueprint.description.spec.layer
        self._draws = any(layer.type == "Dropout" or layer.attention_param.dropout_ratio for layer in layers)

    def __call__(self, *tensors: Any) -> Sequence[Any]:
        inputs, sources = self.blueprint.inputs, self.blueprint.sources
        with torch.set_grad_enabled(self._differentiates):
            named = {each.name: tensor for each, tensor in zip(sources, tensors[len(inputs) :], strict=True)}
            operands = [*map(_fed, inputs, tensors), *(arrange(named) for arrange in self._arrangements)]
            pending = _PendingPass(operands, int(torch.randint(2**62, (), device="cpu")) if self._draws else 0)
            if not self._differentiates:
                return self.forward(pending)
            pending.versions = _versions(operands)
            return _Differentiable.apply(self, pending, *operands)  # type: ignore[no-any-return]

    def forward(self, pending: _PendingPass, *, again: bool = False) -> list[Any]:
        with _lock, openmp_threads(_PARALLEL):
            slot = self._free_slot()
            weights = pending.operands[len(self.blueprint.inputs) :]
            slot.weights = weights[0].data_ptr() if weights else None
            if slot.runner.is_released:
                _release_rivals(slot)
            slot.holder = weakref.ref(
                pending, partial(_abandon, weakref.ref(slot)) if slot is not self._slots[0] else None
            )
            slot.runner.clock.seed = pending.seed
            return slot.runner.forward(pending.operands, again=again)

    def backward(self, pending: _PendingPass, gradients: Sequence[Any], *, retain: bool) -> list[Any]:
        with _lock, openmp_threads(_PARALLEL):
            if not any(slot.holder() is pending for slot in self._slots):
                if _versions(pending.operands) != pending.versions:
                    cause = "a forward pass must be repeated, but one of its inputs or weights has changed in place"
                    raise DemitasseError(cause, fix="call backward sooner, or change a copy")
                self.forward(pending, again=True)
            slot = next(slot for slot in self._slots if slot.holder() is pending)
            if not retain:
                slot.holder = lambda: None
            return slot.runner.backward(gradients, pending.operands)

    def _free_slot(self) -> _Slot:
        """One that holds no pass or, if there can be no more, the last."""
        if slot := next((slot for slot in self._slots if slot.holder() is None), None):
            return slot
        count, size = len(self._slots), self._slots[0].runner.nbytes
        has_room = count < MOST_RUNNERS and (count + 1) * size <= MOST_MEMORY * memory_limit()
        return self._new_slot() if has_room else self._slots[-1]

    def _new_slot(self) -> _Slot:
        self._slots.append(slot := _Slot(Runner(self.blueprint), plan=self._plan))
        _slots.add(slot)
        return slot


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, function: NetFunction, pending: _PendingPass, *_: Any) -> tuple[Any, ...]:
        ctx.function, ctx.pending = function, pending
        ctx.set_materialize_grads(False)
        outputs = function.forward(pending)
        fixed = (y for y, each in zip(outputs, function.blueprint.outputs, strict=True) if not each.requires_grad)
        ctx.mark_non_differentiable(*fixed)
        return tuple(outputs)

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            fix = "use the module without torch.compile for that term of the loss"
            raise DemitasseError("the backend has no second derivatives, so it cannot create_graph", fix=fix)
        if (pending := ctx.pending) is None:
            raise RuntimeError("Trying to backward through the graph a second time: give retain_graph=True the first")
        retain = torch._C._autograd._get_current_graph_task_keep_graph()
        ctx.pending = pending if retain else None
        return None, None, *ctx.function.backward(pending, gradients, retain=retain)


def _release_rivals(slot: _Slot) -> None:
    """Take the memory from idle runners of the same weights in other shapes or modes."""
    for other in _slots:
        if other.plan is not slot.plan and other.weights == slot.weights and other.holder() is None:
            other.runner.release()


def _abandon(slot: Callable[[], _Slot | None], _: object) -> None:
    """Take the memory from a spare runner whose backward pass will never come."""
    with _lock:
        if (held := slot()) and held.holder() is None:
            held.runner.release()


def _versions(tensors: Sequence[Any]) -> list[int]:
    return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


def _fed(terminal: Terminal, tensor: Any) -> Any:
    if tensor.dtype == torch.int64 and not torch.equal(tensor, tensor.int()):
        cause = "an integer that the backend must compute with does not fit in 32 bits"
        raise DemitasseError(cause, found=f"{tensor.min()} to {tensor.max()}", fix="convert that tensor to float first")
    return terminal.as_blob(tensor)


def _arrangement(weight: Weight) -> Callable[[Mapping[str, Any]], Any]:
    """What makes the weight of its sources in PyTorch, so that autograd takes its gradient back to them."""
    name, shape = weight.name, weight.shape
    view, source = weight.arrange(weight.sources), weight.sources[name]
    if np.may_share_memory(view, source):
        start = (view.ctypes.data - source.ctypes.data) // source.itemsize
        if view.__array_interface__ == source.__array_interface__:
            return lambda named: named[name]
        if view.ndim == 2 and view.__array_interface__ == source.T.__array_interface__:
            return lambda named: named[name].t()
        if view.flags.c_contiguous:
            return lambda named: named[name].reshape(-1).narrow(0, start, view.size).view(shape)
    ends = np.cumsum([array.size for array in weight.sources.values()])
    numbered = {
        key: np.arange(end - x.size, end).reshape(x.shape)
        for (key, x), end in zip(weight.sources.items(), ends, strict=True)
    }
    places = torch.from_numpy(np.array(weight.arrange(numbered)).ravel())
    return lambda named: (
        torch.cat([named[key].reshape(-1) for key in weight.sources]).index_select(0, places).view(shape)
    )
