"""Turns LLVM IR into machine code, with a thread for each part of a module."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from ..codegen.module import Module
from ..codegen.target import Target, host_target
from . import system

# llvmlite takes one lock around each of its calls, for the sake of LLVM's global context. Modules that have a context
# and a target machine of their own share nothing, so this is the function behind `emit_object`, without that lock.
_emit = ctypes.CDLL(ffi.lib._name).LLVMPY_TargetMachineEmitToMemory
_emit.argtypes, _emit.restype = ffi.lib.LLVMPY_TargetMachineEmitToMemory.argtypes, ffi.LLVMMemoryBufferRef
_IDLE_MACHINES: list[llvm.TargetMachine] = []  # Kept, because each builds large tables on first use.
system.hold_across_fork(ffi.lib._lock)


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


def assembly(module: Module, target: Target, thorough: bool = False) -> str:
    machine = target.machine()
    return machine.emit_assembly(optimised(str(module), machine, thorough))


class _Job(threading.Thread):
    """It owns its machine until it ends, even if Ctrl-C has stopped the caller from waiting."""

    def __init__(self, text: str, thorough: bool) -> None:
        super().__init__(name="tracedsl compiler", daemon=False)
        self.machine = _IDLE_MACHINES.pop() if _IDLE_MACHINES else host_target().machine()
        self.module, self.code = optimised(text, self.machine, thorough), b""

    def run(self) -> None:
        with ffi.OutputString() as problem:
            if not (buffer := _emit(self.machine, self.module, True, problem)):
                raise RuntimeError(str(problem))
        self.code = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
        _IDLE_MACHINES.append(self.machine)


def object_files(parts: Sequence[str], thorough: bool) -> list[bytes]:
    """One thread at a time may call this. It compiles the last part itself."""
    jobs = []
    for text in parts[:-1]:
        jobs.append(job := _Job(text, thorough))
        try:
            job.start()
        except RuntimeError:  # The process is out of threads, or is exiting.
            job.run()
    jobs.append(job := _Job(parts[-1], thorough))
    job.run()
    for job in filter(_Job.is_alive, jobs):
        job.join()
    return [job.code for job in jobs]
