"""What every kernel is: equal tasks that compute blocks of results and hand them to formulas."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from llvmlite import ir

from ..ir.expr import Expr
from ..ir.layout import BLOCK, LINE, Dims
from ..ir.tensor import FLOAT, Tensor, bfloat
from .access import Epilogue, Task
from .dsl import Index
from .processors import Processor
from .target import Target

T = TypeVar("T")


class Precision(Enum):
    """The type of feature maps, of their gradients, and of the weights as products see them."""

    FP32 = "fp32"
    BF16 = "bf16"

    @property
    def dtype(self) -> np.dtype[Any]:
        return bfloat() if self is Precision.BF16 else FLOAT


class Tuner(Hashable, Protocol):
    def choose(self, problem: object, plans: Mapping[T, float], trial: Callable[[T, bool], Callable[[], None]]) -> T:
        """One of the plans, which come with their estimated cycles. `trial` makes something to time."""


class Machine(NamedTuple):
    """What tiling is chosen for."""

    target: Target
    threads: int
    precision: Precision = Precision.FP32
    tuning: Tuner | None = None
    steady_weights: bool = False
    """The weights outlast many passes, as in inference, so preparing them costs nothing."""

    @property
    def processor(self) -> Processor:
        return self.target.processor


class Kernel(ABC):
    """A frozen dataclass that fully describes its code. Its `Expr` and `Tensor` fields are what it reads."""

    @property
    @abstractmethod
    def dims(self) -> Dims:
        """The extents of the results."""

    @property
    @abstractmethod
    def tasks(self) -> int:
        """How many tasks there are. They run in any order, on any thread."""

    @property
    def pieces(self) -> int:
        """How many partial sums a channel has, if the kernel opens `Epilogue.block` once for each piece and block."""
        return 0

    @property
    def pieces_within_images(self) -> bool:
        """Whether each image has an equal run of the pieces to itself."""
        return False

    @property
    def operations(self) -> int:
        """The multiplications and additions of its products, without those on padding lanes or in transforms."""
        return 0

    @property
    def speed(self) -> float:
        """The greatest rate of its products, over that of float32's multiply-add."""
        return 1.0

    def share_read(self, tensor: Tensor) -> float:
        """The part of an operand that it brings from memory. Skipping within a row saves nothing."""
        return 1.0

    @abstractmethod
    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        """Write the code of one task."""

    @property
    def title(self) -> str:
        """What `demitasse time` calls it."""
        return type(self).__name__.removesuffix("Kernel").lower()

    def inside(self, consumer: Kernel, result: Tensor, formula: Expr, machine: Machine) -> Kernel | None:
        """A kernel that does the work of `consumer`, and computes this one's `result` by `formula` as it stages it."""
        return None

    def after(self, first: Kernel, stored: Tensor, formula: Expr, machine: Machine) -> Kernel | None:
        """A kernel that does the work of `first` as well, and fills the tensor that that has `stored` by `formula`."""
        return None

    @property
    def filled(self) -> list[Tensor]:
        """The tensors among its fields that it writes by itself."""
        return []


