"""Compiling many kernels on all cores.

Writing a kernel is Python, and llvmlite admits one thread at a time, so the work goes to forked processes. They hand
it over through the cache; whatever they fail to put there, the parent compiles itself.
"""

from __future__ import annotations

import gc
import os
import signal
import warnings
from collections.abc import Sequence
from contextlib import suppress

from ..codegen import jit
from ..codegen.kernel import Call
from ..codegen.target import Target

KERNELS_EACH = 6
"""The fewest that pay for a process."""


def compile_calls(calls: Sequence[Call], target: Target, cores: int) -> list[jit.CompiledFunction]:
    signatures = [call.signature(target) for call in calls]
    missing = [job for job in dict(zip(signatures, calls, strict=True)).items() if not jit.is_compiled(job[0], target)]
    missing.sort(key=lambda job: job[1].kernel.operations, reverse=True)  # so that each process gets some large ones
    count = max(1, min(cores, len(missing) // KERNELS_EACH))
    children: list[int] = []
    try:
        for share in range(1, count):
            children += _in_child(missing[share::count], target)
        for signature, call in missing[::count]:
            jit.function(signature, call.module, target)
        while children:
            _wait(children[-1])
            children.pop()
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            _wait(child)
    return [jit.function(signature, call.module, target) for signature, call in zip(signatures, calls, strict=True)]


def _in_child(jobs: Sequence[tuple[str, Call]], target: Target) -> list[int]:
    """Start a process on the jobs, and give its id if the system allows one."""
    with suppress(OSError), warnings.catch_warnings(action="ignore"):  # of other threads: it takes none of their locks
        if child := os.fork():
            return [child]
        try:
            gc.freeze()  # Collecting the parent's objects would copy their pages.
            for signature, call in jobs:
                jit.function(signature, call.module, target)
        finally:
            os._exit(0)
    return []


def _wait(child: int) -> None:
    with suppress(ChildProcessError):  # The program may reap its children by itself.
        os.waitpid(child, 0)
