"""Layer classes by the name that nets give as their `type`."""

import functools
import importlib
import importlib.util
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.machinery import SourceFileLoader
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..common.caffe_names import install_as_caffe
from ..common.errors import DemitasseError, did_you_mean, notice
from ..common.files import StrPath, as_path, read_bytes
from ..proto import caffe_pb2 as pb
from ..proto import plugins, unknown
from ..proto.dialects.fork_types import TRANSLATIONS
from ..proto.fork_owners import forks_with
from . import node
from .node import REGISTERED, N, Node

PLUGINS = "demitasse.plugins"
"""The group of entry points that name modules with layers and rewrites."""
PLUGIN_FILES = "DEMITASSE_PLUGINS"
"""The variable that lists further such modules as files, as PATH lists folders."""


def layer_types() -> Mapping[str, type[Node]]:
    _load_plugins()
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
    forks = {name: " or ".join(forks_with(name)) for name in missing}
    guesses = [f'"{guess}" for "{x}"' for x in missing if not forks[x] and (guess := did_you_mean(x, known))]
    found = [f'"{x}" (layer "{missing[x].name}")' + f" of the fork {fork}" * bool(fork) for x, fork in forks.items()]
    raise DemitasseError(
        "unknown layer type" if len(missing) == 1 else f"{len(missing)} unknown layer types",
        at=next(iter(missing.values())),
        field="type",
        found=", ".join(found),
        expected=None if all(forks.values()) else f"one of {', '.join(sorted(known, key=str.lower))}",
        fix=f"did you mean {', '.join(guesses)}? If not, " * bool(guesses) + unknown.PLUGIN_FIX,
    )


def make_spec(
    kind: str, name: str, bottoms: Sequence[str], tops: Sequence[str], settings: Mapping[str, Any]
) -> pb.NodeParameter:
    """A layer's description. `settings` go by the names of the class's attributes, or of the schema's fields."""
    attributes = layer_types()[kind].attributes()
    by_field = {each.path.partition(".")[2]: each for each in attributes.values()}
    attributes = {name: each for name, each in by_field.items() if not hasattr(pb.NodeParameter(), name)} | attributes
    own = {field: value for field, value in settings.items() if field not in attributes}
    spec = pb.NodeParameter(name=name, type=kind, bottom=bottoms, top=tops, **own)
    for setting in settings.keys() - own.keys():
        attributes[setting].write(spec, settings[setting])
    return spec


def register(name: str) -> Callable[[N], N]:
    """A class decorator that makes a plugin's layer available to nets. It takes the place of ours of that name."""
    _import_layers()
    if name not in TRANSLATIONS and (name not in REGISTERED or is_plugin(REGISTERED[name])):
        return node.register(name)
    notice(f'a plugin takes the place of the layer type "{name}", as "{plugins.REPLACEMENT}{name}"')
    plugins.REPLACED.add(name)
    return node.register(plugins.REPLACEMENT + name)


def load_plugin(path: StrPath) -> None:
    """Run a Python file that adds layers or rewrites, which all nets of this process then have. A repeat does nothing.

    The file may import the modules beside it.
    """
    path = as_path(path, "the plugin")
    file, name = os.path.realpath(path), Path(path).stem
    if name in sys.modules and os.path.realpath(getattr(sys.modules[name], "__file__", None) or "") != file:
        name = f"{name} ({file})"
    if name in sys.modules:
        return
    source, loader = read_bytes(path, "plugin"), SourceFileLoader(name, file)
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(os.path.dirname(file))
    install_as_caffe()
    before = set(REGISTERED)
    try:
        exec(loader.source_to_code(source, file), vars(module))
    except Exception as error:
        del sys.modules[name]
        for kind in REGISTERED.keys() - before:  # So that the mended file can be loaded.
            if REGISTERED[kind].__module__ == name:
                del REGISTERED[kind]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        raise DemitasseError(f"cannot load the plugin: {type(error).__name__}: {error}", at=path, line=line) from error


def is_plugin(kind: type[Node]) -> bool:
    return not kind.__module__.startswith(f"{__package__}.")


def plugin_files(kinds: Iterable[str]) -> dict[str, str]:
    """For each of these types that a plugin adds from a file, that file."""
    classes = {kind: cls for kind in kinds if (cls := layer_types().get(kind)) and is_plugin(cls)}
    files = {kind: getattr(sys.modules.get(cls.__module__), "__file__", None) for kind, cls in classes.items()}
    return {kind: file for kind, file in files.items() if file and os.path.isfile(file)}


@functools.cache
def _import_layers() -> None:
    """Import every module under layers/, each of which registers its own layers."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        importlib.import_module(module.name)


@functools.cache
def _load_plugins() -> None:
    _import_layers()
    for plugin in entry_points(group=PLUGINS):
        try:
            plugin.load()
        except Exception as error:  # One broken package must not stop nets that do not use it.
            notice(f'cannot load the plugin "{plugin.name}" ({plugin.value}): {type(error).__name__}: {error}')
    for path in filter(None, os.environ.get(PLUGIN_FILES, "").split(os.pathsep)):
        load_plugin(path)