@dataclass(eq=False)
class Call:
    """A kernel and what becomes of its results. All formulas read memory as it was before the call."""

    kernel: Kernel
    stores: dict[Tensor, Expr] = field(default_factory=dict)
    sums: dict[Tensor, Expr] = field(default_factory=dict)
    """Sums over images and pixels, one image of the tensor for each piece."""
    frees: list[Tensor] = field(default_factory=list)
    """What is dead after this call, by the memory plan."""
    overwrites: list[Tensor] = field(default_factory=list)
    """The results that take the place of an operand, by the memory plan."""

    @property
    def writes(self) -> list[Tensor]:
        return [*self.kernel.filled, *self.stores, *self.sums]

    @cached_property
    def operands(self) -> list[Tensor]:
        """What the kernel itself reads, in any order and more than once."""
        parts = list(_parts(self.kernel))
        formulas = [part for part in parts if isinstance(part, Expr)]
        tensors = [part for part in parts if isinstance(part, Tensor) and part not in self.kernel.filled]
        return [*(t for formula in formulas for t in formula.tensors), *tensors]

    @property
    def reads(self) -> list[Tensor]:
        formulas = *self.stores.values(), *self.sums.values()
        return list(dict.fromkeys([*self.operands, *(t for formula in formulas for t in formula.tensors)]))

    @property
    def arguments(self) -> list[Tensor]:
        return list(dict.fromkeys(self.reads + self.writes))

    @property
    def traffic(self) -> int:
        """The bytes that it moves, if it reads each operand from memory once and writes each result there."""
        read = sum(int(tensor.nbytes * self.kernel.share_read(tensor)) for tensor in self.reads)
        return read + sum(tensor.nbytes for tensor in self.writes)

    def signature(self, target: Target) -> str:
        """Equal for calls that can share their code.

        The cache knows the source text of this package alone, so a kernel from elsewhere is known by its code itself.
        """
        if not type(self.kernel).__module__.startswith(__name__.removesuffix("codegen.kernel")):
            return "{} {}".format(*self.module("kernel", target))
        slots = {tensor: slot for slot, tensor in enumerate(self.arguments)}
        numbers: dict[Expr, int] = {}
        lines = [f"{t.dims} {t.dtype.char} {t.plain} {t.sliced}" for t in slots]
        whole = (self.kernel, tuple(self.stores.items()), tuple(self.sums.items()))
        words = [str(_name(part, slots, numbers, lines)) for part in _parts((whole, tuple(self.overwrites)))]
        return "\n".join([*lines, *words])

    def module(self, name: str, target: Target) -> tuple[ir.Module, int]:
        """The code, and the floats of scratch memory that it needs on each thread."""
        k = Task(name, self.arguments, target)
        if self._bound_by_memory(target):
            cpu = target.processor
            large = [t for t in self.stores if t.nbytes > 4 * cpu.l3 and t.dtype.itemsize in (2, 4)]
            k.read_ahead = cpu.read_ahead
            k.uncached = [t for t in large if cpu.streams_stores and t not in self.overwrites + self.operands]
        self.kernel.emit(k, k.index, Epilogue(k, self.kernel.dims, self.stores, self.sums))
        k.builder.ret_void()
        done = k.module, k.scratch_size
        vars(k).clear()  # The code is full of cycles, which must not keep the tensors.
        return done

    def _bound_by_memory(self, target: Target) -> bool:
        """Whether its arithmetic is clearly too brief to hide its memory traffic."""
        lines = sum(tensor.nbytes for tensor in self.reads + self.writes) / LINE
        arithmetic = self.kernel.operations / (2 * BLOCK) * target.block_cycles / self.kernel.speed
        return arithmetic < 0.35 * lines * target.processor.memory_cycles


def _name(part: object, slots: dict[Tensor, int], numbers: dict[Expr, int], lines: list[str]) -> object:
    """What stands for a part in a signature. A formula that is new gets a number and a line."""
    if isinstance(part, Expr):
        if part not in numbers:
            *args, data = (_name(each, slots, numbers, lines) for each in (*part.args, part.data))
            lines.append(f"{part.op} {args} {data} {part.dims[:]}")
            numbers[part] = len(numbers)
        return f"%{numbers[part]}"
    return f"@{slots[part]}" if isinstance(part, Tensor) else part


def _parts(whole: object) -> Iterator[object]:
    """The leaves of nested dataclasses and tuples, with the name and length of each container."""
    if isinstance(whole, tuple):
        yield len(whole)
        for part in whole:
            yield from _parts(part)
    elif is_dataclass(whole) and not isinstance(whole, Tensor):
        yield type(whole).__name__
        for member in fields(whole):
            yield from _parts(getattr(whole, member.name))
    else:
        yield whole
