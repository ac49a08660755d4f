"""Train Caffe nets on CPUs. `import demitasse as caffe` gives pycaffe's interface."""

import importlib
import os
from typing import TYPE_CHECKING

__all__ = ["TEST", "TRAIN", "DemitasseError", "Net", "SGDSolver", "get_solver", "proto"]

# Each name loads on first use, so that a command can print its help without NumPy or LLVM.
_HOMES = {
    "DemitasseError": ".proto",
    "Net": ".nets.net",
    "SGDSolver": ".solvers",
    "TEST": ".proto.caffe_pb2",
    "TRAIN": ".proto.caffe_pb2",
    "get_solver": ".solvers",
}

if os.environ.get("PMI_SIZE", "1") != "1":  # A script may fail before it has a solver to end the other ranks.
    importlib.import_module(".cluster.early", __name__).end_job_on_exception()

if TYPE_CHECKING:
    from . import proto
    from .nets.net import Net
    from .proto import DemitasseError
    from .proto.caffe_pb2 import TEST, TRAIN
    from .solvers import SGDSolver, get_solver

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name], __name__), name)
        if name == "proto":
            return importlib.import_module(".proto", __name__)
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("demitasse")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})
