"""What a model states of its images and its classes: in an ONNX file's metadata, or in the configs beside it."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from ....common.errors import DemitasseError, locate, notice
from ....common.files import path_text, read_text
from ....data import Preprocessor
from ....data.sources.lists import normal_form
from ....proto import caffe_pb2 as pb
from ....proto.record_pb2 import ImagePreparation, ModelOutput, ModelRecord
from .classifier import ImportedNet
from .preprocessing import fitted, for_photos, normalize

_NAME_KEYS = "class_names", "label_names", "names", "classes", "labels", "id2label"


def read_metadata(net: ImportedNet, metadata: Mapping[str, str], path: Path) -> None:
    """Apply an ONNX file's metadata: what `demitasse export` wrote, and class names from other tools."""
    try:
        record = text_format.Parse(metadata.get("model_record", ""), ModelRecord(), allow_unknown_field=True)
        stated = text_format.Parse(metadata.get("transform_param", ""), pb.TransformationParameter())
    except (text_format.ParseError, RecursionError):
        cause = "the model_record or transform_param in the model's metadata is damaged"
        raise DemitasseError(cause, at=path) from None
    if has_images := record.input and record.input[0].HasField("image"):
        prepare = Preprocessor(pb.NodeParameter(origin={"file": path_text(path)}), record.input[0].image)
        net.transform, net.mean = fitted(prepare.settings(), net.image_shape), prepare.mean_for_files()
        net.assumed = set(prepare.image.assumed) - {ImagePreparation.SIZE}
        if prepare.image.gray:
            notice(locate("the model was trained on gray images, so convert its data with --gray", at=path))
    elif "transform_param" in metadata:
        net.transform, net.assumed = fitted(stated, net.image_shape), set()
    for field in ("force_color", "force_gray"):  # They were for the data layer that it had.
        net.transform.ClearField(field)
    if has_images and record.output and not (net.meaning_is_known or record.output[0].class_name):
        net.meaning, net.meaning_is_known = ModelOutput.VALUES, True  # Else its loss would have had an activation.
    _take_names(net, {key: _parsed(text) for key, text in metadata.items() if key in _NAME_KEYS}, path)


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(read_text(path, "config"))
    except json.JSONDecodeError as error:
        raise DemitasseError(f"this is not valid JSON: {error.msg}", at=path, line=error.lineno) from None
    except (RecursionError, ValueError):
        config = None
    if not isinstance(config, dict):
        raise DemitasseError("this is not a model's config", at=path, expected="a JSON object")
    return config


