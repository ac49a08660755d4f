"""The blocks from which the zoo's nets are put together."""

from typing import ClassVar

from ... import layers as L
from ...kernels.ir.layout import Shape
from ...proto import caffe_pb2 as pb
from ...proto.net_spec import NetSpec, Top

NO_DECAY = {"decay_mult": 0}
_XAVIER = {"type": "xavier"}
_SMALL = {"type": "gaussian", "std": 0.02}


class Sketch(NetSpec):
    """A classifier in the making, with an Input layer for `data` and `label`. A sample's labels have `label_shape`."""

    default_solver: ClassVar[str | None] = None

    def __init__(self, *shape: int, label_shape: Shape = ()) -> None:
        super().__init__()
        self.data, self.label = L.Input(shape=[{"dim": shape}, {"dim": (shape[0], *label_shape)}], ntop=2)

    def add(self, name: str, top: Top) -> Top:
        self[name] = top
        return top

    def unit(self, name: str, x: Top, outputs: int, kernel: int = 3, *, relu: bool = True, **settings: int) -> Top:
        """Convolution, batch norm and ReLU."""
        return self.normalised(name, self.convolved(name, x, outputs, kernel, **settings), relu=relu)

    def convolved(self, name: str, x: Top, outputs: int, kernel: int = 3, **settings: int) -> Top:
        settings |= {"num_output": outputs, "kernel_size": kernel, "pad": kernel // 2}
        return self.add(name, L.Convolution(x, bias_term=False, weight_filler={"type": "msra"}, **settings))

    def normalised(self, name: str, x: Top, *, relu: bool = True) -> Top:
        x = self.add(f"{name}/norm", L.BatchNorm(x, moving_average_fraction=0.95, in_place=True))
        x = self.add(f"{name}/scale", L.Scale(x, bias_term=True, param=[NO_DECAY] * 2, in_place=True))
        return self.add(f"{name}/relu", L.ReLU(x, in_place=True)) if relu else x

    def residual(self, name: str, x: Top, y: Top) -> Top:
        return self.add(f"{name}/relu", L.ReLU(self.add(name, L.Eltwise(x, y)), in_place=True))

    def mean(self, x: Top) -> Top:
        return self.add("mean", L.Pooling(x, pool=pb.PoolingParameter.AVE, global_pooling=True))

    def scores(self, x: Top, classes: int) -> Top:
        return self.add("scores", L.InnerProduct(x, num_output=classes, weight_filler=_XAVIER))

    def finish(
        self, name: str, scores: Top, data: list[pb.NodeParameter], axis: int = 1, **loss: float
    ) -> pb.NetParameter:
        """The net, with any `data` layers in place of its Input layer. The scores have the classes on `axis`."""
        classes = {"axis": axis} if axis != 1 else {}
        self.loss = L.SoftmaxWithLoss(scores, self.label, **classes, **({"loss_param": loss} if loss else {}))
        self.accuracy = L.Accuracy(scores, self.label, **classes, include={"phase": pb.TEST})
        first, *others = self.to_proto().layer
        return pb.NetParameter(name=name, default_solver=self.default_solver, layer=[*(data or [first]), *others])


class ModernSketch(Sketch):
    """A net without batch norm, which trains with AdamW. Its tokens are (B, T, width), with the channels last."""

    default_solver = "AdamW"

    def learned(self, name: str, *shape: int, filler: dict[str, object] = _SMALL) -> Top:
        return self.add(name, L.Parameter(shape={"dim": shape}, filler=filler, param=[NO_DECAY]))

    def convolution(self, name: str, x: Top, outputs: int, kernel: int, **settings: int) -> Top:
        return self.add(
            name, L.Convolution(x, num_output=outputs, kernel_size=kernel, weight_filler=_XAVIER, **settings)
        )

    def linear(self, name: str, x: Top, outputs: int) -> Top:
        return self.add(name, L.InnerProduct(x, num_output=outputs, axis=-1, weight_filler=_SMALL))

    def layer_norm(self, name: str, x: Top) -> Top:
        return self.add(name, L.LayerNorm(x, param=[NO_DECAY] * 2))

    def channels_last(self, name: str, x: Top) -> Top:
        return self.add(f"{name}/nhwc", L.Permute(x, order=[0, 2, 3, 1]))

    def channels_first(self, name: str, x: Top) -> Top:
        return self.add(f"{name}/nchw", L.Permute(x, order=[0, 3, 1, 2]))

    def channel_norm(self, name: str, x: Top) -> Top:
        """Layer norm over the channels of each pixel of an image."""
        return self.channels_first(name, self.layer_norm(name, self.channels_last(name, x)))

    def mlp(self, name: str, x: Top, width: int) -> Top:
        """Layer norm, and two linear layers with a GELU of four times the width between them."""
        x = self.linear(f"{name}/up", self.layer_norm(f"{name}/norm", x), 4 * width)
        return self.linear(f"{name}/down", self.add(f"{name}/gelu", L.GELU(x)), width)

    def dropped(self, name: str, x: Top, dropout: float) -> Top:
        return self.add(f"{name}/dropout", L.Dropout(x, dropout_ratio=dropout)) if dropout else x

    def embedded(self, words: int, width: int) -> Top:
        return self.add(
            "words", L.Embed(self.data, input_dim=words, num_output=width, bias_term=False, weight_filler=_SMALL)
        )

    def transformer(
        self, x: Top, length: int, width: int, heads: int, depth: int, dropout: float, **attention: bool
    ) -> Top:
        """Learned positions, `depth` blocks of self-attention and an MLP, each with its norm first, and a last norm."""
        settings = {"num_heads": heads, **attention, **({"dropout_ratio": dropout} if dropout else {})}
        x = self.add("placed", L.Add(x, self.learned("positions", length, width)))
        for name in (f"block{block + 1}" for block in range(depth)):
            qkv = self.linear(f"{name}/qkv", self.layer_norm(f"{name}/norm", x), 3 * width)
            parts = L.Slice(qkv, axis=-1, ntop=3, name=f"{name}/split")
            q, k, v = (self.add(f"{name}/{letter}", part) for letter, part in zip("qkv", parts, strict=True))
            y = self.linear(f"{name}/out", self.add(f"{name}/attention", L.Attention(q, k, v, **settings)), width)
            x = self.add(f"{name}/attended", L.Add(x, self.dropped(name, y, dropout)))
            y = self.mlp(f"{name}/mlp", x, width)
            x = self.add(name, L.Add(x, self.dropped(f"{name}/mlp", y, dropout)))
        return self.layer_norm("norm", x)
