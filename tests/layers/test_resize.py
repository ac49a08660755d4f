"""Resize, against ONNX's own definition and known values."""

import re

import numpy as np
import pytest
from layer_checks import check_gradients, make, run
from onnx import helper
from onnx.reference import ReferenceEvaluator
from operator_checks import assert_engines_give

from demitasse import DemitasseError

IMAGE = (2, 18, 5, 4)
ONNX_NAMES = {
    "coordinates": "coordinate_transformation_mode",
    "rounding": "nearest_mode",
    "cubic_coeff": "cubic_coeff_a",
}


def by_onnx(x, scales, settings):
    attributes = {ONNX_NAMES.get(k, k): v.lower() if isinstance(v, str) else v for k, v in settings.items()}
    node = helper.make_node("Resize", ["x", "", "scales"], ["y"], **attributes)
    return ReferenceEvaluator(node).run(None, {"x": x, "scales": np.float32(scales)})[0]


@pytest.mark.parametrize(
    "coordinates", ["HALF_PIXEL", "ALIGN_CORNERS", "ASYMMETRIC", "PYTORCH_HALF_PIXEL", "HALF_PIXEL_SYMMETRIC"]
)
@pytest.mark.parametrize(
    "settings",
    [
        *({"rounding": each} for each in ("ROUND_PREFER_FLOOR", "ROUND_PREFER_CEIL", "FLOOR", "CEIL")),
        {"mode": "LINEAR"},
        {"mode": "LINEAR", "antialias": 1},
        {"mode": "CUBIC"},
        {"mode": "CUBIC", "antialias": 1, "exclude_outside": 1, "cubic_coeff": -0.5},
    ],
    ids=str,
)
def test_values_are_onnxs(coordinates, settings):
    x, scales = np.random.default_rng(0).normal(size=(5, 7, 4, 3)), [2, 0.625, 0.25, 1.5]
    settings = settings | {"coordinates": coordinates}
    text = " ".join(f"{name}: {value}" for name, value in settings.items())
    (y,) = run("Resize", f"resize_param {{ axis: [0, 1, 2, 3] scale: {scales} {text} }}", [x])
    np.testing.assert_allclose(y, by_onnx(x, scales, settings), rtol=0, atol=2e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("size: 3 mode: AREA", [1.5, 14 / 3, 12]),
        ("size: 7 mode: AREA", [1, 1.5, 3, 4, 6, 12, 16]),
        ("size: 7 coordinates: ASYMMETRIC rounding: FLOOR", [1, 1, 2, 4, 4, 8, 16]),
        ("size: 3 scale: 0.5 mode: LINEAR", [1.5, 6, 16]),
    ],
)
def test_known_values(settings, expected):
    np.testing.assert_allclose(
        run("Resize", f"resize_param {{ {settings} }}", [[[[1, 2, 4, 8, 16]]]])[0], [[expected]], 1e-6
    )


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ("scale: 2 mode: LINEAR", IMAGE),
        ("scale: 1 mode: CUBIC", IMAGE),
        ("size: [2, 45] mode: CUBIC", IMAGE),
        ("size: [2, 9]", IMAGE),
        ("size: 3 mode: AREA", (2, 1, 50)),
        ("size: [3, 2, 7] mode: LINEAR", (1, 3, 2, 5, 4)),
        ("axis: [1, 0] scale: [0.5, 2] mode: LINEAR", IMAGE),
        ("axis: 0 size: 9 mode: LINEAR", (4,)),
    ],
)
def test_kernels_and_gradients(settings, shape, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CHECKED", "1")
    check_gradients("Resize", text := f"resize_param {{ {settings} }}", [shape])
    x = np.random.default_rng(0).normal(size=shape)
    assert_engines_give(None, "Resize", text, [x])
    assert_engines_give(None, "Resize", text, [x], 2**-6, floats="bfloat16", precision="bf16")  # Stores round by 2^-8.


@pytest.mark.parametrize(
    ("settings", "shapes", "message"),
    [
        ("", [IMAGE], "exactly one way"),
        ("size: 2", [IMAGE, IMAGE], "exactly one way"),
        ("", [IMAGE, (2, 3)], "wrong number of axes"),
        ("size: [1, 2, 3]", [IMAGE], "wrong number of values for size"),
        ("scale: 0.1", [IMAGE], "scale leaves nothing"),
        ("scale: 2 size: 3", [IMAGE], "size and scale disagree"),
        ("scale: 2", [(2, 3)], "give resize_param.axis"),
    ],
)
def test_refusals(settings, shapes, message):
    with pytest.raises(DemitasseError, match=rf'(?s)layer "it".*{re.escape(message)}'):
        make("Resize", f"resize_param {{ {settings} }}", shapes)


def test_a_setting_of_another_mode_is_pointed_out(caplog):
    make("Resize", "resize_param { scale: 0.5 antialias: true }", [IMAGE])
    assert "antialias has no effect in the mode NEAREST" in caplog.text
