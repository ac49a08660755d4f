"""What the tiling needs to know of a processor, and what LLVM needs to compile for it."""

from __future__ import annotations

import os
import platform
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from ..proto.errors import DemitasseError
from .layout import BLOCK, ceil_div

X86 = platform.machine() in ("x86_64", "AMD64")


@dataclass(frozen=True)
class Target:
    name: str
    lanes: int
    """Floats in a vector register."""
    registers: int
    strip: int
    """Output channels of a register tile: whole blocks, few enough to leave registers for several rows."""
    cpu: str
    features: str = ""
    emulated: bool = False
    """Compiled for a processor with narrower vectors."""
    pairs: bool = False
    """It has a dot product of pairs of bfloat16 numbers."""
    l1: int = 32 << 10
    l2: int = 512 << 10

    def rows(self, channels: int) -> int:
        """Rows of a register tile so many channels wide. Each row needs an address register, so ten is the most."""
        vectors = ceil_div(channels, self.lanes)
        return min(10, (self.registers - vectors - 1) // vectors)

    @property
    def block_cycles(self) -> float:
        """Cycles for a multiply-add on one block, with two vector units."""
        return BLOCK / self.lanes / 2


TARGETS = {
    "avx512bf16": Target("avx512bf16", 16, 32, 64, cpu="x86-64-v4", features="+avx512bf16", pairs=True),
    "avx512": Target("avx512", lanes=16, registers=32, strip=64, cpu="x86-64-v4"),
    "avx2": Target("avx2", lanes=8, registers=16, strip=16, cpu="x86-64-v3"),
    "generic": Target("generic", lanes=4, registers=16, strip=16, cpu=""),
}


def current() -> Target:
    """The target that DEMITASSE_TARGET names, or the best that this processor runs."""
    return for_host(os.environ.get("DEMITASSE_TARGET", ""))


@cache
def for_host(name: str) -> Target:
    """A target that runs here. One beyond the processor keeps its tiling, in the instructions that there are."""
    features = llvm.get_host_cpu_features()
    wide = "avx512f", "avx512vl", "avx512bw", "avx512dq"
    needs = {"avx512bf16": (*wide, "avx512bf16"), "avx512": wide, "avx2": ("avx2", "fma"), "generic": ()}
    runnable = [name for name, flags in needs.items() if all(features.get(flag) for flag in flags)]
    name = name.lower() or runnable[0]
    if name not in TARGETS:
        raise DemitasseError(f'DEMITASSE_TARGET is "{name}"', expected=", ".join(TARGETS), fix="unset it")
    target = replace(TARGETS[name], l1=_cache_size(0, Target.l1), l2=_cache_size(2, Target.l2))
    if name in runnable[1:]:
        return target
    if name == "generic" and features.get("neon"):
        target = replace(target, registers=32)
    return replace(target, cpu=llvm.get_host_cpu_name(), features=features.flatten(), emulated=name not in runnable)


def _cache_size(index: int, default: int) -> int:
    try:
        return int(Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size").read_text().strip("K\n")) << 10
    except (OSError, ValueError):
        return default
