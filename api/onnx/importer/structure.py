"""Translating ONNX's operators that make constants, or move, pick, pad and resize values."""

from math import floor, prod

import numpy as np

from ....common.errors import DemitasseError
from ....common.limits import LAYERS
from ....kernels.ir.layout import Array, ceil_div
from ....nets.importing import arithmetic, moves
from ....nets.importing.symbols import Operand, Symbol, apply, cast, dtype_of
from ....nets.importing.weight import Weight
from .loading import array_of
from .node import OnnxNode, Translation

_COORDINATES = "half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "half_pixel_symmetric"


def _capitals(*names: str) -> dict[str, str | None]:
    """ONNX's choices that our layer has in capitals, and of which the first is its default too."""
    return {name: name.upper() if index else None for index, name in enumerate(names)}


def _constant(call: OnnxNode) -> Array:
    value = call.get(call.node.attribute[0].name, None)
    array = array_of(value, None) if call.node.attribute[0].name == "value" else np.array(value)
    if array.dtype.kind in "OSUc":
        raise DemitasseError("only constants of real numbers are supported")
    return np.asarray(cast(array, dtype_of(array)))


def _constant_of_shape(call: OnnxNode) -> Operand:
    value = _constant(call) if call.node.attribute else np.zeros(1, np.float32)
    return moves.expand(value.reshape(()), call.constant(0).tolist())


def _reshape(call: OnnxNode) -> Operand:
    copies, shape = not call.get("allowzero", 0), call.get("shape", None, 1)
    return moves.reshape(call.x, [call.shape[axis] if copies and not n else n for axis, n in enumerate(shape)])


def _flatten(call: OnnxNode) -> Operand:
    axis = call.get("axis", 1)
    return moves.reshape(call.x, (prod(call.shape[:axis]), prod(call.shape[axis:])))


def _concat(call: OnnxNode) -> Operand:
    axis, parts = moves.axis_of(call.x, call.get("axis", 1)), call.operands
    for index, part in enumerate(parts if axis and any(isinstance(part, Symbol) for part in parts) else ()):
        # An exporter may have stored a class token once for each sample of its batch.
        if isinstance(part, Weight) and len(part.values) > 1 and (part.values == part.values[0]).all():
            parts[index] = moves.expand(moves.cut(part, 0, slice(1)), part.shape)
    return moves.concat(parts, axis)


def _split(call: OnnxNode) -> list[Operand]:
    axis, count = moves.axis_of(call.x, call.get("axis", 0)), len(call.node.output)
    size = ceil_div(call.shape[axis], count)
    sizes = call.get("split", None, 1) or [size] * (count - 1) + [call.shape[axis] - size * (count - 1)]
    return moves.split(call.x, axis, sizes)


