"""Finding a pretrained model, on disk or on the Hugging Face hub, and telling what kind it is."""

import os
import re
from pathlib import Path

from ...proto import DemitasseError
from ...proto.files import StrPath
from .classifier import Classifier
from .reader import read_onnx
from .resnet import read_config, read_resnet

_WEIGHTS, _CONFIG = "model.safetensors", "config.json"
_PICKLES = (".bin", ".ckpt", ".pkl", ".pt", ".pth")


def read_model(source: StrPath, size: tuple[int, int] | None = None) -> Classifier:
    """An ONNX file, a safetensors file, a folder with one of those, or a model's name on the hub.

    `size` is the height and width of the images, if not the model's own.
    """
    path = Path(source)
    if path.suffix.lower() in _PICKLES:
        raise DemitasseError(
            "PyTorch's own files are pickles, which can run any code, so they are not read",
            at=path,
            fix="in PyTorch, write the model with safetensors.torch.save_file or torch.onnx.export",
        )
    if os.path.isdir(path):
        path = _model_in(path)
    elif not os.path.exists(path) and _may_be_on_hub(path):
        config = read_config(_download(path.as_posix(), _CONFIG))
        return read_resnet(_download(path.as_posix(), _WEIGHTS), config, size)
    if path.suffix.lower() != ".safetensors":
        return read_onnx(path, size)
    described = path.name == _WEIGHTS and path.with_name(_CONFIG).exists()
    return read_resnet(path, read_config(path.with_name(_CONFIG)) if described else {}, size)


def _may_be_on_hub(path: Path) -> bool:
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix(), re.ASCII)
    return bool(is_name) and path.suffix.lower() not in (".onnx", ".safetensors")


def _model_in(folder: Path) -> Path:
    models = list(folder.glob(_WEIGHTS)) or sorted([*folder.glob("*.safetensors"), *folder.glob("*.onnx")])
    if len(models) != 1:
        found = ", ".join(path.name for path in models) or "none"
        raise DemitasseError(
            "cannot tell which model is meant", at=folder, found=found, expected="one .safetensors or .onnx file"
        )
    return models[0]


def _download(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:  # The client raises its own errors and those of whichever HTTP library it uses.
        raise DemitasseError(
            f'"{name}" is no file or folder, and its {file} cannot be had from the Hugging Face hub',
            found=" ".join(str(error).split())[:300],
            fix="check the name and the connection, or give a folder that holds the model",
        ) from None
