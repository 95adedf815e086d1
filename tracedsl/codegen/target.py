"""The machine that code is generated for."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# An instruction for each feature that code generation asks about, and a word its assembly has only with the feature.
_PROBES = {
    "avx512": ("<64 x i8>", "add <64 x i8> %a, %a", "zmm"),
    "avx2": ("<32 x i8>", "add <32 x i8> %a, %a", "vpaddb\t%ymm"),
    "fma": ("float", "call float @llvm.fma.f32(float %a, float %a, float %a)", "fmadd"),
    "round": ("float", "call float @llvm.floor.f32(float %a)", "roundss"),
    "half": ("half", "fadd half %a, %a", "vcvtph2ps"),
}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    attributes: str  # LLVM's feature string.
    features: frozenset[str]  # Keys of `_PROBES`, and "gather" where that instruction is quick.

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512" in self.features else 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and "avx512" not in self.features else 32

    @property
    def has_masks(self) -> bool:
        """Whether a masked load or store of any element type is one instruction."""
        return "avx512" in self.features

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    def machine(self) -> llvm.TargetMachine:
        return _machine(self.triple, self.cpu, self.attributes)


def _machine(triple: str, cpu: str, attributes: str) -> llvm.TargetMachine:
    # A second, 32-bit path around each division of sizes costs more to compile than it saves.
    attributes += ",-idivq-to-divl" * triple.startswith("x86")
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=attributes, opt=1, reloc="pic", codemodel="small", jit=True
    )


def named_target(triple: str, cpu: str) -> Target:
    """The target for an LLVM CPU name. LLVM does not list a CPU's features, so they are read off its assembly."""
    if not triple.startswith("x86"):
        return Target(triple, cpu, "", frozenset({"fma", "round", "half"}))
    text = "declare float @llvm.fma.f32(float, float, float)\ndeclare float @llvm.floor.f32(float)\n" + "".join(
        f"define {kind} @probe{number}({kind} %a) {{\n%b = {instruction}\nret {kind} %b\n}}\n"
        for number, (kind, instruction, _) in enumerate(_PROBES.values())
    )
    # With a name it does not know, LLVM would end the process for want of 64-bit instructions. Given those, such
    # a CPU shows by lacking the atomic ones that every real one has.
    text += "define i64 @atomic(ptr %a) {\n%b = load atomic i64, ptr %a seq_cst, align 8\nret i64 %b\n}\n"
    attributes = "+64bit,+sse2"
    assembly = _machine(triple, cpu, attributes).emit_assembly(llvm.parse_assembly(text))
    if "__atomic_load" in assembly:
        raise ValueError(f"TRACEDSL_CPU={cpu} is not a CPU that LLVM knows. Try haswell for AVX2, or x86-64 for SSE2.")
    return Target(triple, cpu, attributes, frozenset(name for name, probe in _PROBES.items() if probe[2] in assembly))


@functools.cache
def host_target() -> Target:
    """This machine, or the older one that `TRACEDSL_CPU` names."""
    triple, has = llvm.get_process_triple(), llvm.get_host_cpu_features()
    flags = {"avx512": "avx512bw", "avx2": "avx2", "fma": "fma", "round": "sse4.1", "half": "f16c"}
    features = frozenset(name for name, flag in flags.items() if has.get(flag))
    if not triple.startswith("x86"):
        features = named_target(triple, "generic").features
    if cpu := os.environ.get("TRACEDSL_CPU"):
        target = named_target(triple, cpu)
        if missing := target.features - features:
            raise ValueError(f"TRACEDSL_CPU={cpu} needs {', '.join(sorted(missing))}, which this machine lacks")
        return target
    cpu = llvm.get_host_cpu_name()
    if "avx2" in features and not cpu.startswith("znver"):
        return Target(triple, cpu, has.flatten(), features | {"gather"})
    # AMD's gather instructions are slower than a load for each lane.
    return Target(triple, cpu, has.flatten() + ",+prefer-no-gather" * triple.startswith("x86"), features)