def split_to_sequence(call: OnnxNode) -> list[Operand]:
    axis, sizes = call.get("axis", 0), call.get("split", 1, 1)
    if isinstance(sizes, int):
        LAYERS.check(call.shape[axis] // sizes, "its result")
        sizes = [min(sizes, call.shape[axis] - start) for start in range(0, call.shape[axis], sizes)]
    parts = moves.split(call.x, axis, sizes)
    return parts if call.operands[1:] or call.get("keepdims", 1) else [moves.squeeze(part, [axis]) for part in parts]


def _slice(call: OnnxNode) -> Operand:
    x, starts, ends = call.x, call.get("starts", None, 1), call.get("ends", None, 2)
    axes, steps = call.get("axes", range(len(starts)), 3), call.get("steps", [1] * len(starts), 4)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = moves.cut(x, axis, slice(max(start, -x.shape[axis]), end, step))
    return x


def _flat_places(call: OnnxNode) -> tuple[Operand, Operand]:
    """The first input with the axes that the second's rows of indices address as one, and the places along that."""
    if call.get("batch_dims", 0) or call.get("reduction", "none") != "none":
        raise DemitasseError("batch_dims and reduction are not supported")
    indices = call.input(1)
    depth = indices.shape[-1]
    extents, strides = np.array(call.shape[:depth]), np.array([prod(call.shape[k + 1 : depth]) for k in range(depth)])
    indices = arithmetic.where(arithmetic.binary("Less", indices, 0), arithmetic.add(indices, extents), indices)
    places = arithmetic.reduce("ReduceSum", arithmetic.mul(indices, strides), [-1], keep=False)
    return moves.reshape(call.x, (-1, *call.shape[depth:])), places


def _scatter(call: OnnxNode) -> Operand:
    """Import a ScatterND at constant places, as a choice among the old rows and the new."""
    rows, places = _flat_places(call)
    if not isinstance(places, np.ndarray):
        raise DemitasseError("its indices must be constants")
    chosen, updates = np.arange(rows.shape[0]), moves.reshape(call.input(2), (-1, *rows.shape[1:]))
    chosen[places.ravel()] = np.arange(updates.shape[0]) + rows.shape[0]
    return moves.reshape(moves.gather(moves.concat([rows, updates], 0), chosen, 0), call.shape)


def _trilu(call: OnnxNode) -> Operand:
    rows, columns = np.ogrid[: call.shape[-2], : call.shape[-1]]
    diagonal = rows + int(np.squeeze(call.get("k", 0, 1)))
    kept = arithmetic.binary("LessEqual", *(diagonal, columns)[:: 1 if call.get("upper", 1) else -1])
    return arithmetic.where(kept, call.x, False)


def _pad(call: OnnxNode) -> Operand:
    before, after = np.reshape(call.get("pads", call.get("paddings", None), 1), (2, -1)).tolist()
    axes = [moves.axis_of(call.x, axis) for axis in call.get("axes", range(len(call.shape)), 3)]
    margins = [each for each in zip(axes, before, after, strict=True) if any(each[1:])]
    if not margins:
        return call.x
    axes, before, after = map(list, zip(*margins, strict=True))
    mode = call.choice("mode", _capitals("constant", "reflect", "edge", "wrap"))
    value = None if mode else float(np.sum(call.get("value", 0, 2))) or None
    return apply(
        "Pad", call.x, axis=axes, pad=before, pad_end=None if after == before else after, mode=mode, value=value
    )


def _resize(call: OnnxNode) -> Operand:
    """Import Resize, or the Upsample that it replaced. Before opset 11, both had one way to place values."""
    is_old = call.opset < 11
    axes = [moves.axis_of(call.x, axis) for axis in call.get("axes", range(len(call.shape)))]
    old, sizes = np.array(call.shape)[axes], None if is_old else call.get("sizes", None, 3)
    scales = np.divide(sizes, old) if sizes else np.array(call.get("scales", None, 1 if is_old else 2), np.float32)
    if sizes and (
        pick := call.choice("keep_aspect_ratio_policy", {"stretch": None, "not_larger": min, "not_smaller": max})
    ):
        scales[:] = pick(scales)
        sizes = [floor(extent + 0.5) for extent in scales * old]
    new = np.array(sizes or old.astype(np.float32) * scales).astype(int)
    if not (changing := (scales != 1) | (new != old)).any():
        return call.x
    settings = {
        "mode": call.choice("mode", {"nearest": None, "linear": "LINEAR", "bilinear": "LINEAR", "cubic": "CUBIC"})
    }
    settings["coordinates"] = (
        "ASYMMETRIC" if is_old else call.choice("coordinate_transformation_mode", _capitals(*_COORDINATES))
    )
    if settings["mode"]:
        settings |= {name: bool(call.get(name, 0)) or None for name in ("antialias", "exclude_outside")}
        settings["cubic_coeff"] = call.get("cubic_coeff_a", None) if settings["mode"] == "CUBIC" else None
    elif is_old:
        settings["rounding"] = "FLOOR" if scales.min() >= 1 else "CEIL"
    else:
        settings["rounding"] = call.choice(
            "nearest_mode", _capitals("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        )
    is_whole = np.allclose(old * scales, new, rtol=1e-9)
    if settings["coordinates"] == "ALIGN_CORNERS" and not is_whole and scales.min() < 1 and call.producer != "pytorch":
        cause = "ONNX and its runtimes disagree on where align_corners puts values when a scale gives no whole size"
        raise DemitasseError(cause, fix="give it sizes in place of scales")
    if sizes or not (np.floor(old * scales.astype(float)) == new).all():
        settings["size"] = new[changing].tolist()
    if not (sizes and is_whole):
        settings["scale"] = scales[changing].tolist()
    return apply("Resize", call.x, axis=np.array(axes)[changing].tolist(), **settings)


def _pixel_shuffle(call: OnnxNode) -> Operand:
    kind = "PixelShuffle" if call.kind == "DepthToSpace" else "PixelUnshuffle"
    first = call.choice("mode", {"DCR": False, "CRD": None})
    return apply(kind, call.x, factor=call.get("blocksize", None), channels_first=first)


STRUCTURE: dict[str, Translation] = {
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], _pixel_shuffle),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Expand": lambda call: moves.expand(call.x, call.constant(1).tolist()),
    "Flatten": _flatten,
    "Gather": lambda call: moves.gather(call.x, call.input(1), call.get("axis", 0)),
    "GatherElements": lambda call: apply("GatherElements", *call.operands, axis=call.get("axis", 0)),
    "GatherND": lambda call: moves.gather(*_flat_places(call), 0),
    "Identity": lambda call: call.x,
    "Pad": _pad,
    "Reshape": _reshape,
    "ScatterND": _scatter,
    "Shape": lambda call: np.array(call.shape[call.get("start", 0) : call.get("end", None)], np.int64),
    "Size": lambda call: np.array(prod(call.shape)),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda call: moves.squeeze(call.x, call.axes([i for i, n in enumerate(call.shape) if n == 1])),
    "Tile": lambda call: moves.tile(call.x, call.constant(1).tolist()),
    "Transpose": lambda call: moves.transpose(call.x, call.get("perm", range(len(call.shape))[::-1])),
    "Trilu": _trilu,
    "Unsqueeze": lambda call: moves.unsqueeze(call.x, call.axes()),
}
