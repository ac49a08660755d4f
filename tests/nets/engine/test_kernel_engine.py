"""What the kernel engine fuses, keeps and repeats."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from net_texts import build, layer, linear, source

import demitasse
from demitasse import TEST, TRAIN, DemitasseError
from demitasse.kernels.codegen.kernel import Call
from demitasse.nets.inspect.inputs import fill_inputs
from demitasse.nets.inspect.profile import profile
from demitasse.proto import read_net
from demitasse.tools.benchmark.workload import timing_solver


def convolution(name, bottom, outputs=32, settings="", outside=""):
    filler = 'weight_filler { type: "msra" } bias_filler { type: "gaussian" }'
    block = f"convolution_param {{ num_output: {outputs} kernel_size: 3 pad: 1 {filler} {settings} }}"
    return layer("Convolution", name, bottom, f"{block} {outside}")


def normalised(name):
    scale = 'scale_param { bias_term: true filler { type: "gaussian" } bias_filler { type: "gaussian" } }'
    return layer("BatchNorm", f"{name}_norm", name, tops=name), layer("Scale", f"{name}_scale", name, scale, tops=name)


def classifier(*lines, top, size=12, **options):
    ending = layer("Pooling", "mean", top, "pooling_param { pool: AVE global_pooling: true }"), linear("fc", "mean")
    lines = (
        source("x", 4, 32, size, size),
        source("label", 4),
        *lines,
        *ending,
        layer("SoftmaxWithLoss", "loss", "fc label"),
    )
    net = build(*lines, **{"keep": [], "engine": "kernels", **options})
    fill_inputs(net)
    return net


RESIDUAL = (
    convolution("a", "x"),
    *normalised("a"),
    layer("ReLU", "a_relu", "a", tops="a"),
    convolution("b", "a"),
    *normalised("b"),
    layer("Eltwise", "sum", "b x"),
    layer("ReLU", "relu", "sum", tops="sum"),
    convolution("c", "sum"),
)


def large_calls(net, which):
    """The kind and first owner of each call that makes an activation or its gradient."""
    program = net.engine.program
    calls = [op for op in getattr(program, which).ops if isinstance(op, Call) and op.kernel.dims[::2] == (4, 12)]
    return [
        ("pass" if op.kernel.title == "elementwise" else "product", program.owners[op][0].node.name) for op in calls
    ]


def test_a_residual_block_makes_one_extra_memory_pass_each_way():
    net = classifier(*RESIDUAL, top="c")
    assert large_calls(net, "forward") == [("product", "a"), ("product", "b"), ("pass", "relu"), ("product", "c")]
    assert large_calls(net, "backward") == [("pass", "c"), ("product", "c"), ("product", "b")]  # none for the input
    kernels = {each.name: each.forward_kernels for each in profile(net, 1)}
    assert any(text.endswith("+ a_norm + a_scale + a_relu + b_norm") for text in kernels["b"])
    assert kernels["a_relu"] == ["in b"]


def test_frozen_layers_cost_no_backward_work():
    frozen = "param { lr_mult: 0 } param { lr_mult: 0 }"
    net = classifier(convolution("a", "x", outside=frozen), convolution("b", "a"), top="b")
    work = {each.name: each.backward_kernels for each in profile(net, 1)}
    assert not work["a"]
    assert [text for text in work["b"] if "weight gradient" in text]
    assert ("product", "b") not in large_calls(net, "backward")


def test_concat_and_split_copy_nothing():
    net = classifier(convolution("a", "x"), convolution("b", "x", 20), layer("Concat", "both", "a b"), top="both")
    assert large_calls(net, "forward") == [("product", "a"), ("product", "b")]


def test_batch_norm_folds_into_weights_that_follow_every_change():
    nets = [classifier(*RESIDUAL, top="c", phase=TEST, engine=engine) for engine in ("kernels", "reference")]
    for variance in (2, 50):
        for net in nets:
            for name in ("a_norm", "b_norm"):
                for blob, value in zip(net.params[name], (0.3, variance, 1.5), strict=True):
                    blob.data[...] = value
        np.testing.assert_allclose(*(net.forward()["loss"] for net in nets), rtol=1e-5)
    kernels = {each.name: each.forward_kernels for each in profile(nets[0], 1)}
    assert kernels["b_norm"] == kernels["b_scale"] == ["folded into b"]
    assert large_calls(nets[0], "forward") == [("product", name) for name in "abc"]


def test_a_second_backward_pass_gives_the_same_and_counts_the_batch_once():
    net = classifier(*RESIDUAL, top="c")
    net.forward()
    net.backward()
    once = net.params["a"][0].diff.copy()
    net.backward()
    np.testing.assert_array_equal(net.params["a"][0].diff, 2 * once)
    assert net.params["a_norm"][2].data == 1


def test_forward_only_memory_does_not_grow_with_depth(monkeypatch):
    monkeypatch.setenv("DEMITASSE_TARGET", "avx2")  # AMX would keep a packed copy of each layer's weights.

    def arena(depth):
        lines = [convolution(f"c{i + 1}", f"c{i}" if i else "x", settings="algotype: DIRECT") for i in range(depth)]
        return classifier(*lines, top=f"c{depth}", phase=TEST).engine.program.arena.nbytes

    assert arena(12) == arena(3) < 2.2 * 4 * 32 * 12 * 12 * 4


def test_a_step_allocates_no_arrays():
    solver = timing_solver(read_net(Path(demitasse.__file__).parent / "nets/bench/lenet.prototxt"), "kernels")
    solver.step(2)
    tracemalloc.start()
    solver.step(20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000  # a few Python objects; the input alone is 200,000 bytes


def test_a_long_chain_is_cut_into_kernels():
    lines = [layer("TanH", f"t{i}", "x", tops="x") for i in range(300)]
    nets = [
        classifier(*lines, "force_backward: true", top="x", size=2, engine=each) for each in ("kernels", "reference")
    ]
    for net in nets:
        net.forward()
    got, wanted = (net.backward()["x"] for net in nets)
    np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("phase", [TRAIN, TEST])
def test_a_layer_without_kernels_runs_on_numpy_among_them(phase):
    stochastic = layer("Pooling", "p", "a", "pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }")
    lines = convolution("a", "x"), layer("ReLU", "r", "a", tops="a"), stochastic
    nets = [classifier(*lines, top="p", size=4, phase=phase, engine=each) for each in ("kernels", "reference")]
    for net in nets:
        net.forward()
        net.backward()
    np.testing.assert_allclose(*(net.params["a"][0].diff for net in nets), atol=1e-5)
    assert [each.name for each in profile(nets[0], 1) if each.fallback] == ["p"]


@pytest.mark.parametrize(("algotype", "title"), [("DIRECT", "direct"), ("WINOGRAD", "winograd")])
def test_algotype_decides(algotype, title):
    (first, *_) = profile(classifier(convolution("a", "x", settings=f"algotype: {algotype}"), top="a"), 1)
    assert any(kernel.startswith(title) for kernel in first.forward_kernels)


def test_winograd_is_refused_where_it_cannot_work():
    with pytest.raises(DemitasseError, match=r"net.prototxt:3.*Winograd"):
        classifier(convolution("a", "x", settings="algotype: WINOGRAD stride: 2"), top="a")


def test_bfloat16_precision_narrows_the_storage_but_not_the_arrays():
    narrow, wide = (classifier(*RESIDUAL, top="c", keep=["sum"], precision=each) for each in ("bf16", "fp32"))
    for net in (narrow, wide):
        net.forward()
        net.backward()
    blob = narrow.blobs["sum"]
    assert (blob.buffer.itemsize, blob.data.dtype) == (2, np.float32)
    # Several roundings to eight bits, of values up to about ten.
    np.testing.assert_allclose(blob.data, wide.blobs["sum"].data, atol=0.2)
    assert np.corrcoef(narrow.parameters.gradients, wide.parameters.gradients)[0, 1] > 0.99


def separable_pair(channels, first, *more):
    filler = 'weight_filler { type: "msra" } bias_filler { type: "gaussian" }'
    return (
        layer("Convolution", "a", "x", f"convolution_param {{ num_output: {channels} {first} {filler} }}"),
        layer("ReLU", "relu", "a", tops="a"),
        layer("Convolution", "b", "a", f"convolution_param {{ num_output: {channels} kernel_size: 1 {filler} }}"),
        *more,
    )


def titles(net):
    return [op.kernel.title for op in net.engine.program.forward.ops]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("shape", "first", "target"),
    [
        ((9, 24, 9, 7), "group: 24 kernel_size: 3 pad: 1", "avx2"),
        ((1, 40, 61, 43), "group: 40 kernel_h: 5 kernel_w: 3 stride: 2 pad: 1", "avx512"),
        ((37, 32, 5, 4), "group: 8 kernel_size: 3 dilation: 2 pad: 2", "generic"),
    ],
)
def test_a_separable_pair_is_one_kernel_with_the_same_results(shape, first, target, precision, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    monkeypatch.setenv("DEMITASSE_TARGET", target)
    monkeypatch.setenv("DEMITASSE_THREADS", "1")
    lines = source("x", *shape), *separable_pair(shape[1], first)
    joined, apart = (build(*lines, phase=TEST, keep=keep, precision=precision) for keep in ([], ["a"]))
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    np.testing.assert_array_equal(joined.forward(x=x)["b"], apart.forward(x=x)["b"])
    assert (titles(joined), titles(apart)) == (["separable"], ["lanewise", "direct"])


def test_a_separable_pair_stays_apart_if_another_layer_reads_between_them():
    pair = separable_pair(32, "group: 32 kernel_size: 3", layer("Eltwise", "sum", "a b"))
    assert titles(build(source("x", 16, 32, 9, 9), *pair, phase=TEST, keep=[])) == ["lanewise", "direct"]
