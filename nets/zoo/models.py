"""The zoo's larger nets, written with NetSpec. `python -m demitasse.nets.zoo.models` writes their files again."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from ... import layers as L
from ...common.errors import DemitasseError
from ...proto import caffe_pb2 as pb
from ...proto.net_spec import NetSpec, Top
from .sketch import NO_DECAY, ModernSketch, Sketch

_STAGES = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
_MAX = pb.PoolingParameter.MAX


def resnet(depth: int = 50, classes: int = 1000, batch_size: int = 32, data: str | None = None) -> pb.NetParameter:
    """ResNet (He et al., 2016) for 224x224 images, with a bottleneck's stride on its 3x3 convolution."""
    if depth not in _STAGES:
        raise DemitasseError(f"there is no ResNet of depth {depth}", expected=f"one of {', '.join(map(str, _STAGES))}")
    n = Sketch(batch_size, 3, 224, 224)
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
    n = Sketch(batch_size, 3, 224, 224)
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
    n = Sketch(batch_size, 1, 28, 28)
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
    n = Sketch(batch_size, 1, 28, 28)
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


def fashion_resnet(folder: str = "/usr/share/datasets/fashion-mnist", batch_size: int = 128) -> pb.NetParameter:
    """A residual net for all of Fashion-MNIST, whose images are mirrored, shifted, partly erased and mixed."""
    n = Sketch(batch_size, 1, 28, 28)
    x = n.data
    for stage, width in enumerate((64, 128), 1):
        x = n.convolved(name := f"conv{stage}", x, width)
        x = n.normalised(name, n.add(f"{name}/pool", L.Pooling(x, pool=_MAX, kernel_size=2, stride=2)))
        y = n.unit(f"res{stage}/b", n.unit(f"res{stage}/a", x, width), width)
        x = n.add(f"res{stage}", L.Eltwise(x, y))
    x = n.add("pool", L.Pooling(x, pool=_MAX, kernel_size=3, stride=2))
    x = n.add("hidden", L.InnerProduct(x, num_output=384, bias_term=False, weight_filler={"type": "msra"}))
    scores = n.scores(n.add("features", L.Power(n.normalised("hidden", x), scale=0.25)), 10)  # As in `fashion`.
    train, test = (f"{folder}/{part}-{{}}-idx{{}}-ubyte.gz" for part in ("train", "t10k"))
    mix = {"mixup": 0.2, "cutmix": 1, "prob": 0.2}
    data = _fashion(train, test, batch_size, mirror=True, pad=1, random_erasing={"max_area": 0.25}, mix=mix)
    return n.finish("fashion-resnet", scores, data, label_smoothing=0.1)


def mlp(widths: Sequence[int] = (256, 256), features: int = 16, outputs: int = 2) -> pb.NetParameter:
    """A perceptron for tables. It has no loss, since `Estimator` adds the one that suits the targets."""
    n, linear = NetSpec(), partial(L.InnerProduct, weight_filler={"type": "xavier"})
    x = n.data = L.Input(shape={"dim": (32, features)})
    for number, width in enumerate(widths, 1):
        x = n[f"hidden{number}"] = linear(x, num_output=width)
        x = n[f"hidden{number}/relu"] = L.ReLU(x, in_place=True)
    n.scores = linear(x, num_output=outputs)
    return pb.NetParameter(name="mlp", default_solver="AdamW", layer=n.to_proto().layer)


def vit(
    classes: int = 1000,
    batch_size: int = 16,
    data: str | None = None,
    width: int = 192,
    heads: int = 3,
    depth: int = 12,
) -> pb.NetParameter:
    """A vision transformer (Dosovitskiy et al., 2021) for 224x224 images, in patches of 16x16. By default, ViT-Tiny."""
    n = ModernSketch(batch_size, 3, 224, 224)
    x = n.add("patches/flat", L.Flatten(n.convolution("patches", n.data, width, 16, stride=16), axis=2))
    x = n.add("patches/tokens", L.Permute(x, order=[0, 2, 1]))
    # Adding the class token to zeros repeats it for a batch of any size.
    mean = n.add("class/shape", L.ReduceMean(x, axis=1, keep_dims=True, propagate_down=False))
    token = n.add("class/token", L.Add(n.add("class/zeros", L.ZerosLike(mean)), n.learned("class", width)))
    x = n.transformer(n.add("tokens", L.Concat(token, x, axis=1)), 197, width, heads, depth, dropout=0)
    n.first, n.others = L.Slice(x, axis=1, slice_point=1, ntop=2, name="split")
    n.unused = L.Silence(n.others, ntop=0)
    return n.finish("vit", n.scores(n.first, classes), _photos(data, batch_size))


