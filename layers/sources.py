"""Layers where values enter a net. They compute nothing: the net fills their tops before a pass."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ..data import Feed, open_feed
from ..kernels.ir.layout import Array, Shape
from ..proto import caffe_pb2 as pb
from .node import Attribute, Clock, Node, Port, Shapes, register


class SourceLayer(Node):
    bottoms = ()
    shapes: list[Shape]
    """Of the tops. The net sets them from its feeds and its input blobs."""

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        for name, shape in zip(self.spec.top, self.shapes, strict=True):
            if any(extent < 1 for extent in shape):
                raise self.error("a top is empty", found=f'"{name}" is {shape}', expected="1 or more along each axis")
        return self.shapes


@register("Input")
class Input(SourceLayer):
    """Blobs that the caller fills. Give one `shape` for all tops or one for each; with none, they are scalars."""

    tops = (Port("x", repeated=True),)
    shape = Attribute[tuple[pb.BlobShape, ...]]("input_param.shape")

    def __init__(self, spec: pb.NodeParameter, phase: int, clock: Clock) -> None:
        super().__init__(spec, phase, clock)
        shapes = [tuple(shape.dim) for shape in self.shape] or [()]
        self.shapes = [*self.one_for_each("shapes", "input_param.shape", shapes, len(spec.top), "tops")]


class DataLayer(SourceLayer):
    """A source that a feed fills with a new batch for each pass. `settings` is the type's own block."""

    tops: ClassVar[tuple[Port, ...]] = (Port("data"), Port("label", optional=True, differentiable=False))
    settings: ClassVar[Attribute[Any]]
    feeding = Attribute[pb.FeedParameter]("feed_param")
    prefetch = Attribute[int]("data_param.prefetch")
    feed_name: str
    """Its key among a net's feeds: the layer's name, with a number if an earlier data layer has that too."""

    @property
    def batch_size(self) -> int:
        if not self.settings.batch_size:
            block = type(self).settings.path
            raise self.error(f"{block} needs a batch_size of 1 or more", f"{block}.batch_size")
        return int(self.settings.batch_size)

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.settings.batch_size = size

    def open(self) -> Feed:
        """Open the data, and check it against the settings."""
        clock = self.clock
        return open_feed(self.spec, train=self.training, seed=clock.seed, rank=clock.rank, ranks=clock.ranks)

    def known_shapes(self) -> Sequence[Shape | None]:
        """The shape of each top as far as the settings tell it, without opening any file."""
        return [None] * len(self.spec.top)

    def constants(self) -> dict[str, Array]:
        """The first values of the tops that the feed leaves alone, and that scripts may overwrite."""
        return {}
