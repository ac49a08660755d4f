"""Layers where values enter a net. They compute nothing: the net fills their tops before a pass."""

from collections.abc import Sequence

from ..kernels.layout import Shape
from ..proto import caffe_pb2 as pb
from .declarations import Attribute, Port
from .node import Clock, Node
from .registry import register


class Source(Node):
    bottoms = ()
    shapes: list[Shape]
    """Of the tops. The net sets them from its feeds and its input blobs."""

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        for name, shape in zip(self.spec.top, self.shapes, strict=True):
            if any(extent < 1 for extent in shape):
                raise self.error("a top is empty", found=f'"{name}" is {shape}', expected="1 or more along each axis")
        return self.shapes


@register("Input")
class Input(Source):
    """Blobs that the caller fills. Give one `shape` for all tops or one for each; with none, they are scalars."""

    tops = (Port("x", repeated=True),)
    shape = Attribute[tuple[pb.BlobShape, ...]]("input_param.shape")

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        shapes = [tuple(shape.dim) for shape in self.shape] or [()]
        if len(shapes) not in (1, len(spec.top)):
            expected = f"1, or one for each of the {len(spec.top)} tops"
            raise self.error("wrong number of shapes", "input_param.shape", found=f"{len(shapes)}", expected=expected)
        self.shapes = shapes * (len(spec.top) // len(shapes))


class Fed(Source):
    """A source that a feed fills with a new batch for each pass. The feed checks the settings."""

    tops = (Port("data"), Port("label", optional=True, differentiable=False))
    transform = Attribute[pb.TransformationParameter]("transform_param")
    prefetch = Attribute[int]("data_param.prefetch")


@register("Data")
class Data(Fed):
    """Batches of records from an LMDB database."""

    settings = Attribute[pb.DataParameter]("data_param", required=True)


@register("IdxData")
class IdxData(Fed):
    """Batches from a pair of files in MNIST's format. Caffe has no such layer."""

    settings = Attribute[pb.IdxDataParameter]("idx_data_param", required=True)


@register("ImageData")
class ImageData(Fed):
    """Batches of the image files named in a list, in BGR order."""

    settings = Attribute[pb.ImageDataParameter]("image_data_param", required=True)
