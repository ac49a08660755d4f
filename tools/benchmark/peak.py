"""The machine's peaks of arithmetic and memory, against which benchmarks are judged."""

import ctypes
import timeit
from functools import partial
from math import prod

import numpy as np
from llvmlite import ir

from ...kernels.codegen import jit
from ...kernels.codegen.dsl import POINTER, Code, Pointer, Variable
from ...kernels.codegen.kernel import Machine
from ...kernels.codegen.target import Target, for_host
from ...kernels.ir.expr import load
from ...kernels.ir.layout import BLOCK, Dims, aligned_zeros
from ...kernels.ir.tensor import Tensor
from ...kernels.plan.builder import Builder
from ...kernels.plan.program import Program

CHAINS, ROUNDS = 12, 1_000_000
STREAMED = Dims(256, BLOCK, 128, 128)
"""256 MiB, which few caches hold."""


def _spin(name: str, target: Target) -> tuple[ir.Module, int]:
    k = Code(ir.Module(), name, [POINTER], target)
    places = [Pointer(k, k.function.args[0]) + i * target.lanes for i in range(CHAINS)]
    x, chains = places[0].load(target.lanes), [Variable(place.load(target.lanes)) for place in places]
    for _ in k.range(ROUNDS):
        for chain in chains:
            chain.value = chain.value.plus_product(x, x)
    for place, chain in zip(places, chains, strict=True):
        place.store(chain.value)
    k.builder.ret_void()
    return k.module, 0


def peak_gflops(threads: int) -> float:
    """Measure the peak of arithmetic: `threads` times one core's best burst, which a shared machine disturbs least."""
    target = for_host("")
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(jit.function("peak", _spin, target).address)
    values = np.zeros(CHAINS * target.lanes, np.float32)
    seconds = min(timeit.repeat(partial(spin, values.ctypes.data), number=1, repeat=300))
    return threads * ROUNDS * CHAINS * target.lanes * 2 / seconds / 1e9


def peak_bandwidth(threads: int) -> float:
    """Gigabytes read plus gigabytes written in a second, as so many threads change a large array in place."""
    tensor, p = Tensor(STREAMED, memory=aligned_zeros(prod(STREAMED))), Builder(Machine(for_host(""), threads))
    p.write({tensor: load(tensor) + 1})
    return 2 * tensor.nbytes / min(timeit.repeat(Program(p).forward, number=1, repeat=8)) / 1e9
