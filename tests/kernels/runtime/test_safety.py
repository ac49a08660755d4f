"""The checked mode catches faulty kernels, and offsets beyond 32 bits reach the right place."""

import mmap
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import builder, computed, normal, stored
from net_texts import build, layer, source

from demitasse import TEST
from demitasse.kernels.codegen.kernel import Kernel
from demitasse.kernels.ir.expr import load
from demitasse.kernels.ir.layout import Dims
from demitasse.kernels.ir.tensor import Tensor
from demitasse.kernels.plan.program import Program


@dataclass(frozen=True)
class Faulty(Kernel):
    source: Tensor
    fault: str
    dims = Dims(c=16, w=2)
    tasks = 1

    def emit(self, k, task, out):
        (result,) = (k.base[tensor] for tensor in out.stores)
        scratch, source = k.scratch(16), k.base[self.source]
        value = {"reads past": source + 32, "reads before": source + -16, "reads scratch": scratch}
        value = value.get(self.fault, source).load()
        targets = [result] + [result + 16] * (self.fault != "forgets")
        targets += {"writes before": [result + -16], "writes its source": [source + 16]}.get(self.fault, [])
        for target in targets:
            target.store(value)


def run(fault):
    p = builder()
    result = p.store(p.run(Faulty(stored(normal(1, 16, 1, 2)).data, fault)))
    Program(p, [result]).forward()
    return result.read()


@pytest.fixture
def _checked(monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")


@pytest.mark.usefixtures("_checked")
class TestCheckedMode:
    @pytest.mark.parametrize("fault", ["none", "reads before", "reads scratch", "forgets"])
    def test_poison_reaches_the_result(self, fault):
        assert np.isnan(run(fault)).any() == (fault != "none")

    @pytest.mark.parametrize("fault", ["writes before", "writes its source"])
    def test_stray_writes_are_named(self, fault):
        with pytest.raises(AssertionError, match="faulty wrote"):
            run(fault)

    def test_reading_past_the_end_faults(self):
        script = "import sys; sys.path.append('kernels/runtime'); import test_safety; test_safety.run('reads past')"
        ended = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True)
        assert ended.returncode in (-signal.SIGSEGV, -signal.SIGBUS)

    def test_dead_tensors_are_poisoned(self):
        p = builder()
        inner = p.store(p.run(Faulty(stored(normal(1, 16, 1, 2)).data, "none")))
        (outer,) = computed(p, p.run(Faulty(inner, "none")))
        assert np.isnan(inner.read()).all()
        assert np.isfinite(outer.read()).all()


def test_images_more_than_2_to_the_32_elements_apart():
    dims = Dims(3, 2**29, 2, 2)
    untouched = mmap.mmap(-1, 4 * int(np.prod(dims)), flags=mmap.MAP_PRIVATE | 0x4000 * (sys.platform == "linux"))
    whole, x = Tensor(dims, memory=np.frombuffer(untouched, np.float32)), normal(3, 1, 2, 2, 16)
    first, last = whole.channels(0, 16), whole.channels(dims.c - 16, 16)
    first.buffer[...], p = x, builder()
    p.write({last: load(first) * 2})
    Program(p).forward()
    np.testing.assert_array_equal(whole.memory[-64:], x[2].ravel() * 2)


@pytest.mark.skipif(not os.environ.get("DEMITASSE_TEST_LONG"), reason="needs 10 GiB")
@pytest.mark.parametrize("shape", [(33, 1, 2048, 2048), (1, 1, 11600, 11600)])
def test_a_blob_of_more_than_2_to_the_31_elements(shape):
    ones = 'kernel_size: 1 bias_term: false weight_filler { type: "constant" value: 1 }'
    net = build(
        source("x", *shape),
        layer("Convolution", "wide", "x", f"convolution_param {{ num_output: 16 {ones} }}"),
        layer("Pooling", "y", "wide", "pooling_param { pool: MAX kernel_size: 8 stride: 8 }"),
        phase=TEST,
        keep=[],
    )
    assert net.blobs["wide"].count > 2**31
    x = np.random.default_rng(0).random(shape, np.float32)
    wanted = x.reshape(shape[0], 1, shape[2] // 8, 8, -1, 8).max((3, 5))
    assert (net.forward(x=x)["y"] == wanted).all()
