"""Element-wise operators share one kernel, and none runs on NumPy."""

import numpy as np
import pytest
from net_texts import build, layer, source

SHAPE = 2, 18, 3, 2
CHAIN = (
    layer("Mul", "a", "x u"),
    layer("ReLU6", "b", "a"),
    layer("Const", "three", settings="const_param { value: 3 }"),
    layer("Div", "c", "b three"),
    layer("HSigmoid", "d", "c"),
    layer("Cast", "e", "d", 'cast_param { dst_type: "bfloat16" }'),
    layer("Cast", "f", "e", 'cast_param { dst_type: "float32" }'),
    layer("Power", "g", "f", "power_param { scale: 2 shift: 1 }"),
    layer("Power", "y", "g", "power_param { power: 2 }"),
)
DROPOUT = (layer("GkDropOut", "drop", "x u", "gk_dropout_param { keep_prob: 0.5 }", tops="y mask"),)


@pytest.mark.parametrize(("lines", "keep"), [(CHAIN, []), (DROPOUT, []), (DROPOUT, None)])
def test_one_kernel_in_each_pass(lines, keep):
    net = build("force_backward: true", source("x", *SHAPE), source("u", *SHAPE), *lines, keep=keep, engine="kernels")
    net.forward(x=np.ones(SHAPE))
    program = net.engine.program
    assert [op.kernel.title for op in (*program.forward.ops, *program.backward.ops)] == ["elementwise"] * 2
