"""Functions, broadcasting, reductions and indexing: both engines against NumPy, gradients, and refusals."""

import re

import numpy as np
import pytest
from layer_checks import check_gradients
from net_texts import ENGINES, build, layer
from operator_checks import assert_engines_give, both_passes, one_layer
from scipy.special import erf, ndtr

from demitasse import DemitasseError

RANDOM = np.random.default_rng(0)
X, ROW, TOKENS = (RANDOM.normal(0, 2, shape).astype(np.float32) for shape in ((2, 18, 4, 6), (18, 1, 6), (3, 5, 17)))
WHOLE = RANDOM.integers(-(2**29), 2**29, (3, 5, 17))
"""Too long for float32."""
MASK = RANDOM.random((5, 17)) < 0.5
EDGES = np.float32([-np.inf, -2, -1, -0.5, 0, 0.5, 1, 2, 3, np.inf, np.nan])


def case(kind, settings, expected, *arrays):
    block = re.sub("(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    arrays = [np.asarray(x) for x in arrays or [X]]
    name = f"{kind} {settings} {[(x.dtype.kind, x.shape) for x in arrays]}"
    return pytest.param(kind, settings and f"{block}_param {{ {settings} }}", expected, arrays, id=name)


def gather(axis, x, indices):
    return case("Gather", f"axis: {axis}", lambda x, i: x.take(i.astype(int), axis), x, indices)


def gather_elements(axis, x, shape):
    part = tuple(slice(None if each == axis else extent) for each, extent in enumerate(shape))
    indices = RANDOM.integers(-x.shape[axis], x.shape[axis], shape)
    return case("GatherElements", f"axis: {axis}", lambda x, i: np.take_along_axis(x[part], i, axis), x, indices)


def pad(settings, x, margins, mode="constant", **options):
    return case("Pad", f"{settings} mode: {mode.upper()}", lambda x: np.pad(x, margins, mode, **options), x)


DIFFERENTIABLE = [
    case("GELU", "", lambda x: x * ndtr(x)),
    case("GELU", "approximate: TANH", lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2),
    case("Mish", "", lambda x: x * np.tanh(np.logaddexp(0, x))),
    case("Erf", "", erf),
    case("Sin", "", np.sin),
    case("Cos", "", np.cos),
    case("Floor", "", np.floor),
    case("Ceil", "", np.ceil),
    case("Add", "", np.add, X, ROW),
    case("Sub", "", np.subtract, X[0, 0, 0, 0], X),
    case("Pow", "", np.power, np.abs(X) + 0.5, ROW),
    case("Maximum", "", np.maximum, X, ROW),
    case("Minimum", "", np.minimum, ROW, X),
    case("Where", "", np.where, MASK, TOKENS, TOKENS[:, :1, :1] + 1),
    case("ReduceMax", "axis: [2, 3] keep_dims: true", lambda x: x.max((2, 3), keepdims=True)),
    case("ReduceMax", "", np.max, TOKENS),
    case("ReduceMin", "axis: [-1, 1]", lambda x: x.min((1, 3))),
    case("CumSum", "axis: 2", lambda x: x.cumsum(2)),
    case("CumSum", "axis: 0 exclusive: true reverse: true", lambda x: x[::-1].cumsum(0)[::-1] - x, TOKENS),
    gather(0, TOKENS, [[2, -3], [2, 1]]),
    gather(1, TOKENS, -1),
    gather(-2, X, [3.0, 3.0, 0.0]),
    gather_elements(1, TOKENS, (2, 7, 16)),
    gather_elements(3, X, (2, 18, 4, 1)),
    case("StridedSlice", "axis: [2, -1] start: 1 step: 2", lambda x: x[..., 1::2, 1::2]),
    case("StridedSlice", "axis: [1, 0] start: [-2, 99] stop: [0, -99] step: [-3, -1]", lambda x: x[::-1, -2:0:-3]),
    pad("pad: [1, 0] pad_end: 2", X, [(0, 0), (0, 0), (1, 2), (0, 2)]),
    pad("axis: [0, 1, 2] pad: 1 value: -inf", TOKENS, 1, constant_values=-np.inf),
    pad("pad: 5", X, [(0, 0), (0, 0), (5, 5), (5, 5)], "reflect"),
    pad("axis: [0, 1, 2] pad: 9 pad_end: 0", TOKENS, (9, 0), "edge"),
    case("Pad", "axis: 0 pad: -1 pad_end: 3 mode: WRAP", lambda x: x[[1, 2, 1, 2, 1]], np.float32([1, 2, 3])),
]
OTHERS = [
    case("PixelShuffle", "factor: 3", lambda x: shuffled(x.reshape(2, 2, 3, 3, 4, 6))),
    case(
        "PixelShuffle",
        "factor: 3 channels_first: false",
        lambda x: shuffled(np.moveaxis(x.reshape(2, 3, 3, 2, 4, 6), 3, 1)),
    ),
    case("PixelUnshuffle", "factor: 2", lambda x: np.stack(phases(x), 2).reshape(2, 72, 2, 3)),
    case("PixelUnshuffle", "factor: 2 channels_first: false", lambda x: np.concatenate(phases(x), 1)),
    case("Add", "", np.add, WHOLE, WHOLE[:, :, :1]),
    case("Sub", "", np.subtract, WHOLE, WHOLE[0, 0]),
    case("Mul", "", np.multiply, WHOLE, 3),
    case("Maximum", "", np.maximum, WHOLE, WHOLE[0] + 1),
    case("Equal", "", np.equal, WHOLE, WHOLE + MASK),
    case("Less", "", np.less, EDGES, EDGES[:, None]),
    case("LogicalOr", "", np.logical_or, MASK, MASK[0]),
    case("LogicalNot", "", np.logical_not, MASK),
    case("Where", "", np.where, MASK, WHOLE, 7),
    case("Tile", "multiples: [1, 2, 3]", lambda x: np.tile(x, (1, 2, 3)), WHOLE),
    case("Tile", "multiples: [2, 1, 1]", lambda x: np.tile(x, (2, 1, 1)), MASK),
    case("ReduceMin", "axis: 1", lambda x: x.min(1), WHOLE % 9 + 2**30),
    case("ReduceMax", "axis: 0", lambda x: x.any(0), MASK),
    case("CumSum", "axis: -1", lambda x: x.cumsum(-1), WHOLE // 8),
    gather(1, WHOLE, [4, 0]),
    case("StridedSlice", "axis: 1 step: 2", lambda x: x[:, ::2], MASK),
    pad("pad: 1 value: 123456789", WHOLE, [(0, 0), (0, 0), (1, 1)], constant_values=123456789),
    case("Maximum", "", np.maximum, EDGES, EDGES[:, None]),
    case("Minimum", "", np.minimum, EDGES, EDGES[:, None]),
    case("ReduceMax", "axis: 1", lambda x: x.max(1), np.float32([[1, np.nan, 2], [-np.inf] * 3, [2, 1, 2]])),
]


def shuffled(x):
    """From (N, C, i, j, H, W)."""
    y = np.empty((2, 2, 12, 18))
    for i, j in np.ndindex(3, 3):
        y[..., i::3, j::3] = x[:, :, i, j]
    return y


def phases(x):
    return [x[..., i::2, j::2] for i, j in np.ndindex(2, 2)]


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")


@pytest.mark.parametrize(("kind", "settings", "expected", "arrays"), DIFFERENTIABLE + OTHERS)
def test_values(kind, settings, expected, arrays):
    assert_engines_give(expected(*arrays), kind, settings, arrays)


@pytest.mark.parametrize(("kind", "settings", "expected", "arrays"), DIFFERENTIABLE)
def test_bfloat16(kind, settings, expected, arrays):
    """Each store rounds by up to 2^-8."""
    assert_engines_give(None, kind, settings, arrays, 2**-6, floats="bfloat16", precision="bf16")


@pytest.mark.parametrize(("kind", "settings", "expected", "arrays"), DIFFERENTIABLE)
def test_gradients(kind, settings, expected, arrays):
    check_gradients(kind, settings.replace("-inf", "-3"), arrays)


@pytest.mark.parametrize(
    ("kind", "end", "function", "slope"),
    [
        ("GELU", 8, lambda x: x * ndtr(x), lambda x: ndtr(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)),
        ("Erf", 8, erf, lambda x: np.exp(-x * x) * 2 / np.sqrt(np.pi)),
        ("Sin", 1e6, np.sin, np.cos),
    ],
)
def test_kernels_approximate_functions_closely(kind, end, function, slope):
    """Within a few roundings of float32, of the value itself where that is tiny."""
    x = np.append(np.linspace(-end, end, 20001), [1e-20, 1e-4, -1e-4]).astype(np.float32)
    net, inputs = one_layer(kind, "", [x], engine="kernels")
    y, dx, x = net.forward(**inputs)["y"], net.backward(y=np.ones_like(x))["x0"], x.astype(float)
    np.testing.assert_allclose(y, function(x), rtol=1e-7, atol=5e-7)
    np.testing.assert_allclose(y[-3:], function(x[-3:]), rtol=1e-6)
    np.testing.assert_allclose(dx, slope(x), rtol=0, atol=5e-7)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("kind", "settings"), [("GELU", ""), ("GELU", "gelu_param { approximate: TANH }"), ("Mish", "")]
)
def test_activations_are_relu_far_from_zero(kind, settings, engine):
    net, inputs = one_layer(kind, settings, [np.float32([-1e30, -200, 200, 1e30, np.inf, np.nan])], engine=engine)
    np.testing.assert_allclose(net.forward(**inputs)["y"], [0, 0, 200, 1e30, np.inf, np.nan], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(net.backward(y=np.ones(6))["x0"], [0, 0, 1, 1, 1, np.nan], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
def test_pow_is_that_of_c(engine):
    a, b = EDGES[1:, None], EDGES[1:-2]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(both_passes("Pow", "", [a, b], engine=engine)[0], a**b, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "arrays", "dx"),
    [("Maximum", [[1.0, 2, 3], [2.0]], [0, 0.5, 1]), ("ReduceMin", [[1.0, 2, 1]], [0.5, 0, 0.5])],
)
def test_equal_values_share_the_gradient(kind, arrays, dx):
    net, inputs = one_layer(kind, "", arrays, engine="reference")
    assert net.backward(y=np.ones_like(net.forward(**inputs)["y"]))["x0"].tolist() == dx


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("index", [3, -4, 0.5, np.nan])
def test_a_bad_index_is_refused(index, engine):
    net, inputs = one_layer("Gather", "", [TOKENS, np.float32([0, index])], engine=engine)
    with pytest.raises(DemitasseError, match=rf'(?s)layer "y".*index {index} is not one of the 3 .* from -3 to 2'):
        net.forward(**inputs)


def test_a_parameter_has_a_filler():
    net = build(
        layer("Parameter", "y", "", "parameter_param { shape { dim: 2 } filler { value: 3 } }"), engine="reference"
    )
    assert net.forward()["y"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("kind", "settings", "message", "arrays"),
    [
        case("Where", "", 'as in "x0", (5, 17), and "x1", (3, 5, 17)', MASK, TOKENS, TOKENS[:2]),
        case("Where", "", "(bool, float32, float32) -> float32", X, X, X),
        case("CumSum", "", "cum_sum_param.axis is missing"),
        case("ReduceMax", "axis: [1, -3]", "an axis is given twice"),
        case("Gather", "axis: 4", "there is no axis 4", X, [0]),
        case("GatherElements", "", "the indices do not fit", X, WHOLE),
        case("GatherElements", "", "the indices do not fit", TOKENS[:, :4], WHOLE),
        case("StridedSlice", "start: 1", "strided_slice_param.axis is missing"),
        case("StridedSlice", "axis: 1 step: 0", "a step is 0"),
        case("StridedSlice", "axis: 1 start: 3 stop: 3", "the slice is empty"),
        case("StridedSlice", "axis: [1, 2, 3] stop: [1, 2]", "wrong number of values for stop"),
        case("Pad", "", "pad_param.pad is missing"),
        case("Pad", "pad: 1", "give pad_param.axis", MASK),
        case("Pad", "pad: -2", "a negative pad leaves nothing"),
        case("Pad", "pad: 1 mode: EDGE value: 1", "only the mode CONSTANT takes a value"),
        case("Pad", "pad: 1 value: 0.5", "the value is no int32", WHOLE),
        case("PixelShuffle", "factor: 2", "a multiple of 4 channels"),
        case("PixelUnshuffle", "factor: 3", "multiples of 3"),
    ],
)
def test_mistakes_are_refused_when_the_net_is_built(kind, settings, message, arrays):
    with pytest.raises(DemitasseError, match=rf'(?s)^net.prototxt:\d: layer "y".*{re.escape(message)}'):
        one_layer(kind, settings, arrays)
