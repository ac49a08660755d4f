"""The zoo's larger nets, written with NetSpec. `python -m demitasse.nets.zoo.models` writes their files again."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from ... import layers as L
from ...common.errors import DemitasseError
from ...proto import caffe_pb2 as pb
from ...proto.net_spec import NetSpec, Top

_STAGES = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
_MAX, _AVE = pb.PoolingParameter.MAX, pb.PoolingParameter.AVE


def resnet(depth: int = 50, classes: int = 1000, batch_size: int = 32, data: str | None = None) -> pb.NetParameter:
    """ResNet (He et al., 2016) for 224x224 images, with a bottleneck's stride on its 3x3 convolution."""
    if depth not in _STAGES:
        raise DemitasseError(f"there is no ResNet of depth {depth}", expected=f"one of {', '.join(map(str, _STAGES))}")
    n = _Sketch(batch_size, 3, 224, 224)
    x, channels = n.unit("conv1", n.data, 64, kernel=7, stride=2), 64
    x = n.add("pool1", L.Pooling(x, pool=_MAX, kernel_size=3, stride=2, pad=1, round_mode=pb.PoolingParameter.FLOOR))
    for stage, blocks in enumerate(_STAGES[depth]):
        for block in range(blocks):
            name, width, stride = f"res{stage + 2}_{block + 1}", 64 << stage, 2 if stage and not block else 1
            if depth < 50:
                y, outputs, kernel = n.unit(f"{name}/a", x, width, stride=stride), width, 3
            else:
                y = n.unit(f"{name}/b", n.unit(f"{name}/a", x, width, kernel=1), width, stride=stride)
                outputs, kernel = 4 * width, 1
            y = n.unit(f"{name}/last", y, outputs, kernel, relu=False)
            if outputs != channels:
                x = n.unit(f"{name}/shortcut", x, outputs, kernel=1, stride=stride, relu=False)
            x, channels = n.residual(name, x, y), outputs
    return n.finish(f"resnet-{depth}", n.scores(n.mean(x), classes), _photos(data, batch_size))


def mobilenet(classes: int = 1000, batch_size: int = 32, data: str | None = None) -> pb.NetParameter:
    """The first MobileNet (Howard et al., 2017), for 224x224 images."""
    n = _Sketch(batch_size, 3, 224, 224)
    x, channels = n.unit("conv1", n.data, 32, stride=2), 32
    for block, outputs in enumerate([64, 128, 128, 256, 256, *[512] * 6, 1024, 1024], 2):
        stride = 2 if outputs > channels > 32 else 1
        x = n.unit(f"conv{block}/depthwise", x, channels, stride=stride, group=channels)
        x, channels = n.unit(f"conv{block}/pointwise", x, outputs, kernel=1), outputs
    return n.finish("mobilenet-v1", n.scores(n.mean(x), classes), _photos(data, batch_size))


def stochastic_depth(skip: float = 0.3, blocks: int = 3, batch_size: int = 64) -> pb.NetParameter:
    """A residual net for the Fashion-MNIST sample, whose blocks are skipped at random in training (Huang et al., 2016).

    Each of its two stages has so many `blocks`. One that is skipped costs no time.
    """
    n = _Sketch(batch_size, 1, 28, 28)
    x, one = n.data, n.add("one", L.Const(value=1))
    for stage, width in enumerate((32, 64), 1):
        x = n.unit(f"conv{stage}", x, width, stride=2)
        for name in (f"res{stage}_{block + 1}" for block in range(blocks)):
            # 0 or 1 / (1 - skip) in training, and 1 in testing: both the choice and the residual's weight.
            weight = n.add(f"{name}/weight", L.Dropout(one, dropout_ratio=skip))
            mask = n.add(f"{name}/mask", L.Threshold(weight))
            skipped, taken = n[f"{name}/skipped"], n[f"{name}/taken"] = L.SelectOutput(
                x, mask, ntop=2, name=f"{name}/fork"
            )
            y = n.unit(f"{name}/last", n.unit(f"{name}/a", taken, width), width, relu=False)
            y = n.residual(f"{name}/sum", taken, n.add(f"{name}/weighted", L.Scale(y, weight)))
            x = n.add(name, L.SelectInput(skipped, y, mask))
    sample = _fashion("fashion/train-{}.idx.gz", "fashion/test-{}.idx.gz", batch_size)
    return n.finish("stochastic-depth", n.scores(n.mean(x), 10), sample)


