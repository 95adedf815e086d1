"""Traces one call of a function into a graph, with the guards under which the graph stands for it."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import TraceError
from ..graph.facts import Guard, equal
from ..graph.nodes import Graph, Node, View
from ..graph.signature import Signature
from ..graph.sizes import Size, Symbol
from ..graph.types import NAMES, OBJECT, ArrayType
from . import hooks
from .array import Array
from .calls import Opaque
from .cell import Cell, check_ties
from .context import ACTIVE, NeedsUnrolling, Restart, Trace, Unreachable, current, is_mutable
from .convert import asarray
from .growing import retry_with_plain_lists
from .loops import escalate
from .number import kind_of
from .objects import Jitted, as_returned, source_of
from .outside import Outside
from .primitives import axes, copy
from .registry import HANDLERS, registers
from .reshape import is_c_ordered
from .sources import Source
from .trees import Rebuild, Traced, is_users, leaves, template


@dataclass(slots=True)
class Recording:
    graph: Graph
    sources: list[Source]
    guards: list[Guard]
    # Makes the result from the graph's yields. None where that is the only yield, and `tuple` for a flat tuple.
    rebuild: Rebuild | None
    read_only: set[Node]  # The yields that are read-only views.
    may_be_surprised: bool
    hints: dict[Hashable, Any]


def record(
    function: Callable[..., Any],
    names: Sequence[str],
    arguments: Sequence[Any],
    spread: Callable[[Sequence[Any]], tuple[Sequence[Any], dict[str, Any]]],
    signature: Signature | None,
    hints: dict[Hashable, Any],
) -> Recording:
    """`arguments` has a value for each parameter, and `spread` turns those into the arguments of a call."""
    hints, first_refusal = dict(hints), None
    while True:
        trace = Trace(hints)
        trace.outside = outside = Outside(trace, arguments)
        token = ACTIVE.set(trace)
        try:
            values = [outside.bring(outside.path("argument", None, k, name)) for k, name in enumerate(names)]
            bindings = _require_signature(signature, values[-len(signature.arguments) :]) if signature else {}
            positional, keywords = spread(values)
            try:
                result = as_returned(_run(hooks.call(outside.known(function)), positional, keywords))
                _require_results(signature, bindings, result)
            except Unreachable:
                result = None
            outside.check_containers_unchanged()
            for verify in trace.last_checks:
                verify()
            return _finish(trace, result)
        except Restart as restart:
            hints[restart.key] = restart.hint
            first_refusal = first_refusal or (
                restart.__context__ if isinstance(restart.__context__, TraceError) else None
            )
        except NeedsUnrolling:
            # What stopped the plainest attempt says most about the user's code.
            if first_refusal is None:
                raise
            raise first_refusal from None
        finally:
            ACTIVE.reset(token)


def _run(function: Any, positional: Sequence[Any], keywords: dict[str, Any]) -> Any:
    try:
        return function(*positional, **keywords)
    except NeedsUnrolling as error:
        for site in error.loops or ():
            escalate(site)
        if current().branched_on_floats and "guard floats" not in current().hints:
            raise Restart("guard floats", True) from error
        retry_with_plain_lists()
        raise


def _require_signature(signature: Signature, values: Sequence[Any]) -> dict[Symbol, Size]:
    bindings, conditions = signature.relate([None if kind_of(value) else asarray(value).dims for value in values])
    for condition in conditions:
        message = f"The arguments do not fit the signature {signature}"
        current().require(condition, lambda message=message: ValueError(message))  # type: ignore[misc]
    return bindings


def _require_results(signature: Signature | None, bindings: dict[Symbol, Size], result: Any) -> None:
    if signature is None or signature.results is None:
        return
    found, wanted = [leaf for leaf in leaves(result) if leaf is not None], signature.expected_results(bindings)
    types = ", ".join(f"{NAMES[x.dtype]}{list(x.dims)}" if type(x) is Array else type(x).__name__ for x in found)
    problem = f"The function returns {types or None}, which is not what its signature {signature} says"
    if [(x.dtype, x.ndim) if type(x) is Array else None for x in found] != [(t, len(dims)) for t, dims in wanted]:
        raise SignatureTypeError(problem)
    for array, (_, dims) in zip(found, wanted):
        for size, declared in zip(array.dims, dims):
            if declared is not None:
                current().require(
                    equal(size, declared), lambda a, b: SignatureValueError(f"{problem}: {a} != {b}"), size, declared
                )


class SignatureTypeError(TraceError, TypeError):
    """A result's dtype or rank is not the declared one."""


