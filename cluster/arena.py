"""Arrays that the other ranks on a host can read in place."""

import mmap
import os
import secrets
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..kernels.ir.layout import Array
from .mpi_world import MpiWorld


class Arena(NamedTuple):
    """This rank's floats, in rows, and by rank those of the neighbours that it can see."""

    own: Array
    neighbours: dict[int, Array]


def shared_copy(world: MpiWorld, rows: Array) -> Arena | None:
    """A copy that the host's other ranks can read, or None on every rank if the system forbids that to any.

    It is an anonymous file, which neighbours open through /proc. Unlike MPI's windows, that leaves nothing behind
    when a rank dies, and does not live in /dev/shm, which containers limit to 64 MB.
    """
    name, descriptor, arena = f"demitasse-{secrets.token_hex(8)}", -1, None
    with suppress(AttributeError, OSError):
        descriptor = os.memfd_create(name)
        os.ftruncate(descriptor, rows.nbytes)
    places = world.gather((f"/proc/{os.getpid()}/fd/{descriptor}", name))
    with suppress(OSError, ValueError):
        views = {rank: _mapped(*places[rank], rows, writable=rank == world.rank) for rank in world.neighbours}
        arena = Arena(views.pop(world.rank), views)
        arena.own[:] = rows
    failed = world.any(arena is None)
    with suppress(OSError):
        os.close(descriptor)
    return None if failed else arena


def _mapped(path: str, name: str, like: Array, *, writable: bool) -> Array:
    if name not in os.readlink(path):  # In another container, the process number means another process.
        raise FileNotFoundError(path)
    with open(path, "r+b" if writable else "rb") as file:
        memory = mmap.mmap(file.fileno(), like.nbytes, access=mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ)
    return np.frombuffer(memory, like.dtype).reshape(like.shape)
