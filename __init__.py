"""Train Caffe nets on CPUs. `import demitasse as caffe` gives pycaffe's interface."""

import importlib
import os
from typing import TYPE_CHECKING

from .common.caffe_names import PUBLIC_MODULES, install_as_caffe

# Each name loads on first use, so that a command can print its help without NumPy or LLVM.
_NAMES = {
    ".api.estimator": "Estimator",
    ".api.image_nets": "Classifier Detector",
    ".api.process": "NCCL Timer has_nccl init_log layer_type_list log set_device set_mode_cpu set_mode_gpu "
    "set_multiprocess set_solver_count set_solver_rank solver_count solver_rank",
    ".common.errors": "DemitasseError",
    ".layers.blob": "Blob",
    ".layers.python": "Layer",
    ".nets.net": "Net",
    ".nets.arguments": "set_random_seed",
    ".proto.caffe_pb2": "TEST TRAIN",
    ".proto.net_spec": "NetSpec params to_proto",
    ".solvers": "AdaDeltaSolver AdaGradSolver AdamSolver AdamWSolver NesterovSolver RMSPropSolver SGDSolver Solver "
    "get_solver",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
_VECTORS = "BlobVec BoolVec DtypeVec IntVec LayerParameter LayerVec NetVec RawBlobVec SolverParameter StringVec"
"""The names that pycaffe has only in `_caffe`, which is this module."""

__all__ = [*_HOMES, "install_as_caffe", "io", "layers", "proto"]  # noqa: PLE0604


if "PMI_SIZE" in os.environ or "PMI_PORT" in os.environ:  # A rank may fail before it has joined the others.
    importlib.import_module(".cluster.launchers", __name__).end_job_on_exception()

if TYPE_CHECKING:
    from . import layers as layers
    from . import proto as proto
    from .api import draw as draw
    from .api import extend as extend
    from .api import io as io
    from .api.estimator import Estimator as Estimator
    from .api.image_nets import Classifier as Classifier
    from .api.image_nets import Detector as Detector
    from .api.process import *  # noqa: F403
    from .api.torch.module import from_torch as from_torch
    from .common.errors import DemitasseError as DemitasseError
    from .layers.blob import Blob as Blob
    from .layers.python import Layer as Layer
    from .nets.arguments import set_random_seed as set_random_seed
    from .nets.net import Net as Net
    from .proto import coord_map as coord_map
    from .proto.caffe_pb2 import TEST as TEST
    from .proto.caffe_pb2 import TRAIN as TRAIN
    from .proto.net_spec import NetSpec as NetSpec
    from .proto.net_spec import params as params
    from .proto.net_spec import to_proto as to_proto
    from .solvers import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name], __name__), name)
        if name in _VECTORS.split():
            return getattr(importlib.import_module(".api.process", __name__), name)
        if name in PUBLIC_MODULES:
            return importlib.import_module(PUBLIC_MODULES[name], __name__)
        if name == "from_torch":  # Not in `__all__`, since it needs PyTorch.
            return importlib.import_module(".api.torch.module", __name__).from_torch
        if name == "__version__":
            installed = importlib.import_module("importlib.metadata").distributions(name="demitasse")
            return next((distribution.version for distribution in installed), "0+uninstalled")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, *_VECTORS.split(), "__version__"})
