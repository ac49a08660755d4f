"""pycaffe's `_caffe` beyond nets and solvers: devices, logging, ranks, the timer and the vector types."""

import logging
import os
from time import perf_counter

from ..cluster import join
from ..common.errors import DemitasseError, notice
from ..layers.registry import layer_types
from ..nets.blobs import ParameterList
from ..proto import caffe_pb2 as pb

_LOG = logging.getLogger("demitasse")
_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
# The classes that only pycaffe's module `_caffe` has. Its vectors are lists here.
BlobVec = ParameterList
BoolVec = DtypeVec = IntVec = LayerVec = NetVec = RawBlobVec = StringVec = list
LayerParameter, SolverParameter = pb.NodeParameter, pb.SolverParameter


def set_mode_cpu() -> None:
    """Do nothing: the CPU is the only mode."""


def set_mode_gpu() -> None:
    """Warn, once, that there is no GPU mode."""
    notice("the choice of a GPU has no effect: every layer runs on the CPU")


def set_device(device: int) -> None:
    """Warn, once, that there is no GPU to choose."""
    set_mode_gpu()


def layer_type_list() -> list[str]:
    """The types of layer that nets may use."""
    return sorted(layer_types())


def init_log(level: int = 0, stderr: bool = True) -> None:
    """Show all messages (level 0), only warnings (1), or none. Without a handler of yours, they go to stderr."""
    _LOG.setLevel(_LEVELS[min(max(level, 0), len(_LEVELS) - 1)])
    if not _LOG.hasHandlers():
        _LOG.addHandler(logging.StreamHandler())


def log(text: str | bytes) -> None:
    """Log a message, which shows unless `init_log` has set a level above 0."""
    if not _LOG.level:
        init_log()
    _LOG.info("%s", os.fsdecode(text) if isinstance(text, bytes) else text)


def solver_count() -> int:
    """The number of ranks under mpirun, or else 1."""
    return join().ranks


def solver_rank() -> int:
    """This process's rank under mpirun, or else 0."""
    return join().rank


def set_solver_count(count: int) -> None:
    """Check the number of solvers against the one that mpirun decided."""
    _confirm("number of solvers", count, solver_count())


def set_solver_rank(rank: int) -> None:
    """Check the solver's rank against the one that mpirun decided."""
    _confirm("solver's rank", rank, solver_rank())


def set_multiprocess(multiprocess: bool) -> None:
    """Do nothing: ranks are always processes."""


def has_nccl() -> bool:
    """Always False: solvers exchange their gradients over MPI, by themselves."""
    return False


class NCCL:
    """A stand-in without effect, so that scripts written for several GPUs run when told to use one."""

    def __init__(self, solver: object, uid: bytes) -> None:
        set_mode_gpu()

    def __call__(self, *_: object) -> None:
        """Do nothing when a solver or a net calls back."""

    @staticmethod
    def new_uid() -> bytes:
        return b""

    def bcast(self) -> None:
        """Do nothing: a solver gives all ranks the same weights by itself."""


def _confirm(what: str, wanted: int, actual: int) -> None:
    if wanted != actual:
        fix = "train with one solver in the script, and start it with: mpirun -n N demitasse run script.py"
        raise DemitasseError(f"cannot set the {what} to {wanted}: it is {actual}", fix=fix)


class Timer:
    """A stopwatch."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._seconds = 0.0

    def start(self) -> None:
        if self._started is None:
            self._started = perf_counter()

    def stop(self) -> None:
        if self._started is not None:
            self._seconds, self._started = perf_counter() - self._started, None

    @property
    def ms(self) -> float:
        """Milliseconds from the last start to the last stop. Reading it stops the watch."""
        self.stop()
        return self._seconds * 1000
