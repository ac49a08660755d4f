"""Running single kernels on NumPy arrays."""

import numpy as np

from demitasse.kernels.codegen.kernel import Machine
from demitasse.kernels.codegen.target import for_host
from demitasse.kernels.ir.expr import load
from demitasse.kernels.ir.layout import Blocked, aligned_zeros
from demitasse.kernels.ir.tensor import Tensor
from demitasse.kernels.plan.builder import Builder
from demitasse.kernels.plan.program import Program

TARGETS = ("avx512", "avx2", "neon", "generic")


def builder(target="", threads=2):
    return Builder(Machine(for_host(target), threads))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def stored(array, layout=None):
    """The array as an operand of formulas."""
    layout = layout or Blocked(array.shape)
    memory = aligned_zeros(int(np.prod(layout.stored)))
    layout.pack(array, memory.reshape(layout.stored))
    return load(Tensor(layout.dims, memory=memory))


def computed(p, *formulas):
    """Their tensors after a run in an arena full of NaN, which shows whatever a kernel fails to write."""
    tensors = [p.store(formula) for formula in formulas]
    program = Program(p, tensors)
    program.arena.fill(0xFF)
    program.forward()
    for tensor in tensors:
        assert np.count_nonzero(tensor.buffer) == np.count_nonzero(tensor.read()), "unused lanes must be zero"
    return tensors


def assert_close(got, wanted, tolerance=1e-5):
    """Relative to the largest value: a sum's error goes with the size of its terms, not of its result."""
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