def convnext(
    classes: int = 1000,
    batch_size: int = 16,
    data: str | None = None,
    widths: Sequence[int] = (48, 96, 192, 384),
    depths: Sequence[int] = (2, 2, 6, 2),
) -> pb.NetParameter:
    """ConvNeXt (Liu et al., 2022) for 224x224 images, with a width and a number of blocks for each stage."""
    if len(widths) != len(depths):
        raise DemitasseError(f"there are {len(widths)} widths for {len(depths)} depths", expected="one for each stage")
    n = ModernSketch(batch_size, 3, 224, 224)
    x = n.channel_norm("stem/norm", n.convolution("stem", n.data, widths[0], 4, stride=4))
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True), 1):
        if stage > 1:
            x = n.convolution(f"down{stage}", n.channel_norm(f"down{stage}/norm", x), width, 2, stride=2)
        for name in (f"block{stage}_{block + 1}" for block in range(depth)):
            y = n.channels_last(name, n.convolution(f"{name}/depthwise", x, width, 7, pad=3, group=width))
            y = L.Mul(n.mlp(name, y, width), n.learned(f"{name}/gain", width, filler={"value": 0.1}))
            x = n.add(name, L.Add(x, n.channels_first(name, n.add(f"{name}/scaled", y))))
    return n.finish("convnext", n.scores(n.mean(x), classes), _photos(data, batch_size))


def unet(
    classes: int = 5,
    batch_size: int = 4,
    data: str | None = None,
    size: int = 128,
    widths: Sequence[int] = (32, 64, 128, 256),
) -> pb.NetParameter:
    """A U-Net (Ronneberger et al., 2015) with group norm and SiLU, which labels each pixel of square colour images."""
    n = ModernSketch(batch_size, 3, size, size, label_shape=(size, size))

    def pair(level: str, x: Top, width: int) -> Top:
        for name in (f"{level}/a", f"{level}/b"):
            x = L.GroupNorm(n.convolution(name, x, width, 3, pad=1), group=8, param=[NO_DECAY] * 2)
            x = n.add(f"{name}/silu", L.Swish(n.add(f"{name}/norm", x)))
        return x

    skips = [x := pair("down1", n.data, widths[0])]
    for level, width in enumerate(widths[1:], 2):
        x = n.add(f"down{level}/pool", L.Pooling(x, pool=_MAX, kernel_size=2, stride=2))
        skips.append(x := pair(f"down{level}", x, width))
    for level in range(len(widths) - 1, 0, -1):
        x = n.add(f"up{level}/resize", L.Resize(x, mode=pb.ResizeLayerParameter.LINEAR, scale=2))
        x = pair(f"up{level}", n.add(f"up{level}/concat", L.Concat(x, skips[level - 1])), widths[level - 1])
    return n.finish("unet", n.convolution("scores", x, classes, 1), _arrays(data, batch_size))


def encoder(
    classes: int = 4,
    batch_size: int = 16,
    data: str | None = None,
    words: int = 30522,
    length: int = 128,
    width: int = 384,
    heads: int = 12,
    depth: int = 6,
    dropout: float = 0,
) -> pb.NetParameter:
    """A transformer that classifies texts of `length` tokens by its mean output. By default, of MiniLM's size."""
    n = ModernSketch(batch_size, length)
    x = n.transformer(n.embedded(words, width), length, width, heads, depth, dropout)
    return n.finish("encoder", n.scores(n.add("mean", L.ReduceMean(x, axis=1)), classes), _arrays(data, batch_size))


def gpt(
    batch_size: int = 4,
    data: str | None = None,
    words: int = 96,
    length: int = 512,
    width: int = 384,
    heads: int = 6,
    depth: int = 6,
    dropout: float = 0,
) -> pb.NetParameter:
    """A causal transformer (Radford et al., 2019). The label of each token is the token that follows it."""
    n = ModernSketch(batch_size, length, label_shape=(length,))
    x = n.transformer(n.embedded(words, width), length, width, heads, depth, dropout, causal=True)
    return n.finish("gpt", n.linear("scores", x, words), _arrays(data, batch_size), axis=2)


def _data_layer(kind: Callable[..., Any], phase: int, **settings: Any) -> pb.NodeParameter:
    n = NetSpec()
    n.data, n.label = kind(ntop=2, include={"phase": phase}, **settings)
    return n.to_proto().layer[0]


def _fashion(train: str, test: str, batch_size: int, **augmentation: object) -> list[pb.NodeParameter]:
    """The paths are patterns, for the kind of file and its number of axes."""

    def read(phase: int, path: str, changes: dict[str, object], **settings: int) -> pb.NodeParameter:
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


def _arrays(folder: str | None, batch_size: int) -> list[pb.NodeParameter]:
    """Layers for train.npz and test.npz in `folder`, each with the arrays `data` and `label`."""
    if folder is None:
        return []
    read = partial(_data_layer, L.NumpyData, batch_size=batch_size)
    return [read(pb.TRAIN, source=f"{folder}/train.npz", shuffle=True), read(pb.TEST, source=f"{folder}/test.npz")]


def files() -> dict[Path, str]:
    """The text of each file that is written from here, with a layer to a line."""
    texts = {}
    modern = vit(), convnext(), unet(), encoder(), gpt()
    for net in (resnet(18), resnet(50), mobilenet(), stochastic_depth(), fashion(), fashion_resnet(), mlp(), *modern):
        lines = ["# Written by models.py. Make changes there.", f'name: "{net.name}"']
        lines += [f'default_solver: "{net.default_solver}"'] * net.HasField("default_solver")
        lines += [f"layer {{ {text_format.MessageToString(layer, as_one_line=True)} }}" for layer in net.layer]
        texts[Path(__file__).with_name(f"{net.name}.prototxt")] = "\n".join(lines) + "\n"
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
