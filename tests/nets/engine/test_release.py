"""A dropped net gives its memory back at once."""

import gc

import pytest

import demitasse
from demitasse.kernels.ir.tensor import Tensor
from demitasse.layers.mirror import Mirror
from demitasse.nets.graph.steps import Step

FIRST_LAYER = """
layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [2, 3, 64, 64] } } }
layer { name: "a" type: "Convolution" bottom: "x" top: "a"
        convolution_param { num_output: 32 kernel_size: 11 stride: 4 } }
layer { name: "most" type: "ArgMax" bottom: "a" top: "most" }
layer { name: "loss" type: "Reduction" bottom: "a" top: "loss" loss_weight: 1 }
"""


@pytest.mark.parametrize("engine", ["kernels", "reference"])
@pytest.mark.parametrize("source", ["lenet", FIRST_LAYER], ids=["lenet", "first layer"])
def test_nothing_that_holds_memory_waits_for_the_cycle_collector(source, engine):
    def holders():
        return sum(type(each) in (Tensor, Mirror, Step) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = holders()
        net = demitasse.Net(source, demitasse.TRAIN, engine=engine)
        net.forward()
        net.backward()
        assert all(blobs[0].data.size for blobs in net.params.values())
        assert holders() > before
        del net
        assert holders() <= before
    finally:
        gc.enable()
