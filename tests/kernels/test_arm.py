"""A short round on a real or emulated 64-bit Arm processor, which `.ci/arm` provides."""

import numpy as np
import pytest
from convolution_cases import Case
from kernel_checks import builder, computed, stored
from net_texts import layer, source

import demitasse
from demitasse.kernels.codegen.target import ARM, HOST, current
from demitasse.kernels.ops.convolution.plans import Algorithm
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.skipif(HOST != ARM, reason="needs 64-bit Arm")


def test_the_target_is_neon():
    assert current().has("neon")


@pytest.mark.parametrize(
    ("case", "algorithm"),
    [
        (Case((2, 19, 5, 7), 20, (3, 2), (1, 2), (1, 0)), Algorithm.DIRECT),
        (Case((1, 17, 6, 5), 16, (3, 3), pad=(1, 1)), Algorithm.WINOGRAD),
        (Case((2, 24, 5, 6), 24, (3, 3), groups=6), Algorithm.DIRECT),
    ],
)
def test_convolution(case, algorithm):
    case.check(builder(), algorithm, tolerance=3e-5)


def test_denormal_numbers_are_flushed_inside_kernels_alone():
    tiny = np.full((1, 16, 1, 1), 1e-30, np.float32)
    assert not computed(builder(), stored(tiny) * 1e-10)[0].read().any()
    assert (tiny * np.float32(1e-10)).all()


def test_training_steps_agree_with_the_reference_engine(in_tmp_path):
    fillers = 'weight_filler { type: "msra" }'
    lines = [
        source("x", 4, 3, 6, 6),
        source("label", 4),
        layer("Convolution", "a", "x", f"convolution_param {{ num_output: 8 kernel_size: 3 {fillers} }}"),
        layer("BatchNorm", "b", "a"),
        layer("ReLU", "c", "b"),
        layer("InnerProduct", "d", "c", f"inner_product_param {{ num_output: 4 {fillers} }}"),
        layer("SoftmaxWithLoss", "loss", "d label"),
    ]
    with open("net.prototxt", "w") as file:
        file.write("\n".join(lines))
    settings = pb.SolverParameter(net="net.prototxt", base_lr=0.02, lr_policy="fixed", momentum=0.9, random_seed=1)
    losses = {}
    for engine in ("kernels", "reference"):
        solver, losses[engine] = demitasse.get_solver(settings, engine=engine), []
        solver.net.blobs["x"].data[...] = np.random.default_rng(0).normal(size=(4, 3, 6, 6))
        solver.net.blobs["label"].data[...] = range(4)
        for _ in range(4):
            solver.step(1)
            losses[engine].append(float(solver.net.blobs["loss"].data))
    np.testing.assert_allclose(losses["kernels"], losses["reference"], rtol=1e-4)
    assert losses["kernels"][-1] < losses["kernels"][0] / 2
