"""Loops, conditions and variables of the generated code, and a say in how LLVM uses its registers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic

from llvmlite import ir

from ..target import ARM, X86
from .values import F32, F64, I64, VOID, Emitter, Index, Int, V, Vec

_VECTOR_REGISTERS = {X86: ("xmm", "v"), ARM: ("v", "w")}
"""Their name in assembly, and their letter in a constraint."""


class Variable(Generic[V]):
    """A value that changes in a loop. LLVM keeps it in a register."""

    def __init__(self, initial: V) -> None:
        self._kind, self._k = type(initial), initial.k
        with self._k.builder.goto_entry_block():
            self._slot = self._k.builder.alloca(initial.ir.type)
        self.value = initial

    @property
    def value(self) -> V:
        return self._kind(self._k, self._k.builder.load(self._slot))

    @value.setter
    def value(self, new: V) -> None:
        self._k.builder.store(new.ir, self._slot)


LONG_SUM = 4096
"""Terms beyond which a running sum is kept in float64: in float32, that many of one sign may lose five digits."""


class RunningSum:
    """The sum of a block over a loop of so many `terms`, in float64 if they are many or `element` says so."""

    def __init__(self, k: Emitter, terms: int, element: ir.Type = F32) -> None:
        self._element = element
        self._total = Variable(k.constant(-0.0).resized(F64 if terms > LONG_SUM else element))  # -0 + x folds to x

    def add(self, term: Vec) -> None:
        total = self._total.value
        self._total.value = total + term.resized(total.element)

    @property
    def value(self) -> Vec:
        return self._total.value.resized(self._element)


class Code(Emitter):
    """One function being written."""

    def range(self, start: Index, stop: Index | None = None, step: int = 1) -> Iterator[Index]:
        """Emit a counting loop around the body of a `for`."""
        if stop is None:
            start, stop = 0, start
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        with self.when(start < stop):
            builder, before, body = self.builder, self.builder.block, self.function.append_basic_block()
            builder.branch(body)
            builder.position_at_end(body)
            index = Int(self, builder.phi(I64))
            index.ir.add_incoming(self.integer(start).ir, before)
            yield index
            following, after = index + step, self.function.append_basic_block()
            index.ir.add_incoming(following.ir, builder.block)
            builder.cbranch((following < stop).ir, body, after)
            builder.position_at_end(after)

    @contextmanager
    def when(self, condition: Int | bool) -> Iterator[None]:
        if condition is True:
            yield
            return
        body, after = self.function.append_basic_block(), self.function.append_basic_block()
        self.builder.cbranch(condition.ir if isinstance(condition, Int) else ir.IntType(1)(0), body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(after)
        self.builder.position_at_end(after)

    @contextmanager
    def repeat_while(self, condition: Callable[[], Int]) -> Iterator[None]:
        test = self.function.append_basic_block()
        self.builder.branch(test)
        self.builder.position_at_end(test)
        with self.when(condition()):
            yield
            self.builder.branch(test)
            self.builder.position_at_end(self.function.append_basic_block())

    def free_registers(self) -> None:
        """Make LLVM move what it holds in vector registers to the stack, rather than spill in the loop to come."""
        if self.target.architecture in _VECTOR_REGISTERS and not self.target.emulated:
            name, _ = _VECTOR_REGISTERS[self.target.architecture]
            clobbers = ",".join(f"~{{{name}{number}}}" for number in range(self.target.registers))
            self.builder.asm(ir.FunctionType(VOID, []), "", clobbers, [], side_effect=True)

    def keep_order(self, values: Sequence[Vec]) -> None:
        """Compute `values` before any load that follows. LLVM would hoist loads until registers spill."""
        if self.target.architecture in _VECTOR_REGISTERS and not self.target.emulated:
            _, constraint = _VECTOR_REGISTERS[self.target.architecture]
            kind, operands = ir.FunctionType(VOID, [value.ir.type for value in values]), [value.ir for value in values]
            self.builder.asm(kind, "", f"{constraint}," * len(values) + "~{memory}", operands, side_effect=True)
