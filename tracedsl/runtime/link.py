"""Compiles a module of LLVM IR and loads it into this process."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Mapping

import llvmlite.binding as llvm

from ..codegen.module import Module
from ..codegen.target import host_target
from . import system
from .backend import object_files
from .threads import THREADS

ENGINE = llvm.create_lljit_compiler(host_target().machine())
_MOST_PARTS = 4  # Each is parsed and linked by the caller, and takes its own pages.
_library_numbers = itertools.count()
# Held while tracing and compiling. llvmlite's own lock covers only one of its calls at a time.
COMPILING = threading.RLock()
system.hold_across_fork(COMPILING)


def link(
    module: Module, exports: Iterable[str], provided: Mapping[str, int] | None = None, thorough: bool = False
) -> llvm.ResourceTracker:
    """Loads the module. The result maps each export to its address, and unloads the code when it is dropped."""
    with COMPILING:
        library = llvm.JITLibraryBuilder()
        for code in object_files(module.parts(min(THREADS, _MOST_PARTS)), thorough):
            library.add_object_img(code)
        # LLVM's back end may call the C library of its own accord, as for `floor` on a CPU that cannot round.
        library.add_current_process()
        for name in module.imports():
            library.import_symbol(name, (provided or {}).get(name) or system.address_of(name))
        for name, find in system.implied_symbols().items():
            library.import_symbol(name, find())
        for name in exports:
            library.export_symbol(name)
        return library.link(ENGINE, f"tracedsl{next(_library_numbers)}")
