"""Layer classes by the name that nets give as their `type`."""

import functools
import importlib
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..common.errors import DemitasseError, did_you_mean, notice
from ..proto import caffe_pb2 as pb
from ..proto import unknown
from .node import REGISTERED, Node

PLUGINS = "demitasse.plugins"
"""The group of entry points that name modules with layers and rewrites."""


def layer_types() -> Mapping[str, type[Node]]:
    _import_layers()
    return REGISTERED


unknown.layer_types = layer_types  # So that a text's unknown fields and types are listed together.


def check_types(specs: Iterable[pb.NodeParameter]) -> None:
    """Refuse unknown types, all in one error."""
    known = layer_types()
    missing: dict[str, pb.NodeParameter] = {}
    for spec in specs:
        if spec.type not in known:
            missing.setdefault(spec.type, spec)
    if not missing:
        return
    guesses = [f'"{guess}" for "{name}"' for name in missing if (guess := did_you_mean(name, known))]
    raise DemitasseError(
        "unknown layer type" if len(missing) == 1 else f"{len(missing)} unknown layer types",
        at=next(iter(missing.values())),
        field="type",
        found=", ".join(f'"{name}" (layer "{spec.name}")' for name, spec in missing.items()),
        expected=f"one of {', '.join(sorted(known, key=str.lower))}",
        fix=f"did you mean {', '.join(guesses)}?" if guesses else None,
    )


def make_spec(
    kind: str, name: str, bottoms: Sequence[str], tops: Sequence[str], settings: Mapping[str, Any]
) -> pb.NodeParameter:
    """A layer's description. `settings` go by the names of the class's attributes, or of the layer's own fields."""
    attributes = layer_types()[kind].attributes()
    own = {field: value for field, value in settings.items() if field not in attributes}
    spec = pb.NodeParameter(name=name, type=kind, bottom=bottoms, top=tops, **own)
    for setting in settings.keys() - own.keys():
        attributes[setting].write(spec, settings[setting])
    return spec


@functools.cache
def _import_layers() -> None:
    """Import every module under layers/, each of which registers its own layers, and then the plugins."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        importlib.import_module(module.name)
    for plugin in entry_points(group=PLUGINS):
        try:
            plugin.load()
        except Exception as error:  # One broken package must not stop nets that do not use it.
            notice(f'cannot load the plugin "{plugin.name}" ({plugin.value}): {type(error).__name__}: {error}')
