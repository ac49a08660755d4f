"""The machine's multiply-add peak, against which benchmarks are judged."""

from __future__ import annotations

import ctypes
import time

import numpy as np
from llvmlite import ir

from . import jit
from .dsl import POINTER, Code, Pointer, Variable
from .target import Target, for_host

CHAINS, ROUNDS = 12, 1_000_000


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
    """One core's best of many short bursts, times `threads`: on a shared machine only the best shows the hardware."""
    target = for_host("")
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(jit.function("peak", _spin, target).address)
    values, times = np.zeros(CHAINS * target.lanes, np.float32), []
    for _ in range(300):
        start = time.perf_counter()
        spin(values.ctypes.data)
        times.append(time.perf_counter() - start)
    return threads * ROUNDS * CHAINS * target.lanes * 2 / min(times) / 1e9
