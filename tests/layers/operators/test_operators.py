"""Each operator, in each type that it declares and on both engines, against NumPy."""

import re

import numpy as np
import pytest
from layer_checks import check_gradients
from net_texts import ENGINES, build, layer, source
from typed_nets import typed

from demitasse import DemitasseError
from demitasse.layers.dtypes import DType
from demitasse.layers.registry import layer_types

IMAGE = (2, 18, 3, 2)


def case(kind, settings, expected, *shapes):
    return pytest.param(kind, settings, expected, shapes or (IMAGE,), id=f"{kind} {settings} {shapes}")


def reduction(kind, axes, keep, shape=IMAGE):
    function = {"Sum": np.sum, "Mean": np.mean}[kind]
    settings = f"reduce_{kind.lower()}_param {{ axis: {axes} keep_dims: {keep} }}"
    return case(f"Reduce{kind}", settings, lambda x: function(x, tuple(axes) or None, keepdims=keep), shape)


def tile(multiples, shape):
    return case("Tile", f"tile_param {{ multiples: {multiples} }}", lambda x: np.tile(x, multiples), shape)


def spread(shape):
    settings = f"simple_mean_grad_param {{ input_shape: {list(IMAGE)} }}"
    return case("SimpleMeanGrad", settings, lambda dy: np.ones(IMAGE) * dy.reshape(2, 18, 1, 1) / 6, shape)


ONE_OF_EACH = [
    case("Mul", "", np.multiply, IMAGE, (18, 1, 1)),
    case("LessEqual", "", np.less_equal, IMAGE, ()),
    case("LogicalAnd", "", np.logical_and, IMAGE, (2, 1, 3, 2)),
    case("HSigmoid", "", lambda x: np.clip(x + 3, 0, 6) / 6),
    case("ReLU6", "", lambda x: np.clip(x, 0, 6)),
    case("ReLU6Grad", "", lambda dy, x: dy * ((x > 0) & (x < 6)), IMAGE, IMAGE),
    case("Squeeze", "squeeze_param { axis: [1, -1] }", lambda x: x[:, 0, :, :, 0], (2, 1, 1, 3, 1)),
    case("SqueezeGrad", "squeeze_grad_param { x_shape: [2, 1, 3] }", lambda x: x[:, None], (2, 3)),
    case("SimpleMean", "", lambda x: x.mean((2, 3), keepdims=True)),
    spread((2, 18, 1, 1)),
    tile([2, 1, 3], (2, 3, 2)),
    reduction("Sum", [1], False),
    reduction("Mean", [0, 2, 3], True),
]
OTHER_SHAPES = [
    case("Mul", "", np.multiply, (2, 18, 1, 1), (1, 1, 3, 2)),
    case("Mul", "", np.multiply, (2, 1, 3, 1), (5, 1, 2)),
    case("Mul", "", np.multiply, (), (3, 17)),
    case("Mul", "", np.multiply, (), ()),
    case("Mul", "", np.multiply, (2, 3, 2, 1, 2), (3,) + (1,) * 5),
    case("Squeeze", "", np.squeeze, (1, 3, 1, 2)),
    case("Squeeze", "", np.squeeze, ()),
    spread((2, 18)),
    case("Tile", "tile_param { tiles: 2 }", lambda x: np.tile(x, (1, 2, 1, 1))),
    tile([3, 2], (2, 18, 1, 1)),
    tile([2, 1, 2], (3,)),
    reduction("Sum", [], False),
    reduction("Sum", [0], True),
    reduction("Sum", [1, -1], False),
    reduction("Mean", [2], False, (2, 3, 4)),
    reduction("Mean", [], False, ()),
]


def draw(random, shape, dtype):
    """Quarters from -8 to 8 include every kink, and all float types hold them exactly."""
    quarters = random.integers(-32, 33, shape)
    return np.asarray(quarters > 0 if dtype is DType.BOOL else quarters / 4).astype(dtype.numpy)


def compare(kind, settings, expected, shapes, dtype, result):
    names, random = "ab"[: len(shapes)], np.random.default_rng(0)
    inputs = {name: draw(random, shape, dtype) for name, shape in zip(names, shapes, strict=True)}
    wanted = np.asarray(expected(*(x.astype(np.float64) for x in inputs.values())))
    dy, gradients = np.asarray(random.normal(size=wanted.shape), np.float32), []
    lines = [typed(name, x.shape, dtype) for name, x in inputs.items()]
    for engine in ENGINES:
        net = build("force_backward: true", *lines, layer(kind, "y", " ".join(names), settings), engine=engine)
        net.always_compiles = True
        y = net.forward(**inputs)["y"]
        assert (y.shape, y.dtype) == (wanted.shape, result.numpy)
        one_rounding = {DType.FLOAT16: 2**-11, DType.BFLOAT16: 2**-8}.get(result, 0)
        np.testing.assert_allclose(y.astype(np.float64), wanted, rtol=one_rounding + 1e-6, atol=1e-6)
        if result.is_float:
            gradients.append({name: diff.copy() for name, diff in net.backward(y=dy).items()})
    for name in gradients[0] if gradients else ():
        np.testing.assert_allclose(gradients[1][name], gradients[0][name], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("kind", "settings", "expected", "shapes"), ONE_OF_EACH)
