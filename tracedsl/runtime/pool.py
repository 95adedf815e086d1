"""The buffer pool: a few freed blocks, kept so that the next call does not pay for fresh pages.

It serves temporaries directly, and large results through NumPy's allocator hook. The GIL guards it.
"""

from __future__ import annotations

import numpy as np

from ..codegen import abi
from ..codegen.abi import field
from ..codegen.builder import Builder, Value
from . import system
from .support import Words, give_if, held, native, raise_if

LIMIT = 256 << 20  # The most bytes that the pool keeps.
_SLOTS, _SMALLEST, _HUGE = 32, 16 << 10, 4 << 20
_RAW, _CAPACITY = -2, -1  # Words before a block's data.
_COUNT, _BYTES, _BLOCKS = 0, 1, 2
STATE = Words(_BLOCKS + _SLOTS)
HANDLER = Words(1)  # The capsule that NumPy takes, once the functions in it have addresses.


def _remove(builder: Builder, position: Value | int) -> Value:
    count, total = STATE.at(builder, _COUNT), STATE.at(builder, _BYTES)
    blocks, left = STATE.at(builder, _BLOCKS), builder.load("i64", count) - 1
    block = builder.load("ptr", blocks, position)
    with builder.count(position, left) as later:
        builder.store(builder.load("ptr", blocks, later + 1), blocks, later)
    builder.store(left, count)
    builder.store(builder.load("i64", total) - field(builder, "i64", block, _CAPACITY), total)
    return block