def fashion(folder: str = "/usr/share/datasets/fashion-mnist", batch_size: int = 128) -> pb.NetParameter:
    """A small net for all of Fashion-MNIST, which it reads from where Debian's dataset-fashion-mnist puts it."""
    n = _Sketch(batch_size, 1, 28, 28)
    x = n.data
    for number, (width, pool) in enumerate([(32, True), (64, False), (64, True), (128, True)], 1):
        x = n.convolved(name := f"conv{number}", x, width)
        if pool:  # It comes first, which leaves batch norm and ReLU a quarter of the work.
            x = n.add(f"{name}/pool", L.Pooling(x, pool=_MAX, kernel_size=2, stride=2))
        x = n.normalised(name, x)
    x = n.add("hidden", L.InnerProduct(x, num_output=256, bias_term=False, weight_filler={"type": "msra"}))
    # No batch norm follows the scores. Damping lets them learn at the high rate of the other layers.
    scores = n.scores(n.add("features", L.Power(n.normalised("hidden", x), scale=0.25)), 10)
    train, test = (f"{folder}/{part}-{{}}-idx{{}}-ubyte.gz" for part in ("train", "t10k"))
    return n.finish("fashion", scores, _fashion(train, test, batch_size, mirror=True), label_smoothing=0.1)


class _Sketch(NetSpec):
    """A classifier in the making, with an Input layer for `data` and `label`."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.data, self.label = L.Input(shape=[{"dim": shape}, {"dim": shape[:1]}], ntop=2)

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
        x = self.add(f"{name}/scale", L.Scale(x, bias_term=True, param=[{"decay_mult": 0}] * 2, in_place=True))
        return self.add(f"{name}/relu", L.ReLU(x, in_place=True)) if relu else x

    def residual(self, name: str, x: Top, y: Top) -> Top:
        return self.add(f"{name}/relu", L.ReLU(self.add(name, L.Eltwise(x, y)), in_place=True))

    def mean(self, x: Top) -> Top:
        return self.add("mean", L.Pooling(x, pool=_AVE, global_pooling=True))

    def scores(self, x: Top, classes: int) -> Top:
        return self.add("scores", L.InnerProduct(x, num_output=classes, weight_filler={"type": "xavier"}))

    def finish(self, name: str, scores: Top, data: list[pb.NodeParameter], **loss: float) -> pb.NetParameter:
        """The net, with any `data` layers in place of its Input layer."""
        self.loss = L.SoftmaxWithLoss(scores, self.label, **({"loss_param": loss} if loss else {}))
        self.accuracy = L.Accuracy(scores, self.label, include={"phase": pb.TEST})
        first, *others = self.to_proto().layer
        return pb.NetParameter(name=name, layer=[*(data or [first]), *others])


def _data_layer(kind: Callable[..., Any], phase: int, **settings: Any) -> pb.NodeParameter:
    n = NetSpec()
    n.data, n.label = kind(ntop=2, include={"phase": phase}, **settings)
    return n.to_proto().layer[0]


def _fashion(train: str, test: str, batch_size: int, **augmentation: bool) -> list[pb.NodeParameter]:
    """The paths are patterns, for the kind of file and its number of axes."""

    def read(phase: int, path: str, changes: dict[str, bool], **settings: int) -> pb.NodeParameter:
        files = {"images": path.format("images", 3), "labels": path.format("labels", 1)}
        transform = {"mean_value": 73, "scale": 0.0111, **changes}  # about zero mean and unit variance
        return _data_layer(L.IdxData, phase, transform_param=transform, **files, **settings)

    return [
        read(pb.TRAIN, train, augmentation, batch_size=batch_size, shuffle=True),
        read(pb.TEST, test, {}, batch_size=100),
    ]


def _photos(folder: str | None, batch_size: int) -> list[pb.NodeParameter]:
    """Layers for the two databases that `demitasse convert images` makes in `folder`."""
    if folder is None:
        return []
    common = {"crop_size": 224, "force_color": True, "mean_value": [103.5, 116.3, 123.7], "scale": 1 / 57.6}
    read = partial(_data_layer, L.Data, backend=pb.DataParameter.LMDB, batch_size=batch_size)
    training = {**common, "random_resized_crop": {"min_area": 0.08}, "mirror": True}
    return [
        read(pb.TRAIN, source=f"{folder}/train", transform_param=training, shuffle=True),
        read(pb.TEST, source=f"{folder}/test", transform_param={**common, "shorter_side": 256}),
    ]


def files() -> dict[Path, str]:
    """The text of each file that is written from here, with a layer to a line."""
    texts = {}
    for net in (resnet(18), resnet(50), mobilenet(), stochastic_depth(), fashion()):
        lines = ["# Written by models.py. Make changes there.", f'name: "{net.name}"']
        lines += [f"layer {{ {text_format.MessageToString(layer, as_one_line=True)} }}" for layer in net.layer]
        texts[Path(__file__).with_name(f"{net.name}.prototxt")] = "\n".join(lines) + "\n"
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
