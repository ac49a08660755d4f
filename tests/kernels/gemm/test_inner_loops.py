"""The micro-kernels' innermost loops as the real processors get them, whether or not this is one.

`pytest -s` prints what llvm-mca predicts for each. That is a model of the core alone, with every load in the cache.
"""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from itertools import product

import pytest
from convolution_cases import Case

from demitasse.kernels.codegen import jit
from demitasse.kernels.codegen.kernel import Machine, Precision
from demitasse.kernels.codegen.processors import PROCESSORS
from demitasse.kernels.codegen.target import TARGETS
from demitasse.kernels.ops.convolution.plans import Algorithm
from demitasse.kernels.plan.builder import Builder

PRODUCTS = {"avx512": "vfmadd.*zmm", "avx2": "vfmadd.*ymm", "neon": r"fmla.*\.s\[0\]"}
CONVOLUTIONS = {
    "1x1": (Case((8, 256, 28, 28), 128, (1, 1)), Algorithm.DIRECT),
    "3x3": (Case((8, 64, 16, 16), 128, (3, 3), pad=(1, 1)), Algorithm.DIRECT),
    "3x3 with a tail": (Case((8, 64, 16, 16), 136, (3, 3), pad=(1, 1)), Algorithm.DIRECT),
    "winograd": (Case((8, 128, 28, 28), 128, (3, 3), pad=(1, 1)), Algorithm.WINOGRAD),
}
MCA = shutil.which("llvm-mca-19")


@cache
def inner_loops(target, name, precision="fp32"):
    """Of each of the three passes: the loops that hold no other, and that multiply in tiles."""
    p = Builder(Machine(target, 2, Precision(precision)))
    case, algorithm = CONVOLUTIONS[name]
    case.lowered(p, algorithm)
    passes = []
    for call in (op for op in p.ops if op.kernel.operations):
        blocks = re.split(r"\n(?=\.LBB)", jit.assembly(call.module, target))
        loops = [m[0] for block in blocks if (m := re.match(r"(\.LBB\w+):.*?\t\1\b", block, re.DOTALL))]
        passes.append([loop for loop in loops if re.search("APP.*(vfmadd|vdpbf|fmla)|tdpbf", loop, re.DOTALL)])
    assert len(passes) == 3
    assert all(passes)
    return [loop for loops in passes for loop in loops]


@pytest.mark.parametrize(
    ("target", "name", "precision"),
    [*product(PRODUCTS, CONVOLUTIONS, ["fp32"]), *product([*PRODUCTS, "avx512bf16"], ["3x3 with a tail"], ["bf16"])],
)
def test_register_tiles_do_not_spill(target, name, precision):
    for loop in inner_loops(TARGETS[target], name, precision):
        assert re.search(PRODUCTS.get(target, "vdpbf16ps.*zmm"), loop)
        assert not re.search(r"mm.*%rsp|%rsp.*mm|\t[sqd]\d+.*\[sp", loop)


@pytest.mark.parametrize("name", ["1x1", "3x3"])
def test_amx_loads_each_tile_once_for_two_products(name):
    for loop in inner_loops(TARGETS["amx"], name, "bf16"):
        assert (loop.count("tileloadd"), loop.count("tdpbf16ps")) == (4, 4)


@pytest.mark.skipif(not MCA and not os.environ.get("DEMITASSE_TEST_EVERYTHING"), reason="needs llvm-mca-19")
@pytest.mark.parametrize("name", ["1x1", "3x3", "winograd"])
@pytest.mark.parametrize(
    ("target", "cpu"),
    [
        *product(["avx2"], ["znver2", "znver3"]),
        *product(["avx512"], ["znver4", "skylake-avx512", "icelake-server", "sapphirerapids"]),
        *product(["neon"], ["neoverse-n1", "neoverse-v2"]),
    ],
)
def test_the_predicted_share_of_the_multiply_add_rate(target, cpu, name):
    """Over the rate of the loop's products alone, since the models of Intel's later cores lack the second unit."""
    target = replace(TARGETS[target], processor=PROCESSORS[cpu])
    loops = inner_loops(target, name)
    products = [[line for line in loop.splitlines() if re.search(PRODUCTS[target.name], line)] for loop in loops]

    def cycles(code):
        command = [MCA, f"-mtriple={target.architecture}", f"-mcpu={cpu}", "-iterations=200"]
        report = subprocess.run(command, input=code, capture_output=True, text=True, check=True).stdout
        return int(re.search(r"Total Cycles: +(\d+)", report)[1])

    main = [pair for pair in zip(products, loops, strict=True) if len(pair[0]) > max(map(len, products)) / 2]
    shares = [cycles("\n".join(alone)) / cycles(loop) for alone, loop in main]
    print(f"\n{cpu} {name}:", *(f"{share:.0%}" for share in shares), end=" ")
    assert min(shares) >= (0.75 if cpu == "znver4" else 0.9)  # Its model makes a broadcast load occupy a vector unit.
