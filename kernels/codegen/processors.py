"""What each processor's arithmetic and caches cost. These are the constants of the cost model."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Processor:
    """One core, at its widest vectors. The figures only rank choices; the defaults suit an unknown processor."""

    name: str
    vector_units: int = 2
    """Multiply-adds that start in a cycle."""
    load_ports: int = 2
    """Vector loads that start in a cycle."""
    pair_rate: float = 1.0
    """Dot products of bfloat16 pairs that start in a cycle, if it has them."""
    l1: int = 32 * KIB
    l2: int = 512 * KIB
    l3: int = 4 * MIB
    """The part of the last-level cache that a core can count on."""
    stage_cycles: float = 8.0
    """To copy one line between a tensor and scratch, applying its formula."""
    l2_cycles: float = 2.0
    """To stream one line from the second-level cache."""
    l3_cycles: float = 3.0
    """Lost for one line that streams from the last-level cache, beside arithmetic."""
    memory_cycles: float = 12.0
    """To stream one line from main memory."""

    read_ahead: int = 0
    """Bytes that a kernel bound by memory fetches ahead of each access. With 0, it prefetches as others do."""
    streams_stores: bool = False
    """Whether such a kernel gains by writing large results past the caches."""

    def with_caches_of(self, cpu: Path = Path("/sys/devices/system/cpu/cpu0")) -> Processor:
        """With one hardware thread's share of the private caches that Linux reports."""
        shares = {}
        for level, index in (("l1", 0), ("l2", 2)):
            with suppress(OSError, ValueError):
                size, sharers = (
                    (cpu / f"cache/index{index}" / name).read_text() for name in ("size", "shared_cpu_map")
                )
                shares[level] = int(size.strip("K\n")) * KIB // int(sharers.replace(",", ""), 16).bit_count()
        return replace(self, **shares)  # type: ignore[arg-type]


# Zen 3's cycles were measured, and those of Sapphire Rapids rest on Emerald Rapids' bandwidths. The rest are estimates.
ZEN_2 = Processor("Zen 2", l3_cycles=3.5, memory_cycles=14.0)
ZEN_3 = Processor("Zen 3")
ZEN_4 = Processor("Zen 4", vector_units=1, load_ports=1, l2=MIB, stage_cycles=6.0, memory_cycles=10.0)
ZEN_5 = replace(
    ZEN_4,
    name="Zen 5",
    vector_units=2,
    load_ports=2,
    pair_rate=2.0,
    l1=48 * KIB,
    l2_cycles=1.0,
    read_ahead=2 * KIB,  # Measured: this and the next each take up to a quarter off depthwise convolutions.
    streams_stores=True,
)
SKYLAKE = Processor(
    "Skylake", pair_rate=0.5, l2=MIB, l3=MIB, stage_cycles=6.0, l3_cycles=8.0, memory_cycles=16.0, read_ahead=2 * KIB
)
ICE_LAKE = replace(SKYLAKE, name="Ice Lake", l1=48 * KIB, l2=1280 * KIB, l3=2 * MIB, l3_cycles=7.0, memory_cycles=14.0)
SAPPHIRE_RAPIDS = replace(
    ICE_LAKE,
    name="Sapphire Rapids",
    l2=2 * MIB,
    l3=4 * MIB,
    stage_cycles=5.0,
    l2_cycles=1.3,
    l3_cycles=6.0,
    memory_cycles=12.0,
    streams_stores=True,
)
NEOVERSE_N1 = Processor("Neoverse N1", l1=64 * KIB, l2=MIB, l3=MIB, stage_cycles=14.0, l3_cycles=6.0)
NEOVERSE_V2 = replace(
    NEOVERSE_N1, name="Neoverse V2", vector_units=4, load_ports=3, stage_cycles=8.0, memory_cycles=9.0
)

PROCESSORS = {
    "znver2": ZEN_2,
    "znver3": ZEN_3,
    "znver4": ZEN_4,
    "znver5": ZEN_5,
    **dict.fromkeys(["skylake-avx512", "cascadelake", "cooperlake"], SKYLAKE),
    "icelake-server": ICE_LAKE,
    **dict.fromkeys(["sapphirerapids", "emeraldrapids", "graniterapids"], SAPPHIRE_RAPIDS),
    **dict.fromkeys(["neoverse-n1", "neoverse-n2"], NEOVERSE_N1),
    **dict.fromkeys(["neoverse-v1", "neoverse-v2"], NEOVERSE_V2),
}
"""By LLVM's name for them."""
UNKNOWN = Processor("an unknown processor")
