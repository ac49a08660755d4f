"""Spellings of forks that are accepted, and what is said about those that are not."""

import pytest

from demitasse import DemitasseError
from demitasse.layers import registry  # noqa: F401 (it tells the parser the types)
from demitasse.proto import parse_net, parse_solver, read_net

RELU = 'node {{ name: "r" type: "ReLU" bottom: "a" top: "b" {} }}\n'


def refusal(text, parse=parse_net):
    with pytest.raises(DemitasseError) as error:
        parse(text)
    return str(error.value)


@pytest.mark.parametrize("engine", ["MKL", "MKL2017", "MKLDNN", "BLAS", '"MKLDNN"', "CUDNN"])
@pytest.mark.parametrize("block", ["convolution_param", "softmax_param", "tanh_param", "scale_param"])
def test_any_block_may_name_any_forks_engine(engine, block):
    (layer,) = parse_net(f'layer {{ name: "a" engine: {engine} {block} {{ engine: {engine} }} }}').layer
    assert layer.HasField(block)


def test_a_nested_node_has_no_effect():
    (layer,) = parse_net(RELU.format('node { name: "inner" type: "Any" node { } }')).layer
    assert (layer.name, layer.type) == ("r", "ReLU")


def test_a_missing_brace_is_no_nested_node():
    assert ':1: this "node" block is never closed' in refusal(RELU.format("").replace("}", "") + RELU.format("") * 2)


def test_pooling_takes_a_size_for_each_axis():
    (layer,) = parse_net(
        "layer { pooling_param { kernel_size: [2, 3, 3] stride: 1 stride: 2 stride: 2 pad: 1 } }"
    ).layer
    settings = layer.pooling_param
    assert (settings.kernel_shape.dim, settings.stride_shape.dim, settings.pad) == ([2, 3, 3], [1, 2, 2], 1)
    assert not settings.HasField("kernel_size")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("layer { dropout_param { dropout_ratio: [0.1, 0.2] } }", "takes one value, not a list"),
        ('layer { name: "a" name: "b" }', "takes one value, not two"),
        ("layer { blobs_lr: 1 }", "param { lr_mult: ... }"),
        ("layer { weight_decay: 1 }", "param { decay_mult: ... }"),
        ('layer { param: "w" }', 'param { name: "w" }'),
        ("layer { lr_mult: 1 }", "belongs inside param"),
        ("layer { dropout_ratio: 0.5 }", "belongs inside dropout_param"),
        ('layer { relu_param { top: "a" } }', "belongs outside"),
        ('layers { type: "ReLU" }', "write layer, not layers"),
        ("layers { param { lr_mult: 1 } }", "write layer, not layers"),
    ],
)
def test_the_true_cause_is_named(text, said):
    assert said in (message := refusal(text))
    assert "fork" not in message


def test_unknown_types_are_listed_with_unknown_fields():
    net = 'layer { type: "Shimmer" shimmer_param { } }\nlayer { type: "Relu" }\nlayer { type: "Pooling" }'
    for message in (refusal(net), refusal(f"base_lr: 1 net_param {{ {net} }}", parse_solver)):
        assert "3 unknown names" in message
        assert all(name in message for name in ('"Shimmer"', '"shimmer_param"', 'did you mean "ReLU"'))


def test_unknown_types_of_nodes_are_listed_together():
    message = refusal('node { type: "Shimmer" }\nnode { type: "Quirk" }')
    assert all(name in message for name in ('line 1: "Shimmer"', 'line 2: "Quirk"'))


def test_a_sign_may_stand_apart():
    assert parse_net("layer { power_param { shift: - 1.5f } }").layer[0].power_param.shift == -1.5


def test_utf_16_without_its_mark_is_not_called_binary(tmp_path):
    (tmp_path / "net").write_bytes(RELU.format("").encode("utf-16-le"))
    assert "UTF-16 without" in refusal(tmp_path / "net", read_net)
