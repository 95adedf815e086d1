"""A module of LLVM IR, which prints whole, or in parts that can be compiled side by side."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import NamedTuple

from .target import Target

# For code that runs once or seldom, LLVM's quickest translation is good enough.
QUICK_TO_COMPILE = "optnone noinline"


class Function(NamedTuple):
    returns: str
    parameters: tuple[str, ...]
    attributes: str
    lines: tuple[str, ...]

    @property
    def effort(self) -> int:
        """About how long it takes to compile."""
        return len(self.lines) * (1 if QUICK_TO_COMPILE in self.attributes else 4)

    def declaration(self, name: str) -> str:
        return f"declare {self.returns} @{name}({', '.join(self.parameters)})"

    def definition(self, name: str) -> str:
        parameters = ", ".join(f"{kind} %a{k}" for k, kind in enumerate(self.parameters))
        attributes = f'nounwind {self.attributes} "min-legal-vector-width"="512" "no-builtins"'
        head = f"define {self.returns} @{name}({parameters}) {attributes} {{"
        return "\n  ".join([head, *self.lines, "unreachable"]) + "\n}\n"


class Module:
    """Functions, and declarations of all that they call."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self.functions: dict[str, Function] = {}
        self._names: dict[Function, str] = {}
        self._regions: dict[Hashable, int] = {}

    def region(self, key: Hashable) -> str:
        """A suffix for a load or a store. It tells LLVM that accesses with another key touch other memory."""
        return f", !tbaa !{self._regions.setdefault(key, 2 * len(self._regions) + 2)}"

    def share(self, stem: str, function: Function) -> str:
        """Defines the function, unless the module has the same one. Returns its name."""
        name = self._names.setdefault(function, f"{stem}{len(self._names)}")
        self.functions[name] = function
        return name

    def imports(self) -> list[str]:
        """The functions that it calls and does not define, other than LLVM's own."""
        declared = (name for name, text in self.declarations.items() if text.startswith("declare"))
        return [name for name in declared if name not in self.functions and not name.startswith("llvm.")]

    def parts(self, most: int) -> list[str]:
        """Modules that define each function once between them, with the one that takes longest first."""
        parts: list[dict[str, int]] = [{} for _ in range(min(most, len(self.functions)))]
        for name, function in sorted(self.functions.items(), key=lambda item: -item[1].effort):
            min(parts, key=lambda part: sum(part.values()))[name] = function.effort
        return [self._text(part) for part in sorted(parts, key=lambda part: -sum(part.values()))]

    def _text(self, defined: Collection[str]) -> str:
        declared = [text for name, text in self.declarations.items() if name not in self.functions]
        functions = [
            x.definition(name) if name in defined else x.declaration(name) for name, x in self.functions.items()
        ]
        notes = ['!0 = !{!"branch_weights", i32 1, i32 4000}', '!1 = !{!"regions"}']
        for k in self._regions.values():
            notes += [f"!{k} = !{{!{k + 1}, !{k + 1}, i64 0}}", f'!{k + 1} = !{{!"region {k}", !1, i64 0}}']
        return "\n".join([f'target triple = "{self.target.triple}"', *declared, *functions, *notes, ""])

    def __str__(self) -> str:
        return self._text(self.functions)
