"""From a description of code to a function in memory, through the cache."""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache as memoise
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from . import cache
from .target import HOST, Target

Generator = Callable[[str, Target], tuple[ir.Module, int]]
"""Given the name for its function, returns a module and the floats of scratch memory that it needs."""


class CompiledFunction(NamedTuple):
    address: int
    scratch: int


_loaded: dict[str, CompiledFunction] = {}
_lock = threading.Lock()
# A child forked while another thread compiles would inherit a half-changed LLVM, and a lock that nobody releases.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def function(signature: str, generate: Generator, target: Target) -> CompiledFunction:
    """Compile, or find what was compiled.

    The key is the signature and the generators' source text, which together determine the IR. Keying by the IR
    itself would mean writing it at every start, and that takes as long as compiling it.
    """
    key = _key(signature, target)
    with _lock:
        if not _find(key):
            module, scratch = generate(f"kernel_{key}", target)
            entry = scratch.to_bytes(8, "little") + _machine(target).emit_object(_optimised(module, target))
            cache.write(key, entry)
            _load(key, entry)
        return _loaded[key]


def is_compiled(signature: str, target: Target) -> bool:
    with _lock:
        return _find(_key(signature, target))


def _find(key: str) -> bool:
    """Whether the function is in memory, once the cache has been asked for it."""
    if key not in _loaded and (entry := cache.read(key)) is not None:
        _load(key, entry)
    return key in _loaded


def _load(key: str, entry: bytes) -> None:
    _engine().add_object_file(llvm.ObjectFileRef.from_data(entry[8:]))
    _engine().finalize_object()
    address = _engine().get_function_address(f"kernel_{key}")
    _loaded[key] = CompiledFunction(address, int.from_bytes(entry[:8], "little"))


def _key(signature: str, target: Target) -> str:
    return hashlib.sha256(f"{_generators()} {target} {signature}".encode()).hexdigest()[:40]


def assembly(generate: Generator, target: Target) -> str:
    """The code as text, for any target."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return str(_machine(target).emit_assembly(_optimised(generate("kernel", target)[0], target)))


@memoise
def _generators() -> str:
    digest = hashlib.sha256(f"{llvm.llvm_version_info} {llvm.get_process_triple()}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _new_machine(architecture: str, cpu: str = "", features: str = "") -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    triple = llvm.get_process_triple() if architecture == HOST else f"{architecture}-unknown-linux-gnu"
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


@memoise
def _machine(target: Target) -> Any:
    return _new_machine(target.architecture, target.cpu, target.features)


@memoise
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(HOST))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # never freed: the team's threads run its code until exit
    return engine


def _optimised(module: ir.Module, target: Target) -> Any:
    """Kernels arrive unrolled and vectorised, so they need only tidying; LLVM's full pipeline would undo tiles."""
    module.triple, module.data_layout = _machine(target).triple, str(_machine(target).target_data)
    parsed = llvm.parse_assembly(str(module))
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_aggressive_dce_pass()
    passes.run(parsed, llvm.create_pass_builder(_machine(target), llvm.create_pipeline_tuning_options()))
    return parsed
