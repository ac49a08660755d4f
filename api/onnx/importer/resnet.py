"""Importing ResNet, ResNeXt and Wide ResNet from safetensors, as timm and torchvision save them."""

import itertools
import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors

from ....common.errors import DemitasseError
from ....common.files import read_bytes
from ....kernels.ir.layout import Array
from ....nets.importing import operations
from ....nets.importing.description import describe
from ....nets.importing.operations import Sliding
from ....nets.importing.state_dict import source_tensors
from ....nets.importing.symbols import Operand, apply, name_layers, source
from ....nets.importing.weight import Weight
from ....proto.record_pb2 import ModelOutput
from .classifier import IMAGES, RESERVED, ImportedNet

_FLOATS = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
_PLAIN = re.compile(r"(wide_|tv_)?resne(t|xt)\d+(_2|_\d+x\d+d)?")
"""Other members of timm's family may differ in layers without weights, which we would not notice."""
_OTHERWISE = "write any other model as ONNX, with torch.onnx.export, and import that"


def is_plain_resnet(config: dict[str, Any]) -> bool:
    arguments = config.get("model_args") or {}
    unusual = not isinstance(arguments, dict) or arguments.keys() - {"num_classes", "in_chans"}
    is_named = bool(_PLAIN.fullmatch(str(config.get("architecture"))))
    return is_named and not unusual and config.get("global_pool", "avg") == "avg"


def check_config(config: dict[str, Any], path: Path) -> None:
    """Refuse a config.json that describes anything but a plain ResNet."""
    if not is_plain_resnet(config):
        found = str(config.get("architecture") or config.get("architectures") or "no architecture")
        expected = "timm's resnet, resnext or wide_resnet, with average pooling and without model_args"
        raise DemitasseError("cannot build this model", at=path, found=found, expected=expected, fix=_OTHERWISE)


def read_resnet(path: Path, name: str, size: tuple[int, int]) -> ImportedNet:
    weights = _Weights(path)
    images = source(IMAGES, (1, weights.channels(), *size))
    description = describe(name, [images], [_scores(images, weights)], reserved=RESERVED)
    description.tensors = source_tensors(description.parameters)
    net = ImportedNet(description)
    if weights.arrays:
        raise weights.error(f'{len(weights.arrays)} more tensors, such as "{min(weights.arrays)}"')
    if net.class_count == 1:
        net.meaning, net.meaning_is_known = ModelOutput.LABELS, False
    return net


class _Weights:
    """The tensors of a file. Each is taken once, so any that are left belong to layers that we did not build."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            stored = dict(safetensors.deserialize(read_bytes(path, "weights")))  # type: ignore[no-untyped-call]
        except safetensors.SafetensorError as error:
            cause = "this is not a safetensors file, or it is cut short"
            raise DemitasseError(cause, at=path, found=str(error), fix="copy or download it again") from None
        for name, each in stored.items():
            if each["dtype"] not in _FLOATS and name.endswith(".weight"):
                found, expected = f'"{name}" is {each["dtype"]}', ", ".join(_FLOATS)
                raise DemitasseError("weights of this type are not supported", at=path, found=found, expected=expected)
        # Wrappers such as DataParallel put their own name in front of all.
        prefix = min((name for name in stored if name.endswith("conv1.weight")), key=len, default="")[:-12]
        self.arrays: dict[str, Array] = {
            name.removeprefix(prefix): np.ndarray(each["shape"], _FLOATS[each["dtype"]], each["data"]).astype("f4")
            for name, each in stored.items()
            if each["dtype"] in _FLOATS
        }

    def channels(self) -> int:
        if (shape := np.shape(self.arrays.get("conv1.weight", ()))[1:]) not in ((1, 7, 7), (3, 7, 7)):
            raise self.error('no "conv1.weight" of 7x7 filters for gray or colour images')
        return shape[0]

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.arrays

    def take(self, layer: str, field: str, axes: int) -> Weight:
        array = self.arrays.pop(f"{layer}.{field}", None)
        if array is None or array.ndim != axes or not array.size:
            raise self.error(f'no "{layer}.{field}" of {axes} axes')
        return Weight.of(f"{layer}.{field}", array)

    def error(self, found: str) -> DemitasseError:
        cause = "these are not the weights of a timm or torchvision ResNet"
        return DemitasseError(cause, at=self.path, found=found, fix=_OTHERWISE)


def _scores(images: Operand, weights: _Weights) -> Operand:
    def named(name: str, x: Operand) -> Operand:
        name_layers([x], name)
        return x

    def unit(x: Operand, convolution: str, norm: str, stride: int = 1) -> Operand:
        filters = weights.take(convolution, "weight", 4)
        pad, group = [filters.shape[2] // 2] * 2, x.shape[1] // filters.shape[1]
        x = named(convolution, operations.convolution(x, filters, None, Sliding([stride] * 2, pad, pad, [1, 1]), group))
        scale, bias, *moments = (
            weights.take(norm, field, 1) for field in ("weight", "bias", "running_mean", "running_var")
        )
        return named(norm, operations.batch_norm(x, scale, bias, moments[0], moments[1], eps=1e-5))

    def block(x: Operand, name: str, stride: int) -> Operand:
        """The first 3x3 convolution has the stride."""
        y, count = x, 3 if weights.has(f"{name}.conv3") else 2
        for i in range(1, count + 1):
            y = unit(y, f"{name}.conv{i}", f"{name}.bn{i}", stride if i == count - 1 else 1)
            y = named(f"{name}.relu{i}", apply("ReLU", y)) if i < count else y
        if weights.has(f"{name}.downsample.0"):
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return named(name, apply("ReLU", named(f"{name}.sum", apply("Eltwise", y, x))))

    x = named("relu", apply("ReLU", unit(images, "conv1", "bn1", 2)))
    x = named("maxpool", apply("Pooling", x, pool="MAX", kernel_size=3, stride=2, pad=1, round_mode="FLOOR"))
    for stage in range(1, 5):
        for index in itertools.count():
            if index and not weights.has(f"layer{stage}.{index}.conv1"):
                break
            x = block(x, f"layer{stage}.{index}", 2 if stage > 1 and not index else 1)
    x = named("pool", apply("Pooling", x, pool="AVE", global_pooling=True))
    head = [weights.take("fc", "weight", 2), weights.take("fc", "bias", 1)]
    return named("fc", apply("InnerProduct", x, weights=head, num_output=head[0].shape[0]))
