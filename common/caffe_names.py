"""The import hook that finds our modules under pycaffe's names, such as `caffe.io`."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PACKAGE = __name__.partition(".")[0]
PUBLIC_MODULES = {
    "_caffe": ".",
    "classifier": ".api.image_nets",
    "coord_map": ".proto.coord_map",
    "detector": ".api.image_nets",
    "draw": ".api.draw",
    "extend": ".api.extend",
    "io": ".api.io",
    "layers": ".layers",
    "net_spec": ".api.net_spec",
    "proto": ".proto",
    "pycaffe": ".",
}
"""The public modules, by pycaffe's names."""
_roots = {_PACKAGE}


class _Aliases:
    """An import hook that finds our modules under pycaffe's names. None of them is loaded a second time."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        root, _dot, rest = name.partition(".")
        if root not in _roots:
            return None
        if rest == "model_libs":  # SSD's helpers for NetSpec are the project's own: in its Caffe, or among its scripts.
            folders = [
                f"{folder or '.'}/{part}" for part in ("caffe", "python/caffe", "") for folder in (*sys.path, "")
            ]
            return PathFinder.find_spec(name, folders)
        real = importlib.util.resolve_name(PUBLIC_MODULES.get(rest, f".{rest}"), _PACKAGE)
        if real == name or not importlib.util.find_spec(real):
            return None
        return ModuleSpec(name, self, loader_state=real)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        assert stand_in.__spec__
        sys.modules[stand_in.__name__] = importlib.import_module(stand_in.__spec__.loader_state)


sys.meta_path.insert(0, _Aliases())


def install_as_caffe() -> None:
    """Make `import caffe` give demitasse from now on, in this process, unless a Caffe has been imported already."""
    if sys.modules.setdefault("caffe", sys.modules[_PACKAGE]) is sys.modules[_PACKAGE]:
        _roots.add("caffe")
