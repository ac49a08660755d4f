"""Random erasing (Zhong et al., 2020), and the random boxes that it shares with CutMix."""

import math

import numpy as np

from ...proto import caffe_pb2 as pb
from ..order import Order
from ..source import Array, Indices, Shape
from .settings import within


def check_erasing(node: pb.NodeParameter) -> None:
    settings = node.transform_param.random_erasing
    within(node, "random_erasing.prob", settings.prob, 0, 1)
    within(node, "random_erasing.max_area", settings.max_area, 0, 1)
    within(node, "random_erasing.min_area", settings.min_area, 0, settings.max_area)
    within(node, "random_erasing.max_aspect", settings.max_aspect, 1, 100)


def erase(images: Array, settings: pb.RandomErasing, order: Order, positions: Indices) -> None:
    """Set a random box to zero in some of these NCHW images."""
    chosen = order.uniform("erase", positions, 0, 1) < settings.prob
    areas = order.uniform("erased area", positions, settings.min_area, settings.max_area) * chosen
    aspects = np.exp(order.uniform("erased aspect", positions, -1, 1) * math.log(settings.max_aspect))
    np.copyto(images, 0, where=random_boxes(images.shape[2:], areas, aspects, order, positions, "erased")[:, None])


def random_boxes(
    size: Shape, areas: Array, aspects: Array | float, order: Order, positions: Indices, purpose: str = "box"
) -> Array:
    """(N, H, W), true within a box that has this share of the image, and this height over its width.

    A side that would be longer than the image's is cut to that.
    """
    pixels, spans = areas * math.prod(size), []
    for axis, (extent, squared) in enumerate(zip(size, (pixels * aspects, pixels / aspects), strict=True)):
        sides = np.minimum(np.rint(np.sqrt(squared)), extent)
        starts = np.floor(order.uniform(f"{purpose} {axis}", positions, 0, 1) * (extent - sides + 1))
        places = np.arange(extent) - starts[:, None]
        spans.append((places >= 0) & (places < sides[:, None]))
    return np.asarray(spans[0][:, :, None] & spans[1][:, None, :])