def recipe_of(config: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Return and check timm's description of the images, which older configs have at the top level."""
    recipe = config.get("pretrained_cfg") or (config if "input_size" in config and "mean" in config else {})
    if not isinstance(recipe, dict):
        raise DemitasseError("pretrained_cfg is not a JSON object", at=path)

    def are_numbers(values: object, low: float, high: float) -> bool:
        return isinstance(values, list) and all(isinstance(x, int | float) and low <= x <= high for x in values)

    recipe = {key: value for key, value in recipe.items() if value is not None}
    size = recipe.get("input_size", [3, 1, 1])
    for key, fits, expected in (
        ("input_size", are_numbers(size, 1, 2**15) and len(size) == 3, "[channels, height, width]"),
        ("crop_pct", are_numbers([recipe.get("crop_pct", 1)], 0.01, 100), "a share such as 0.875"),
        ("mean", are_numbers(recipe.get("mean", []), -1e6, 1e6), "a list of numbers"),
        ("std", are_numbers(recipe.get("std", []), 1e-12, 1e6), "a list of positive numbers"),
    ):
        if not fits:
            raise DemitasseError(f"cannot use {key}", at=path, found=json.dumps(recipe[key])[:80], expected=expected)
    return recipe


def processor_recipe(config: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """The settings of one of transformers' image processors, as timm would state them."""

    def sides(size: Any) -> list[Any]:
        size = size if isinstance(size, dict) else {"shortest_edge": size}
        return [size.get(key, size.get("shortest_edge")) for key in ("height", "width")]

    size, crops = config.get("size", 224), config.get("do_center_crop") and "crop_size" in config
    resized, cropped = sides(size), sides(config["crop_size"] if crops else size)
    if not all(isinstance(side, int) and side > 0 for side in (*resized, *cropped)):
        raise DemitasseError("cannot use size or crop_size", at=path, expected="whole numbers above 0")
    share = config.get("crop_pct") if resized[0] < 384 else None  # ConvNeXt's processor stretches larger images.
    keeps_ratio = share or (crops and not (isinstance(size, dict) and "height" in size))
    normalizes = config.get("do_normalize", True)
    recipe = {
        "input_size": [3, *cropped],
        "crop_pct": share or cropped[0] / resized[0],
        "crop_mode": "center" if keeps_ratio else "squash",
        "mean": config.get("image_mean") if normalizes else [0],
        "std": config.get("image_std") if normalizes else [1],
        "interpolation": {"0": "nearest", "1": "lanczos", "3": "bicubic", "4": "box"}.get(str(config.get("resample"))),
    }
    return recipe_of({"pretrained_cfg": recipe}, path)


def apply_config(net: ImportedNet, config: Mapping[str, Any], path: Path) -> None:
    """Take from timm's config.json the preprocessing and class names that the model does not state itself."""
    recipe, shape = recipe_of(config, path), net.image_shape
    if recipe and ImagePreparation.NORMALIZATION in net.assumed:
        net.transform = transform = for_photos(shape, min(recipe.get("crop_pct", 0.875), 1))
        normalize(transform, shape[0], recipe.get("mean", ()), recipe.get("std", ()))
        net.assumed = set() if "mean" in recipe and "std" in recipe else {ImagePreparation.NORMALIZATION}
        modes = {"bicubic": "CUBIC", "lanczos": "LANCZOS4", "nearest": "NEAREST", "box": "AREA"}
        if mode := modes.get(str(recipe.get("interpolation"))):
            transform.MergeFrom(pb.TransformationParameter(interpolation=mode))
        if recipe.get("crop_mode") == "squash" and transform.shorter_side:
            transform.resize_h = transform.resize_w = transform.shorter_side
            transform.ClearField("shorter_side")
        elif recipe.get("crop_mode") == "border":
            notice(locate('crop_mode "border" is not supported: the middle of each image is taken', at=path))
    if not net.classes:
        _take_names(net, {**recipe, **config}, path)


def _parsed(text: str) -> object:
    """Parse class names from JSON, a Python literal, or text with commas or line ends between them."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := parse(text), list | dict):
                return value
    return [name.strip() for name in re.split("\n" if "\n" in text.strip() else ",", text.strip())]


def _take_names(net: ImportedNet, entries: Mapping[str, object], path: Path) -> None:
    counts = (net.class_count, 2) if net.class_count == 1 else (net.class_count,)
    net.classes = stated_names(entries, counts, path) or net.classes


def stated_names(entries: Mapping[str, object], counts: tuple[int, ...], path: Path) -> list[str] | None:
    """Find so many class names in a list, or in a mapping between numbers and names in either direction."""
    for key in (key for key in _NAME_KEYS if entries.get(key)):
        names = entries[key]
        if isinstance(names, dict):
            by_name = all(isinstance(value, int) for value in names.values())
            numbered = {str(v): k for k, v in names.items()} if by_name else {str(k): v for k, v in names.items()}
            names = [numbered.get(f"{number}") for number in range(len(names))]
        if isinstance(names, list) and len(names) in counts and all(isinstance(name, str | int) for name in names):
            return [normal_form(f"{name}".encode(errors="replace").decode()) for name in names]
        notice(locate(f"{key} does not name the model's {counts[0]} classes, and is left aside", at=path))
    return None
