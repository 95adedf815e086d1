"""Vector loads and stores, for each way that the lanes can lie in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..lower.vectors import SHUFFLED
from .builder import BITS, Builder, Value, mangled, type_of

_NEVER = 127  # A lane number that no strip reaches.


@dataclass(frozen=True, slots=True)
class Strip:
    """One trip of a vector loop: `lanes` lanes, of which the first `active` are in range, or all if that is None."""

    builder: Builder
    lanes: int = 1
    active: Value | None = None

    def can_mask(self, element: str) -> bool:
        target = self.builder.target
        return target.has_masks or ("avx2" in target.features and BITS[element] >= 32)

    def mask(self, owners: Sequence[int] | None = None) -> Value:
        """True for each position whose lane, as `owners` gives it, is in range."""
        builder = self.builder
        if self.active is None:
            return builder.vector("i1", [owner != _NEVER for owner in owners or range(self.lanes)])
        if owners is None and builder.target.has_masks:
            bits = builder.binary("lshr", builder.constant("i64", -1), 64 - self.active)
            bits = builder.convert("trunc", bits, f"i{self.lanes}")
            return builder.pure("i1", self.lanes, f"bitcast {bits} to <{self.lanes} x i1>", bits)
        element = "i8" if builder.target.has_masks else "i32"
        return builder.vector(element, owners or range(self.lanes)) < builder.convert("trunc", self.active, element)

    def _owners(self, step: int) -> list[int] | None:
        """For each element of the memory that the lanes span, lowest address first, the lane that it belongs to."""
        if step == 1:
            return None
        length = 1 << (abs(step) * self.lanes - 1).bit_length()
        owners = [_NEVER if k % step or k >= abs(step) * self.lanes else k // abs(step) for k in range(length)]
        return owners if step > 0 else owners[::-1]

    def is_spanned(self, element: str, step: int | None) -> bool:
        """Whether lanes this far apart are reached as whole vectors."""
        return step is not None and (abs(step) == 1 or (0 < abs(step) <= SHUFFLED and self.can_mask(element)))

    def _span(self, element: str, address: Value, step: int) -> tuple[Value, list[int] | None, int, Value | None]:
        owners = self._owners(step)
        length = len(owners) if owners else self.lanes
        address = self.builder.offset(address, element, 1 - length) if step < 0 else address
        return address, owners, length, None if self.active is None and abs(step) == 1 else self.mask(owners)

    def load(self, element: str, address: Value, step: int, fixed: Value | None) -> Value:
        """The lanes at `address`, `step` elements apart. With `fixed`, the memory is constant in that value's scope."""
        address, owners, length, mask = self._span(element, address, step)
        if mask is None:
            value = read(
                self.builder, element, length, f"load {type_of(element, length)}, {address}, align 1", fixed, address
            )
        else:
            value = self._masked("load", element, length, address, mask, fixed)
        return (
            self.builder.shuffle(value, value, [owners.index(lane) for lane in range(self.lanes)]) if owners else value
        )

    def gather(self, element: str, addresses: Value, fixed: Value | None) -> Value:
        return self._masked("gather", element, self.lanes, addresses, self.mask(), fixed)

    def _masked(self, how: str, element: str, length: int, address: Value, mask: Value, fixed: Value | None) -> Value:
        builder, kind = self.builder, type_of(element, length)
        name = f"llvm.masked.{how}.{mangled(element, length)}.{mangled('ptr', address.lanes)}"
        builder.module.declarations[name] = f"declare {kind} @{name}({address.type}, i32, {mask.type}, {kind})"
        instruction = f"call {kind} @{name}({address}, i32 {BITS[element] // 8}, {mask}, {kind} zeroinitializer)"
        return read(builder, element, length, instruction, fixed, address, mask)

    def store(self, value: Value, address: Value, step: int) -> None:
        address, owners, _, mask = self._span(value.element, address, step)
        if owners:
            value = self.builder.shuffle(value, value, [owner % self.lanes for owner in owners])
        if mask is None:
            self.builder.line(f"store {value}, {address}, align 1")
        else:
            self.scatter(value, address, mask)

    def scatter(self, value: Value, address: Value, mask: Value | None = None) -> None:
        """A masked store at one address, or at one for each lane."""
        how, align = (
            "store" if address.lanes == 1 else "scatter",
            self.builder.constant("i32", BITS[value.element] // 8),
        )
        name = f"llvm.masked.{how}.{mangled(value.element, value.lanes)}.{mangled('ptr', address.lanes)}"
        self.builder.call(name, "void", value, address, align, mask or self.mask())


def read(builder: Builder, element: str, lanes: int, instruction: str, fixed: Value | None, *operands: Value) -> Value:
    if fixed is None:
        return builder.effect(element, lanes, instruction)
    return builder.pure(element, lanes, instruction, fixed, *operands)
