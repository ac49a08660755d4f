"""The instruction sets that kernels are generated for, and the choice of one for this processor."""

import os
import platform
from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm

from ...common.errors import DemitasseError
from ..ir.layout import BLOCK
from . import processors
from .processors import Processor

X86, ARM = "x86_64", "aarch64"
HOST = {"AMD64": X86, "arm64": ARM}.get(platform.machine(), platform.machine())


@dataclass(frozen=True)
class Target:
    """An instruction set, with the processor whose costs choose the tiling."""

    name: str
    lanes: int
    """Floats in a vector register."""
    registers: int
    needs: tuple[str, ...]
    """LLVM's names for the extensions that it uses."""
    processor: Processor
    architecture: str = HOST
    cpu: str = ""
    features: str = ""
    """With `cpu`, what LLVM compiles for."""
    emulated: bool = False
    """Compiled for a processor that lacks some of its instructions."""

    def has(self, extension: str) -> bool:
        """Whether the code may really contain the instructions of that extension."""
        return extension in self.needs and not self.emulated

    @property
    def block_cycles(self) -> float:
        """Cycles for a multiply-add on one block."""
        return BLOCK / self.lanes / self.processor.vector_units


_AVX512 = "avx512f", "avx512vl", "avx512bw", "avx512dq"
_BF16, _AMX = (*_AVX512, "avx512bf16"), ("amx-tile", "amx-bf16")
TARGETS = {
    target.name: target
    for target in (
        Target("amx", 16, 32, _BF16 + _AMX, processors.SAPPHIRE_RAPIDS, X86, "sapphirerapids"),
        Target("avx512bf16", 16, 32, _BF16, processors.ZEN_4, X86, "x86-64-v4", "+avx512bf16"),
        Target("avx512", 16, 32, _AVX512, processors.SKYLAKE, X86, "x86-64-v4"),
        Target("avx2", 8, 16, ("avx2", "fma"), processors.ZEN_3, X86, "x86-64-v3"),
        Target("neon", 4, 32, ("neon",), processors.NEOVERSE_N1, ARM, "neoverse-n1"),
        Target("generic", 4, 16, (), processors.UNKNOWN),
    )
}
"""Best first, each with a typical processor."""


def current() -> Target:
    """The target that DEMITASSE_TARGET names, or the best that this processor runs."""
    return for_host(os.environ.get("DEMITASSE_TARGET", ""))


@cache
def for_host(name: str) -> Target:
    """A target that runs here. One beyond the processor keeps its tiling, in the instructions that there are."""
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    has = {**features, "neon": HOST == ARM}  # Every 64-bit Arm has it, but not every system says so.
    runnable = [name for name, target in TARGETS.items() if all(map(has.get, target.needs))]
    name = name.lower() or runnable[0]
    if name not in TARGETS:
        raise DemitasseError(f'DEMITASSE_TARGET is "{name}"', expected=", ".join(TARGETS), fix="unset it")
    target = TARGETS[name]
    processor = processors.PROCESSORS.get(cpu, processors.UNKNOWN) if name == runnable[0] else target.processor
    target = replace(target, processor=processor.with_caches_of())
    if name in runnable[1:]:
        return target
    return replace(target, architecture=HOST, cpu=cpu, features=features.flatten(), emulated=name not in runnable)
