"""The memory plan: each buffer is allocated just before its first use and released just after its last.

Inside a loop nothing is released, so that the next trip finds its memory there.
"""

from __future__ import annotations

from .nests import Allocate, Buffer, Choose, Program, Release, Repeat, Step, all_steps, buffers_of, passed_buffers

_STACK_BYTES = 256


def _plan(steps: list[Step], planned: set[Buffer], in_loop: bool, kept: set[Buffer]) -> list[Step]:
    """`planned` holds the buffers that are allocated already, and `kept` those that outlive these steps."""
    touched = [{buffer: None for inner in all_steps([step]) for buffer in buffers_of(inner)} for step in steps]
    last = {buffer: place for place, some in enumerate(touched) for buffer in some}
    done: list[Step] = []
    for place, step in enumerate(steps):
        is_control = isinstance(step, Choose | Repeat)
        # An `Allocate` from staging marks where a buffer that starts out unset comes into being.
        own = buffers_of(step) if is_control else touched[place]
        for buffer in own:
            if buffer not in planned and buffer.home in ("heap", "object", "scratch", "stack"):
                count = _constant_bytes(buffer)
                if (
                    buffer.home == "heap"
                    and count is not None
                    and count <= _STACK_BYTES
                    and not isinstance(step, Allocate)
                ):
                    buffer.home = "stack"
                planned.add(buffer)
                done.append(Allocate(buffer))
        if isinstance(step, Choose | Repeat):
            outer = kept | {buffer for buffer in touched[place] if buffer in planned or buffer.home == "given"}
            step.blocks = tuple(
                _plan(inner, planned, in_loop or isinstance(step, Repeat), outer) for inner in step.blocks
            )
        if not isinstance(step, Allocate):
            done.append(step)
        ended = [buffer for buffer in touched[place] if last[buffer] == place and buffer not in kept and not in_loop]
        done += [Release(buffer) for buffer in ended if buffer.home in ("heap", "object", "scratch", "given")]
    return done


def _constant_bytes(buffer: Buffer) -> int | None:
    count = buffer.dtype.itemsize
    for size in buffer.shape:
        if size.value is None:
            return None
        count *= size.value
    return count


def plan_memory(program: Program) -> Program:
    kept = {*program.inputs, *passed_buffers(*program.results)}
    return Program(program.inputs, _plan(program.steps, set(program.inputs), False, kept), program.results)
