"""Finding a pretrained model, on disk or on the Hugging Face hub, and telling what kind it is."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ....common.errors import DemitasseError, locate, notice
from ....common.files import StrPath
from ....kernels.ir.layout import Shape
from .classifier import ImportedNet, read_classifier
from .graph import OnnxGraph
from .metadata import apply_config, processor_recipe, read_config, read_metadata, recipe_of
from .resnet import check_config, read_resnet

_WEIGHTS, _CONFIG, _PROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
_TOKENIZER = "tokenizer.json"
_PICKLES = (".bin", ".ckpt", ".pkl", ".pt", ".pth")


def read_model(source: StrPath, size: tuple[int, int] | None = None) -> ImportedNet:
    """Import an image classifier: an ONNX file, a safetensors file, a folder with one of those, or a model on the hub.

    `size` is the height and width of the images, if not the model's own.
    """
    return Pretrained(source).classifier(size)


class Pretrained:
    """A model that has been found. `graph` is None unless it is ONNX."""

    def __init__(self, source: StrPath) -> None:
        self._path = path = Path(source)
        if path.suffix.lower() in _PICKLES:
            raise DemitasseError(
                "PyTorch's own files are pickles, which can run any code, so they are not read",
                at=path,
                fix="in PyTorch, write the model with safetensors.torch.save_file or torch.onnx.export",
            )
        self._on_hub = not os.path.exists(path) and _may_be_on_hub(path)
        if os.path.isdir(path):
            self._path = _model_in(path)
        self.graph = None if self._on_hub or self._path.suffix.lower() == ".safetensors" else OnnxGraph(self._path)

    @cached_property
    def config_file(self) -> Path | None:
        return _download(self._path.as_posix(), _CONFIG) if self._on_hub else _config_for(self._path)

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_config(self.config_file) if self.config_file else {}

    @cached_property
    def weights(self) -> Path:
        return _download(self._path.as_posix(), _WEIGHTS) if self._on_hub else self._path

    def tokenizer(self) -> Path | None:
        """The tokenizer.json of the repository, or the one beside the model or its folder onnx."""
        if self._on_hub:
            return _download(self._path.as_posix(), _TOKENIZER)
        folder = self._path.absolute().parent
        return next(
            filter(os.path.isfile, [x / _TOKENIZER for x in [folder, *[folder.parent] * (folder.name == "onnx")]]), None
        )

    @property
    def library(self) -> str | None:
        """The package whose model it is, if it is in safetensors and its config tells."""
        keys = {"architecture": "timm", "model_type": "transformers"}
        return None if self.graph else next((name for key, name in keys.items() if key in self.config), None)

    def image_recipe(self) -> dict[str, Any]:
        """What timm's config or transformers' image processor says of the images, in the terms of timm."""
        if self.library == "timm":
            return recipe_of(self.config, self.config_file or self._path)
        path = self._path.with_name(_PROCESSOR)
        with suppress(DemitasseError):  # A model need not have one.
            path = _download(self._path.as_posix(), _PROCESSOR) if self._on_hub else path
        return processor_recipe(read_config(path), path) if os.path.isfile(path) else {}

    def classifier(self, size: tuple[int, int] | None, shapes: Mapping[str, Shape] | None = None) -> ImportedNet:
        path, graph, config, place = self._path, self.graph, self.config, self.config_file or self._path
        stated = recipe_of(config, place).get("input_size")
        own_size = (int(stated[1]), int(stated[2])) if stated else None
        if graph:
            net = read_classifier(graph, graph.input_shapes(shapes) if shapes else {}, size, own_size)
            if graph.outputs[1:]:
                kept = f'of which only the first, "{graph.outputs[0]}", is kept without --as-is'
                notice(f"the model has {len(graph.outputs)} outputs, {kept}")
            read_metadata(net, {each.key: each.value for each in graph.model.metadata_props}, path)
        else:
            if "architecture" in config or "architectures" in config or self._on_hub:
                check_config(config, place)
            net = read_resnet(self.weights, config.get("architecture", path.stem), size or own_size or (224, 224))
        apply_config(net, config, place)
        return net


def _config_for(model: Path) -> Path | None:
    """The config.json beside a model, unless it may be that of another one there."""
    config = model.with_name(_CONFIG)
    if not (os.path.isfile(config) and os.path.isfile(model)):
        return None
    if model.stem == Path(_WEIGHTS).stem or len(_models_in(model.parent)) == 1:
        return config
    notice(locate(f"there are several models here, so this is not taken to describe {model.name}", at=config))
    return None


def _may_be_on_hub(path: Path) -> bool:
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix(), re.ASCII)
    return bool(is_name) and path.suffix.lower() not in (".onnx", ".safetensors")


def _models_in(folder: Path) -> list[Path]:
    """List a folder's model files, without hidden ones such as macOS puts into archives."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".onnx", ".safetensors"))


def _model_in(folder: Path) -> Path:
    models = list(folder.glob(_WEIGHTS)) or _models_in(folder)
    if len(models) != 1:
        found = ", ".join(path.name for path in models) or "none"
        expected = "one .safetensors or .onnx file"
        raise DemitasseError("cannot tell which model is meant", at=folder, found=found, expected=expected)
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
