"""The batched product against NumPy."""

import numpy as np
import pytest
from kernel_checks import TARGETS, assert_close, builder, computed, normal, stored

from demitasse.kernels.codegen.kernel import Precision
from demitasse.kernels.ir.expr import rounded
from demitasse.kernels.ir.tensor import bfloat
from demitasse.kernels.ops.matmul import BatchedProduct


def as_maps(matrices):
    return stored(np.ascontiguousarray(matrices.mT[..., None]))


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 7, 5, 1), (2, 1, 40, 17), (5, 37, 70, 88), (1, 130, 64, 64)])
@pytest.mark.parametrize(
    ("target", "precision"), [*((name, "fp32") for name in (*TARGETS, "amx")), ("amx", "bf16"), ("avx512bf16", "bf16")]
)
def test_all_three_passes(shape, target, precision, monkeypatch):
    """In bfloat16 the operands are exact, so only storing a result rounds."""
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    p, (n, rows, depth, columns) = builder(target), shape
    p.machine = p.machine._replace(precision=Precision(precision))
    sizes = (rows, depth), (depth, columns), (rows, columns)
    a, b, dy = (rounded(normal(n, *size, seed=i), bfloat()) for i, size in enumerate(sizes))
    product = BatchedProduct(p, as_maps(a), as_maps(b) * 2)
    got = computed(p, product.forward(), product.gradient_of_a(as_maps(dy)), product.gradient_of_b(as_maps(dy)))
    a, b, dy = (array.astype(float) for array in (a, b, dy))
    for tensor, wanted in zip(got, (2 * a @ b, 2 * dy @ b.mT, a.mT @ dy), strict=True):
        assert_close(tensor.read()[..., 0].mT.astype(float), wanted, 1e-5 if precision == "fp32" else 2**-8)
