"""Arenas, sharing, and weights files."""

import numpy as np
import pytest
from net_texts import CLASSIFIER, build, layer, linear, source

from demitasse import TEST, DemitasseError, Net
from demitasse.proto import array_to_blob, write_binary
from demitasse.proto import caffe_pb2 as pb

X = source("x", 2, 3)
SHARED = 'param { name: "w" }'

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def write_weights(**layers):
    nodes = [pb.NodeParameter(name=name, blobs=blobs) for name, blobs in layers.items()]
    write_binary("w.caffemodel", pb.NetParameter(layer=nodes))
    return "w.caffemodel"


def ones(*shapes):
    return [array_to_blob(np.ones(shape)) for shape in shapes]


def test_parameters_lie_in_order_on_aligned_offsets():
    net = build(*CLASSIFIER)
    blobs = net.parameters.blobs
    assert blobs == [blob for each in net.params.values() for blob in each]
    assert [blob.offset for blob in blobs] == [0, 512, 768, 1024, 1280, 1536, 2048]
    assert [blob.lr_mult for blob in blobs] == [1, 1, 0, 0, 0, 1, 1]
    assert np.count_nonzero(net.parameters.values) == 5 * 27 + 3 * 20
    assert net.layer_dict["fc"].blobs == net.params["fc"]
    with pytest.raises(DemitasseError, match="cannot reshape"):
        blobs[0].reshape(1)


def test_the_seed_fixes_the_weights():
    first, same, other = (build(*CLASSIFIER, seed=seed).parameters.values for seed in (1, 1, 2))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_the_version_advances_only_when_values_may_have_changed(engine):
    net = build(X, linear("a", "x"))
    versions = [net.parameters.version]

    def advanced():
        net.forward()
        versions.append(net.parameters.version)
        return versions[-1] > versions[-2]

    assert not advanced()
    net.params["a"][0].data[...] = 1
    assert advanced()
    assert not advanced()
    net.copy_from(write_weights(a=ones((3, 3), (3,))))
    assert advanced()
    with net.parameters.updating():
        pass
    assert advanced()


def test_work_on_the_arena_meets_held_arrays():
    net = build(X, linear("a", "x"))
    held = net.params["a"][0].data
    held[...] = 1
    with net.parameters.updating():
        net.parameters.values *= 3
    assert (held == 3).all()


def test_a_shared_parameter_sums_its_gradients(engine):
    net = build(X, linear("a", "x", settings=SHARED), linear("b", "a", settings=f"{SHARED} loss_weight: 1"))
    assert net.params["a"][0] is net.params["b"][0]
    net.params["a"][0].data[...] = np.eye(3)
    net.forward(x=np.ones((2, 3)))
    for _ in range(2):
        net.run_backward(accumulate=False)
        assert (net.params["a"][0].diff == 4).all()


def test_layers_may_share_a_parameter_that_they_would_store_differently(engine):
    transposed = f"inner_product_param {{ num_output: 3 transpose: true }} {SHARED} loss_weight: 1"
    net = build(X, linear("a", "x", 5, SHARED), layer("InnerProduct", "b", "a", transposed))
    weights, x = net.params["a"][0].data.copy(), np.arange(6).reshape(2, 3)
    np.testing.assert_allclose(net.forward(x=x)["b"], x @ weights.T @ weights, atol=1e-4)
    net.backward()
    expected = weights @ (x.T @ np.ones((2, 3)) + np.ones((3, 2)) @ x)
    np.testing.assert_allclose(net.params["a"][0].diff, expected, atol=1e-4)


def test_permissive_sharing_survives_a_save():
    lines = X, linear("a", "x", 6, SHARED), linear("b", "a", 3, 'param { name: "w" share_mode: PERMISSIVE lr_mult: 2 }')
    net = build(*lines)
    assert net.params["a"][0].lr_mult == 2
    net.save("w.caffemodel")
    assert np.array_equal(build(*lines, seed=2, weights="w.caffemodel").parameters.values, net.parameters.values)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (linear("b", "a", 4, SHARED), 'cannot share the parameter "w"'),
        (linear("b", "a", 3, 'param { name: "w" lr_mult: 2 }'), "another lr_mult"),
        (layer("Scale", "a", "a"), "another layer with parameters has this name"),
    ],
)
def test_sharing_is_checked(second, message):
    with pytest.raises(DemitasseError, match=message):
        build(X, linear("a", "x", settings='param { name: "w" lr_mult: 1 }'), second)


def test_a_test_net_follows_the_training_net(engine):
    lines = X, layer("BatchNorm", "norm", "x"), layer("Scale", "own", "norm", "include { phase: TEST }")
    train = build(*lines)
    test = build(*lines, phase=TEST, share=train)
    assert test.params["norm"] == train.params["norm"]
    assert test.parameters.blobs == test.params["own"]
    test.forward(x=np.full((2, 3), 5))
    train.forward(x=[[0, 0, 0], [4, 4, 4]])
    np.testing.assert_allclose(test.forward()["own"], 3 / 8**0.5, rtol=1e-5)
    with pytest.raises(DemitasseError, match="cannot share"):
        build(source("x", 2, 4), *lines[1:], phase=TEST, share=train)


def test_weights_round_trip(engine, tmp_path):
    net = build(*CLASSIFIER)
    net.forward(x=np.arange(96).reshape(2, 3, 4, 4))
    net.save("w.caffemodel")
    (tmp_path / "net.prototxt").write_text("\n".join(CLASSIFIER))
    for other in Net("net.prototxt", TEST, weights="w.caffemodel"), Net("net.prototxt", "w.caffemodel", TEST):
        assert np.array_equal(other.parameters.values, net.parameters.values)


def test_old_four_axis_shapes_load():
    old = [pb.BlobProto(num=1, channels=1, height=rows, width=3, data=range(rows * 3)) for rows in (3, 1)]
    net = build(X, linear("a", "x"), weights=write_weights(a=old))
    assert np.array_equal(net.params["a"][0].data, np.arange(9).reshape(3, 3))


def test_blobs_in_the_description_are_the_initial_values():
    net = build(X, layer("Scale", "a", "x", "blobs { shape { dim: 3 } data: [1, 2, 3] }"))
    assert net.params["a"][0].data.tolist() == [1, 2, 3]


def test_a_partial_match_lists_what_was_left(caplog):
    lines = X, linear("a", "x"), linear("b", "a")
    net = build(*lines, weights=write_weights(a=ones((3, 3), (3,)), other=ones((1,))))
    report = 'loaded 1 of 2 layers ("a"); skipped "other", which the net lacks; no weights for "b", left as initialised'
    assert caplog.messages == [f"w.caffemodel: {report}"]
    assert np.array_equal(net.params["b"][0].data, build(*lines).params["b"][0].data)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"FC": ones((3, 3), (3,))}, r'(?s)match no layer.*"FC".*"a", "fc".*rename "fc" to "FC"'),
        ({"a": []}, "match no layer"),
        ({"a": ones((3, 3), (3,)), "fc": ones((3, 4), (3,))}, 'layer "fc" do not fit'),
        ({"a": ones((3, 3), (3,)), "fc": ones((3, 3))}, 'layer "fc" do not fit'),
    ],
)
def test_a_refused_load_changes_nothing(layers, message):
    net = build(X, linear("a", "x"), linear("fc", "a"))
    before = net.parameters.values.copy()
    with pytest.raises(DemitasseError, match=message):
        net.copy_from(write_weights(**layers))
    assert np.array_equal(net.parameters.values, before)
