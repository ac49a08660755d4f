"""Building a model of timm or transformers from its config and its safetensors, and describing it as a net.

Only the installed library's classes are used, and it is given no file of weights, so no code or pickle of the model's
repository can run.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ...common.errors import DemitasseError, suggestion
from ...kernels.ir.layout import Shape
from ...nets.importing.description import Description
from .module import describe_module

_MASK = "attention_mask"


def describe_timm(config: Mapping[str, Any], weights: Path, shape: Shape) -> Description:
    """The model for a batch of images of this shape."""
    import timm

    name = str(config["architecture"])
    if not timm.is_model(name):
        raise DemitasseError(f"timm has no model {name}", at=weights, fix="upgrade timm")
    with _building(weights):
        settings = {key: config[key] for key in ("num_classes", "global_pool") if key in config}
        settings |= {"in_chans": shape[1], **(config.get("model_args") or {})}
        recipe = {"input_size": shape[1:], "fixed_input_size": False} | (config.get("pretrained_cfg") or {})
        model = timm.models.model_entrypoint(name.partition(".")[0])(
            pretrained=False, pretrained_cfg=recipe, **settings
        )
        model.load_state_dict(load_file(weights))
    description = describe_module(_with_dropout(model), [torch.empty(shape)], {})
    description.spec.name = name
    return description


def timm_class_names(config: Mapping[str, Any]) -> list[str] | None:
    """The names that timm has for a model's classes, if those are ImageNet's. Its configs leave them out."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset(dict(config))
    return [name.partition(",")[0] for name in ImageNetInfo(subset).label_descriptions()] if subset else None


def build_transformer(config: Mapping[str, Any], weights: Path, classes: int | None, *, each_token: bool) -> Any:
    """The model of the class that the config names or, with `classes`, one that gives so many scores."""
    import transformers

    if config["model_type"] not in transformers.CONFIG_MAPPING:
        fix = "upgrade transformers. Code in a model's repository is never run"
        raise DemitasseError(f"transformers has no model {config['model_type']}", at=weights, fix=fix)
    if "quantization_config" in config:
        raise DemitasseError("quantised models are not supported", at=weights)
    with _building(weights):
        own = {
            key: value for key, value in config.items() if "_implementation" not in key
        }  # These may name a repository.
        settings = transformers.CONFIG_MAPPING[config["model_type"]].from_dict(own)
        settings.use_cache = False
        kind = transformers.MODEL_MAPPING[type(settings)]
        kind = kind[0] if isinstance(kind, tuple) else kind
        if classes:
            for_text = "TOKEN" if each_token else "SEQUENCE"
            task = "IMAGE" if kind.main_input_name == "pixel_values" else for_text
            kind = getattr(transformers, f"MODEL_FOR_{task}_CLASSIFICATION_MAPPING")[type(settings)]
            kind = kind[0] if isinstance(kind, tuple) else kind
            settings.num_labels = classes
        elif named := config.get("architectures"):
            kind = getattr(transformers, named[0])
        options = {"config": settings, "dtype": torch.float32, "ignore_mismatched_sizes": bool(classes)}
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return kind.from_pretrained(None, state_dict=load_file(weights), **options)


def describe_transformer(model: Any, given: Mapping[str, Shape], stored: Mapping[str, Shape]) -> Description:
    """The model for inputs of the `given` shapes, and for those of the `stored` arrays that it takes."""
    taken, main = inspect.signature(model.forward).parameters, model.main_input_name
    for name in given:
        if name not in taken:
            fix = suggestion(name, taken)
            raise DemitasseError(f'the model has no input "{name}"', expected=f'such as "{main}"', fix=fix)
    shapes = {name: shape for name, shape in stored.items() if name in taken} | dict(given)
    if main not in shapes:
        fix = f"give --data with an array of that name, or its shape, as in --shape {main}=8,128"
        raise DemitasseError(f'the shape of the input "{main}" is not known', fix=fix)
    if main == "input_ids" and _MASK in taken and not stored:
        shapes.setdefault(_MASK, shapes[main])
    examples = {
        name: torch.empty(shapes[name], dtype=torch.int64 if name.endswith(("_ids", "_mask")) else torch.float32)
        for name in taken
        if name in shapes
    }
    return describe_module(_with_dropout(model), [], examples)


def _with_dropout(model: Any) -> Any:
    """In `eval()` mode but for its Dropout modules, so that one net serves both phases."""
    for part in model.modules():
        part.training = isinstance(part, torch.nn.Dropout)
    return model


@contextmanager
def _building(weights: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The libraries raise anything on a config or weights that do not suit them.
        found = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise DemitasseError("cannot build this model from its config and weights", at=weights, found=found) from None
