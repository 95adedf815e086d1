"""Vector loads and stores, for each way that the lanes can lie in memory."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..lower.vectors import SHUFFLED
from .builder import BITS, Builder, Value, mangled, type_of

LINE = 64  # Bytes in a cache line.
_STREAMED = 24 << 20  # Bytes.
_NEVER = 127  # A lane number that no strip reaches.


@dataclass(frozen=True, slots=True)
class Strip:
    """One trip of a vector loop: `lanes` lanes, of which the first `active` are in range, or all if that is None.

    A load that is given a `fixed` value reads memory that is constant throughout that value's scope.
    """

    builder: Builder
    lanes: int = 1
    active: Value | None = None

    def can_mask(self, element: str) -> bool:
        target = self.builder.target
        return target.has_masks or ("avx2" in target.features and BITS[element] >= 32)

    def can_interleave(self, element: str, step: int | None) -> bool:
        """Whether lanes this far apart are reached as whole vectors and shuffles."""
        return step is not None and 1 < step <= SHUFFLED and self.can_mask(element)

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

    def _is_whole(self, owners: Sequence[int] | None) -> bool:
        return self.active is None and _NEVER not in (owners or ())

    def _widened(self, element: str, owners: Sequence[int] | None) -> tuple[Strip, Sequence[int]] | None:
        """A whole register, if this strip is less. LLVM's own widening loses the mask's upper zeros in a spill."""
        lanes = 128 // BITS[element]
        if self.lanes >= lanes or not self.builder.target.has_masks:
            return None
        padded = [*(owners or range(self.lanes)), *[_NEVER] * (lanes - self.lanes)]
        return Strip(self.builder, lanes, self.active), padded

    def load(self, element: str, address: Value, fixed: Value | None, owners: Sequence[int] | None = None) -> Value:
        """Adjacent elements. `owners` has the lane that each is for, if that is not its own place."""
        if not self._is_whole(owners):
            if wide := self._widened(element, owners):
                value = wide[0].load(element, address, fixed, wide[1])
                return self.builder.shuffle(value, value, range(self.lanes))
            return self._masked("load", element, address, self.mask(owners), fixed)
        instruction = f"load {type_of(element, self.lanes)}, {address}, align 1"
        return read(self.builder, element, self.lanes, instruction, fixed, address)

    def store(self, value: Value, address: Value, owners: Sequence[int] | None = None) -> None:
        if self._is_whole(owners):
            self.builder.line(f"store {value}, {address}, align 1")
        elif wide := self._widened(value.element, owners):
            repeated = self.builder.shuffle(value, value, [k % self.lanes for k in range(wide[0].lanes)])
            wide[0].store(repeated, address, wide[1])
        else:
            self.scatter(value, address, self.mask(owners))

    def load_backwards(self, element: str, address: Value, fixed: Value | None) -> Value:
        owners = range(self.lanes)[::-1]
        value = self.load(element, self.builder.offset(address, element, 1 - self.lanes), fixed, owners)
        return self.builder.shuffle(value, value, owners)

    def store_backwards(self, value: Value, address: Value) -> None:
        owners, start = range(self.lanes)[::-1], self.builder.offset(address, value.element, 1 - self.lanes)
        self.store(self.builder.shuffle(value, value, owners), start, owners)

    def _owners(self, step: int, fields: Collection[int]) -> list[list[int]]:
        """For each of the `step` vectors that the lanes' records fill, the lane of each element that is wanted."""
        owners = [k // step if k % step in fields else _NEVER for k in range(step * self.lanes)]
        return [owners[start : start + self.lanes] for start in range(0, len(owners), self.lanes)]

    def load_fields(
        self, element: str, address: Value, step: int, fields: Collection[int], fixed: Value | None
    ) -> dict[int, Value]:
        """Each lane has a record of `step` elements, such as x, y and z. Loads some of their fields, all at once."""
        builder, places = self.builder, enumerate(self._owners(step, fields))
        whole = joined(
            [self.load(element, builder.offset(address, element, k * self.lanes), fixed, x) for k, x in places]
        )
        return {field: builder.shuffle(whole, whole, range(field, step * self.lanes, step)) for field in fields}

    def store_fields(self, values: Mapping[int, Value], address: Value, step: int) -> None:
        builder, lanes, order = self.builder, self.lanes, sorted(values)
        whole = joined([values[field] for field in order])
        for number, owners in enumerate(self._owners(step, values)):
            places = range(number * lanes, (number + 1) * lanes)
            picks = [order.index(k % step) * lanes + k // step if k % step in values else 0 for k in places]
            self.store(builder.shuffle(whole, whole, picks), builder.offset(address, whole.element, places[0]), owners)

    def load_across(self, element: str, address: Value, stride: Value, run: Strip, fixed: Value | None) -> list[Value]:
        """Lanes that are `stride` apart, for each of a `run` of adjacent elements: a block, transposed in registers."""
        builder, rows = self.builder, []
        for lane in range(self.lanes):
            row = lane if self.active is None else builder.intrinsic("smin", self.active - 1, lane)
            rows.append(run.load(element, start := builder.offset(address, element, stride * row), fixed))
            prefetch(start, LINE)
        share = self.lanes // run.lanes
        vectors = [joined(rows[k : k + share]) for k in range(0, self.lanes, share)]
        for _ in range(run.lanes.bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2]))
            vectors = [builder.shuffle(a, b, range(odd, 2 * self.lanes, 2)) for odd in (0, 1) for a, b in pairs]
        return vectors

    def gather(self, element: str, addresses: Value, fixed: Value | None) -> Value:
        builder, mask = self.builder, self.mask()
        if self.active is not None and not ("gather" in builder.target.features and BITS[element] >= 32):
            # It becomes a load for each lane. Those out of range repeat the first, so that none needs a branch.
            addresses = builder.select(mask, addresses, builder.shuffle(addresses, addresses, [0] * self.lanes))
            mask = Strip(builder, self.lanes).mask()
        return self._masked("gather", element, addresses, mask, fixed)

    def _masked(self, how: str, element: str, address: Value, mask: Value, fixed: Value | None) -> Value:
        builder, kind = self.builder, type_of(element, self.lanes)
        name = f"llvm.masked.{how}.{mangled(element, self.lanes)}.{mangled('ptr', address.lanes)}"
        builder.module.declarations[name] = f"declare {kind} @{name}({address.type}, i32, {mask.type}, {kind})"
        instruction = f"call {kind} @{name}({address}, i32 {BITS[element] // 8}, {mask}, {kind} zeroinitializer)"
        return read(builder, element, self.lanes, instruction, fixed, address, mask)

    def scatter(self, value: Value, address: Value, mask: Value | None = None) -> None:
        """A masked store at one address, or at one for each lane."""
        how, align = (
            "store" if address.lanes == 1 else "scatter",
            self.builder.constant("i32", BITS[value.element] // 8),
        )
        name = f"llvm.masked.{how}.{mangled(value.element, value.lanes)}.{mangled('ptr', address.lanes)}"
        self.builder.call(name, "void", value, address, align, mask or self.mask())


def prefetch(address: Value, ahead: int, to_write: bool = False) -> None:
    builder = address.builder
    how = (builder.constant("i32", number) for number in (to_write, 3, 1))
    builder.call("llvm.prefetch.p0", "void", builder.offset(address, "i8", ahead), *how)


def store_streaming(value: Value, address: Value, count: Value) -> None:
    """Stores past the cache if the array, of `count` elements, would not stay in it. That saves reading each line."""
    builder, width = value.builder, min(BITS[value.element] * value.lanes // 8, LINE)
    is_aligned = (builder.convert("ptrtoint", address, "i64") & (width - 1)).equals(0)
    builder.either(
        (count >= _STREAMED // (BITS[value.element] // 8)) & is_aligned,
        lambda: builder.line(f"store {value}, {address}, align {width}, !nontemporal !{{i32 1}}"),
        lambda: builder.line(f"store {value}, {address}, align 1"),
    )


def joined(values: list[Value]) -> Value:
    """The vectors end to end, with the last repeated up to a power of two."""
    while len(values) > 1:
        pairs = zip(values[::2], [*values[1::2], values[-1]])
        values = [a.builder.shuffle(a, b, range(2 * a.lanes)) for a, b in pairs]
    return values[0]


def read(builder: Builder, element: str, lanes: int, instruction: str, fixed: Value | None, *operands: Value) -> Value:
    if fixed is None:
        return builder.effect(element, lanes, instruction)
    return builder.pure(element, lanes, instruction, fixed, *operands)
