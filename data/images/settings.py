"""Checks and errors for the fields of transform_param."""

import math
from operator import attrgetter

from ...common.errors import DemitasseError, locate, notice
from ...common.limits import IMAGE_PIXELS
from ...proto import caffe_pb2 as pb

MAX_SIDE = math.isqrt(IMAGE_PIXELS.most)


def refusal(node: pb.NodeParameter, field: str, cause: str, **details: str | None) -> DemitasseError:
    return DemitasseError(cause, at=node, field=f"transform_param.{field}", line=None, **details)


def warn(node: pb.NodeParameter, field: str, text: str) -> None:
    notice(locate(text, at=node, field=f"transform_param.{field}"))


def within(node: pb.NodeParameter, field: str, value: float, low: float, high: float) -> float:
    if not low <= value <= high:
        raise refusal(node, field, f"{field} is out of range", found=f"{value:g}", expected=f"{low:g} to {high:g}")
    return value


def size_from(node: pb.NodeParameter, block: str, height: str, width: str) -> tuple[int, int] | None:
    """Two fields of a block that give an image's size together."""
    size = attrgetter(f"{block}.{height}", f"{block}.{width}")(node)
    field = f"{block}.{height if size[0] else width}"
    if any(size) and not all(size):
        raise DemitasseError(f"{height} and {width} go together", at=node, field=field, fix="give both")
    IMAGE_PIXELS.check(math.prod(size), f"an image of {size[0]}x{size[1]}", at=node, field=field)
    return (size[0], size[1]) if all(size) else None


def crop_of(node: pb.NodeParameter) -> tuple[int, int] | None:
    """The height and width of the crop, if there is one."""
    side, size = node.transform_param.crop_size, size_from(node, "transform_param", "crop_h", "crop_w")
    if side and size:
        raise refusal(node, "crop_h", "crop_size and crop_h are both given", fix="keep one of them")
    within(node, "crop_size", side, 0, MAX_SIDE)
    return (side, side) if side else size