@native("ptr", "ptr", "i64")
def td_take(builder: Builder, _: Value, size: Value) -> Value:
    """A block on a cache line, or null."""
    give_if(builder, builder.compare("ugt", size, 2**62), 0)
    count = builder.select(size >= _SMALLEST, builder.load("i64", STATE.at(builder, _COUNT)), 0)
    with builder.count(0, count) as age:
        newest = count - 1 - age
        capacity = field(builder, "i64", builder.load("ptr", STATE.at(builder, _BLOCKS), newest), _CAPACITY)
        with builder.when((capacity >= size) & (capacity <= size * 2)):
            builder.give(_remove(builder, newest))
    # Some room to spare lets one block serve sizes that vary a little. Untouched pages cost nothing.
    capacity = size + builder.select(size < LIMIT // 4, size >> 3, 0)
    raw = builder.call("malloc", "ptr", capacity + 80)
    give_if(builder, raw.equals(0), 0)
    start = (builder.convert("ptrtoint", raw, "i64") + 79) & -64
    block = builder.convert("inttoptr", start, "ptr")
    builder.store(raw, block, _RAW)
    builder.store(capacity, block, _CAPACITY)
    if system.HUGE_PAGE_ADVICE:
        with builder.when(size >= _HUGE):
            builder.call(
                "madvise", "i32", (start + 4095) & -4096, size - 4096, builder.constant("i32", system.HUGE_PAGE_ADVICE)
            )
    return block


@native("void", "ptr", "ptr", "i64")
def td_give(builder: Builder, _: Value, block: Value, __: Value) -> None:
    give_if(builder, block.equals(0))
    capacity, count, total = (
        field(builder, "i64", block, _CAPACITY),
        STATE.at(builder, _COUNT),
        STATE.at(builder, _BYTES),
    )
    with builder.when((capacity < _SMALLEST) | (capacity > LIMIT)):
        builder.call("free", "void", field(builder, "ptr", block, _RAW))
        builder.give()
    with builder.forever() as done:
        builder.jump_if((builder.load("i64", count) < _SLOTS) & (builder.load("i64", total) + capacity <= LIMIT), done)
        builder.call("free", "void", field(builder, "ptr", _remove(builder, 0), _RAW))
    builder.store(block, STATE.at(builder, _BLOCKS), builder.load("i64", count))
    builder.store(builder.load("i64", count) + 1, count)
    builder.store(builder.load("i64", total) + capacity, total)


@native("ptr", "ptr", "i64", "i64")
def td_take_zeros(builder: Builder, context: Value, count: Value, itemsize: Value) -> Value:
    block = builder.call("td_take", "ptr", context, count * itemsize)
    give_if(builder, block.equals(0), 0)
    return builder.call("memset", "ptr", block, builder.constant("i32", 0), count * itemsize)


@native("ptr", "ptr", "ptr", "i64")
def td_resize(builder: Builder, context: Value, old: Value, size: Value) -> Value:
    block = builder.call("td_take", "ptr", context, size)
    give_if(builder, block.equals(0) | old.equals(0), block)
    builder.call("memcpy", "ptr", block, old, builder.intrinsic("smin", size, field(builder, "i64", old, _CAPACITY)))
    builder.call("td_give", "void", context, old, 0)
    return block


@native("i64", "i64", "i64", "ptr")
def td_bytes(builder: Builder, itemsize: Value, rank: Value, shape: Value) -> Value:
    """The bytes in an array, or more than can be allocated if that overflows."""
    total = builder.variable("double", builder.convert("uitofp", itemsize, "double"))
    with builder.count(0, rank) as axis:
        total.set(total.get() * builder.convert("uitofp", builder.load("i64", shape, axis), "double"))
    # A double is exact for every size that memory can hold.
    return builder.select(total.get() < 2.0**53, builder.convert("fptosi", total.get(), "i64"), 2**62 + 1)


@native("ptr", "ptr", "i64", "i64", "ptr")
def td_reserve(builder: Builder, slot: Value, itemsize: Value, rank: Value, shape: Value) -> Value:
    """Makes the slot hold a block for such an array, keeping the one it has if that is large enough."""
    size, block = builder.call("td_bytes", "i64", itemsize, rank, shape), builder.load("ptr", slot)
    with builder.when(block.differs(0)):
        give_if(builder, field(builder, "i64", block, _CAPACITY) >= size, block)
        builder.call("td_give", "void", slot, block, 0)
    builder.store(block := builder.call("td_take", "ptr", slot, size), slot)
    raise_if(builder, block.equals(0), MemoryError, "unable to allocate a temporary array")
    return block


@native("void", "ptr", "i64")
def td_drop_blocks(builder: Builder, slots: Value, count: Value) -> None:
    with builder.count(0, count) as position:
        builder.call("td_give", "void", slots, builder.load("ptr", slots, position), 0)
        builder.store(builder.constant("ptr", 0), slots, position)


@native("ptr", "ptr", "ptr", "i64", "i64", "ptr", "ptr")
def td_renew(
    builder: Builder, slots: Value, dtype: Value, itemsize: Value, rank: Value, shape: Value, strides: Value
) -> Value:
    """Makes the first of two slots hold an array that nothing else does, and returns its data."""
    for _ in range(2):
        array, null = builder.load("ptr", slots), builder.constant("ptr", 0)
        with builder.when(array.differs(0)), builder.when(builder.load("i32", array).equals(1)):
            same = builder.call("memcmp", "i32", field(builder, "ptr", array, abi.ARRAY_SHAPE), shape, rank * 8)
            give_if(builder, same.equals(0), field(builder, "ptr", array, abi.ARRAY_DATA))
        builder.store(builder.load("ptr", slots, 1), slots)
        builder.store(array, slots, 1)
    builder.call("Py_DecRef", "void", builder.load("ptr", slots, 1))
    builder.store(builder.load("ptr", slots), slots, 1)
    usual = builder.variable("ptr", 0)
    with builder.when(builder.call("td_bytes", "i64", itemsize, rank, shape) >= _SMALLEST):
        usual.set(builder.call("PyDataMem_SetHandler", "ptr", builder.load("ptr", HANDLER.at(builder, 0))))
    builder.call("Py_IncRef", "void", dtype)
    header = (held(builder, np.ndarray), dtype, builder.convert("trunc", rank, "i32"), shape, strides)
    builder.store(
        array := builder.call("PyArray_NewFromDescr", "ptr", *header, null, builder.constant("i32", 0), null), slots
    )
    with builder.when(usual.get().differs(0)):
        builder.call("Py_DecRef", "void", builder.call("PyDataMem_SetHandler", "ptr", usual.get()))
        builder.call("Py_DecRef", "void", usual.get())
    give_if(builder, array.equals(0), 0)
    return field(builder, "ptr", array, abi.ARRAY_DATA)