class SignatureValueError(TraceError, ValueError):
    """A result's size is not the declared one."""


@registers(HANDLERS, "inline")
def inline(function: Jitted, arguments: Sequence[Any], keywords: dict[str, Any], body: Any = None) -> Any:
    """A call of one compiled function from another. `body` stands for what it wraps, if a path leads there."""
    signature, bindings = function.signature, {}
    if signature:
        bound = inspect.signature(function.__wrapped__).bind(*arguments, **keywords)
        bound.apply_defaults()
        values = [value for name, value in bound.arguments.items() if name != "self"]
        signature.check_kinds([name for name in bound.arguments if name != "self"], values)
        bindings = _require_signature(signature, values)
    body = current().outside.known(function.__wrapped__) if body is None else body
    result = as_returned(hooks.call(body)(*arguments, **keywords))
    _require_results(signature, bindings, result)
    return result


def _finish(trace: Trace, result: Any) -> Recording:
    outside = trace.outside

    def is_hole(value: Any) -> bool:
        return issubclass(type(value), Traced) or id(value) in outside.containers or source_of(value) is not None

    holes, rebuild = template(result, is_hole)
    for leaf in leaves(result):
        if not is_hole(leaf) and (
            is_users(leaf) or type(leaf).__module__.startswith("tracedsl") or hasattr(leaf, "__next__")
        ):
            raise TraceError(
                f"A {leaf.__class__.__name__} cannot be returned. Return arrays, numbers and containers of them."
            )
    arrays = [hole for hole in holes if type(hole) is Array]
    uses = collections.Counter(array.cell for array in arrays)
    nodes: dict[int, Node] = {}
    read_only = set()
    for hole in holes:
        if type(hole) is Array:
            node = _result_node(hole, uses) if id(hole) not in nodes else nodes[id(hole)]
            read_only |= {node} if hole.read_only else set()
        elif type(hole) is Opaque:
            node = hole.node
        else:
            node = outside.input(source_of(hole) or outside.containers[id(hole)][1], OBJECT)
        nodes[id(hole)] = node
    trace.blocks[0].yields = tuple(nodes[id(hole)] for hole in holes)
    graph = Graph(tuple(trace.inputs), trace.blocks[0])
    check_ties(graph)
    graph.substitute(functools.cache(trace.facts.simplify))
    for cell in outside.cells:
        cell.source.written = cell.written
    is_flat = type(result) is tuple and all(map(is_hole, result))
    builder = None if is_hole(result) else tuple if is_flat else rebuild
    return Recording(
        graph, outside.sources, trace.facts.guards, builder, read_only, trace.guessed_calls > 0, trace.hints
    )


def _is_seen_outside(cell: Cell) -> bool:
    """A variable of unknown layout does not count: its reshape is better returned as a copy than refused."""
    if cell.is_variable:
        return any(alias.source is not None for alias in cell.with_aliases()) and is_c_ordered(cell)
    return cell.source is not None


def _result_node(array: Array, uses: collections.Counter[Any]) -> Node:
    cell = array.cell
    for alias in cell.with_aliases():
        if any(_is_seen_outside(twin) or (twin in uses and alias is cell) for twin in alias.twins):
            alias.wish_exact_aliasing()
    if array.index is not None and uses[cell] == 1 and not is_mutable(cell.node) and not array.read_only:
        # Nothing else can see the base, so only the elements in view are computed.
        return copy(array).cell.own()
    cell.own()
    if array.index is None and not (array.is_view and (uses[cell] > 1 or cell.source is not None or cell.aliases)):
        return cell.node
    # Not shared, because equal views are still distinct objects.
    index = tuple(axes(array.ndim)) if array.index is None else array.index
    return current().add(View(ArrayType(array.dtype, array.dims), (cell.node,), index))
