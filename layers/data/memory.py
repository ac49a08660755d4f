"""Data that a script hands over."""

from ...data import Feed
from ...data.feed import MemoryFeed
from ...kernels.ir.layout import Shape
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..registry import register
from ..sources import Fed


@register("MemoryData")
class MemoryData(Fed):
    """Batches from the arrays given to `net.set_input_arrays(data, labels)`, which are not copied or transformed.

    The tops are (N, channels, height, width) and, from the first pass on, labels of (N, 1, 1, 1). Unlike in Caffe,
    the arrays may have any type of number and any length: batches wrap around.
    """

    tops = (Port("data"), Port("label", differentiable=False))
    settings = Attribute[pb.MemoryDataParameter]("memory_data_param", required=True)
    channels = Attribute[int]("memory_data_param.channels", required=True, at_least=1)
    height = Attribute[int]("memory_data_param.height", required=True, at_least=1)
    width = Attribute[int]("memory_data_param.width", required=True, at_least=1)

    def open(self) -> Feed:
        clock = self.clock
        return MemoryFeed(self.spec, self.known_shapes(), seed=clock.seed, rank=clock.rank, ranks=clock.ranks)

    def known_shapes(self) -> list[Shape]:
        return [(self.batch_size, self.channels, self.height, self.width), (self.batch_size,)]