def test_each_declared_type(kind, settings, expected, shapes):
    for signature in layer_types()[kind].signatures:
        ((dtype,),), (result,) = signature
        compare(kind, settings, expected, shapes, dtype, result)


@pytest.mark.parametrize(("kind", "settings", "expected", "shapes"), OTHER_SHAPES)
def test_other_shapes(kind, settings, expected, shapes):
    compare(kind, settings, expected, shapes, DType.FLOAT32, DType.FLOAT32)


@pytest.mark.parametrize(("kind", "settings", "expected", "shapes"), ONE_OF_EACH + OTHER_SHAPES)
def test_gradients(kind, settings, expected, shapes):
    random = np.random.default_rng(1)
    check_gradients(kind, settings, [random.uniform(-8, 8, shape) for shape in shapes])


@pytest.mark.parametrize(
    ("kind", "bottoms", "settings", "message"),
    [
        ("Cast", "x", "", "cast_param.dst_type is missing"),
        ("Cast", "x", 'cast_param { dst_type: "flaot16" }', 'did you mean "float16"'),
        ("Cast", "x", 'cast_param { dst_type: "bool" } dtype: "float16"', "dtype and dst_type differ"),
        ("SqueezeGrad", "x", "", "squeeze_grad_param.x_shape is missing"),
        ("SqueezeGrad", "x", "squeeze_grad_param { x_shape: [3, 2] }", "dy does not fit x_shape"),
        ("SimpleMeanGrad", "x", "", "simple_mean_grad_param.input_shape is missing"),
        ("SimpleMeanGrad", "x", "simple_mean_grad_param { input_shape: [2, 3] }", "(N, C, H, W)"),
        ("SimpleMeanGrad", "x", "simple_mean_grad_param { input_shape: [2, 4, 1, 1] }", "dy does not fit"),
        ("SimpleMean", "x", "", "wrong number of axes"),
        ("Squeeze", "x", "squeeze_param { axis: 1 }", "cannot squeeze axis 1"),
        ("Tile", "x", "", "tile_param.multiples is missing"),
        ("Tile", "x", "tile_param { multiples: 2 tiles: 2 }", "keep one of the two forms"),
        ("Tile", "x", "tile_param { multiples: 0 }", "at least 1"),
        ("ReduceSum", "x", "reduce_sum_param { axis: [1, -1] }", "an axis is given twice"),
        ("ReduceMean", "x", "reduce_mean_param { axis: 2 }", "there is no axis 2"),
        ("Mul", "x v", "", "the bottoms do not broadcast"),
        ("Mul", "x n", "", "(float32, float32) -> float32; (float16, float16) -> float16; (bfloat16, bfloat16) ->"),
        ("LogicalAnd", "x x", "", '"x" is float32, "x" is float32\n  expected: (bool, bool) -> bool'),
        ("ReLU", "n", "", "(float32|float16|bfloat16) -> float32"),
        ("ReLU", "x", 'dtype: "int32"', "one of float32, float16, bfloat16"),
        ("LessEqual", "x x", 'dtype: "float16"', "dtype cannot change a top of bool"),
        ("Const", "", "", "const_param.value is missing"),
        ("Const", "", "const_param { value: [1, 2] shape { dim: 3 } }", "wrong number of values"),
        ("Const", "", 'const_param { value: 1.5 } dtype: "int32"', "a value is no int32"),
        ("Uniform", "", "uniform_param { shape { dim: 0 } }", "the top is empty"),
        ("Uniform", "", 'dtype: "bool"', "one of float32, float16, bfloat16"),
        ("Uniform", "x", "uniform_param { shape { dim: 2 } }", "a shape and a bottom are both given"),
    ],
)
def test_mistakes_are_refused_when_the_net_is_built(kind, bottoms, settings, message):
    inputs = source("x", 2, 3), source("v", 2), typed("n", (2, 3), "int32")
    with pytest.raises(DemitasseError, match=re.escape(message)) as caught:
        build(*inputs, layer(kind, "y", bottoms, settings))
    assert str(caught.value).startswith(f'net.prototxt:4: layer "y" ({kind})')
