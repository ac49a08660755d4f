"""Which micro-kernels a machine has."""

import ctypes
from functools import cache, partial

import numpy as np
from llvmlite import ir

from ...common.errors import notice
from ..codegen import jit
from ..codegen.access import Task, argument_table
from ..codegen.kernel import Machine, Precision
from ..codegen.target import Target, for_host
from ..ir.layout import BLOCK, Array, Dims, aligned_zeros
from ..ir.tensor import Tensor, bfloat
from . import amx
from .bfloat16_pairs import Bfloat16Pairs
from .microkernel import MicroKernel, Strip, WalkLoop
from .multiply_add import MultiplyAdd
from .neon import MultiplyByLane

_SIDE = 2 * BLOCK
"""Rows, words and channels of the product that checks AMX: every register, and more than one step."""


@cache
def float32(target: Target) -> MultiplyAdd:
    return (MultiplyByLane if "neon" in target.needs else MultiplyAdd).on(target)


def available(machine: Machine) -> list[MicroKernel]:
    """All that its precision allows. The cost model chooses among them."""
    target = machine.target
    narrow, vectors = machine.precision is Precision.BF16, float32(target)
    if "amx-bf16" in target.needs and _amx_works(target):
        return [amx.Amx() if narrow else amx.AmxFloat32(), vectors]
    return [Bfloat16Pairs.on(target), vectors] if narrow and "avx512bf16" in target.needs else [vectors]


@cache
def _amx_works(target: Target) -> bool:
    """Asked once, before the first use: hypervisors and operating systems have been known to mishandle its state."""
    if target.emulated or not for_host(target.name).has("amx-tile"):  # Nothing will run on the real instructions.
        return True
    if not amx.permitted():
        notice("AMX is not used, since the operating system refuses it: that needs Linux 5.16 or newer")
        return False
    if not np.array_equal(_small_product(amx.Amx(), target), _small_product(Bfloat16Pairs.on(target), target)):
        notice("AMX is not used, since it gave a wrong result on a small product: is the system's firmware current?")
        return False
    return True


def _small_product(micro: MicroKernel, target: Target) -> Array:
    """Of small whole numbers, so that every micro-kernel must give the same bits."""
    a, b, sums = tensors = [Tensor(Dims(h=2 * _SIDE), memory=aligned_zeros(_SIDE * _SIDE)) for _ in range(3)]
    for seed, operand in enumerate((a, b)):
        operand.buffer.view(bfloat())[...] = np.random.default_rng(seed).integers(-9, 9, (2 * _SIDE, 1, 2 * BLOCK))
    function = jit.function(f"product {micro}", partial(_product_code, micro, tensors), target)
    addresses, scratch = np.array(argument_table(tensors)), aligned_zeros(function.scratch)
    pointer = ctypes.c_void_p
    ctypes.CFUNCTYPE(None, pointer, ctypes.c_int64, pointer)(function.address)(
        addresses.ctypes.data, 0, scratch.ctypes.data
    )
    return sums.buffer


def _product_code(micro: MicroKernel, tensors: list[Tensor], name: str, target: Target) -> tuple[ir.Module, int]:
    k = Task(name, tensors, target)
    (a, b, sums), runs, pitch = k.base.values(), _SIDE // micro.run, _SIDE * BLOCK
    micro.begin(k)
    for _, members in micro.tiles(k, runs, runs, _SIDE, overrun=False):
        tile = micro.tile(k, [Strip(sums + run * micro.run * BLOCK, pitch) for run in members], _SIDE).start()
        rows = [a + run * micro.run * _SIDE for run in members]
        tile.add(rows, Strip(b, pitch), [WalkLoop(_SIDE, 1, BLOCK)], micro.prefetch(k, [], _SIDE), pitch=_SIDE)
        tile.store()
    k.builder.ret_void()
    return k.module, k.scratch_size
