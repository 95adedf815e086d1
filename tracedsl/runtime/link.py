"""Compiles a module of LLVM IR and loads it into this process."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Iterable, Mapping

import llvmlite.binding as llvm

from ..codegen.target import Target, host_target
from . import system

ENGINE = llvm.create_lljit_compiler(host_target().machine())
_MACHINE = host_target().machine()
_library_numbers = itertools.count()
# Held while tracing and compiling. llvmlite's own lock covers only one of its calls at a time.
COMPILING = threading.RLock()
system.in_forked_child(lambda: COMPILING._at_fork_reinit())  # type: ignore[attr-defined]


def optimised(text: str, machine: llvm.TargetMachine, thorough: bool) -> llvm.ModuleRef:
    """The builder leaves only stack slots to clean up. LLVM's whole pipeline pays for Python's own loops alone."""
    module = llvm.parse_assembly(text, llvm.create_context())
    module.data_layout = str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2 if thorough else 0)
    builder = llvm.create_pass_builder(machine, options)
    if thorough:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
    passes.run(module, builder)
    return module


def assembly(text: str, target: Target, thorough: bool = False) -> str:
    machine = target.machine()
    return machine.emit_assembly(optimised(text, machine, thorough))


def external_symbols(text: str) -> set[str]:
    """The functions that a module declares, other than LLVM's own."""
    return set(re.findall(r"^declare [^@]*@(?!llvm\.)([\w.]+)", text, re.MULTILINE))


def link(
    text: str, exports: Iterable[str], provided: Mapping[str, int] | None = None, thorough: bool = False
) -> llvm.ResourceTracker:
    """Loads the module. The result maps each export to its address, and unloads the code when it is dropped."""
    with COMPILING:
        library = llvm.JITLibraryBuilder().add_object_img(_MACHINE.emit_object(optimised(text, _MACHINE, thorough)))
        # LLVM's back end may call the C library of its own accord, as for `floor` on a CPU that cannot round.
        library.add_current_process()
        for name in external_symbols(text):
            library.import_symbol(name, (provided or {}).get(name) or system.address_of(name))
        for name, find in system.implied_symbols().items():
            library.import_symbol(name, find())
        for name in exports:
            library.export_symbol(name)
        return library.link(ENGINE, f"tracedsl{next(_library_numbers)}")
