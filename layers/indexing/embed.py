"""A learned vector for each word."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.layout import Array, Layout, Shape
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..node import Parameter
from ..registry import register
from .indexed import Indexed


@register("Embed")
class Embed(Indexed):
    """y = W[index] + b for each index, in a new last axis. W is (input_dim, num_output)."""

    bottoms = (Port("indices", differentiable=False),)
    num_output = Attribute[int]("embed_param.num_output", required=True, at_least=1)
    input_dim = Attribute[int]("embed_param.input_dim", required=True, at_least=1)
    bias_term = Attribute[bool]("embed_param.bias_term")
    weight_filler = Attribute[pb.FillerParameter]("embed_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("embed_param.bias_filler")

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        weights = Parameter("weights", Layout((self.input_dim, self.num_output)), self.weight_filler)
        return [weights] + [Parameter("bias", Layout((self.num_output,)), self.bias_filler)] * self.bias_term

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        return [(*bottoms[0], self.num_output)]

    def index_limits(self, bottoms: Sequence[Shape]) -> dict[int, int]:
        return {0: self.input_dim}

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        words, weights, *bias = inputs
        return [sum(bias, weights[self._rows(words)])]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        (words, weights, *bias), dy = inputs, top_diffs[0].reshape(-1, self.num_output)
        gradient = np.zeros_like(weights)
        np.add.at(gradient, self._rows(words).ravel(), dy)
        return [None, gradient, *(dy.sum(0) for _ in bias)]

    def _rows(self, words: Array) -> Array:
        return self.indices(words, self.input_dim, 0, "index", "rows", "number the words from 0, or raise input_dim")
